#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <list>
#include <map>
#include <optional>
#include <vector>

#include "formats/bytes.hpp"
#include "stock/live/numbering.hpp"

namespace tailrace::stock::live {

enum class LinkType : std::uint8_t { ethernet, cooked, cooked_v2, raw, null };

/// A UDP datagram. Its bytes last until the next call that gave it.
struct Datagram {
  formats::Bytes packet;   ///< From its IP header on, as if it had never been cut into fragments.
  std::uint16_t port = 0;  ///< Its destination's.
  formats::Bytes payload{};
  bool whole = true;  ///< False if the capture has only some of it.
};

/// Finds the UDP datagrams among captured packets, and joins IP fragments in bounded memory.
/// Checksums are not looked at, since a sender's capture lacks those that its card fills in.
class PacketReader {
 public:
  /// Fragments wait for their fellows for this long, and the oldest go once all take this much.
  static constexpr Time patience = std::chrono::seconds(30);
  static constexpr std::size_t memory_limit = std::size_t{16} << 20U;

  explicit PacketReader(LinkType link) : link_(link) {}

  /// Nothing for a packet of any other kind, or a fragment that completes no datagram.
  std::optional<Datagram> read(formats::Bytes frame, Time now);
  /// Gives the oldest datagram up, if it has waited too long by `now` or memory is short. Call it
  /// until it gives nothing. Those without their first fragment go unsaid, since that has the port.
  std::optional<Datagram> give_up(Time now);

 private:
  using Storage = std::vector<std::byte>;
  struct Fragment {
    formats::Bytes header;      ///< The fixed IP header.
    std::uint8_t protocol = 0;  ///< Of what was cut up.
    std::uint32_t id = 0;
    std::size_t offset = 0;
    bool more = false;
    formats::Bytes data{};
    bool whole = true;
  };
  /// Addresses and id.
  using Identity = std::array<std::uint8_t, 37>;
  struct Partial {
    Identity identity{};
    Time begun{};
    Storage header{};  ///< The first fragment's.
    std::uint8_t protocol = 0;
    std::map<std::size_t, Storage> pieces{};  ///< By offset. None overlap.
    std::size_t bytes = 0;
    std::size_t cost = 0;
    std::uint64_t last_fragment = 0;  ///< Its number among all.
    std::optional<std::size_t> size{};
  };
  using Partials = std::list<Partial>;

  std::optional<Datagram> read_v4(formats::Bytes packet, Time now);
  std::optional<Datagram> read_v6(formats::Bytes packet, Time now);
  std::optional<Datagram> join(const Fragment& fragment, Time now);
  Partials::iterator partial_for(const Fragment& fragment, Time now);
  std::optional<Datagram> finish(Partials::iterator partial);

  const LinkType link_;
  Partials partials_;  ///< The oldest first.
  std::map<Identity, Partials::iterator> by_identity_;
  std::size_t cost_ = 0;
  std::uint64_t fragments_ = 0;
  Storage joined_;
};

}  // namespace tailrace::stock::live
