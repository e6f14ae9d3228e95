#pragma once

// What crosses a local link's socket, and its leases. Both ends are on one host, so the records go
// as they lie in memory.

#include <array>
#include <cstdint>
#include <cstring>
#include <string>
#include <type_traits>
#include <vector>

#include "link/local/slot_codec.hpp"
#include "memory/segment.hpp"
#include "os/socket.hpp"

namespace tailrace::detail {

/// Covers these records and LinkPage. Opening, and Refusal, are the same in every version.
inline constexpr std::uint32_t local_link_version = 2;

/// The most hops that a buffer makes on loan. One that goes further is copied, and starts afresh.
inline constexpr std::size_t lease_chain_limit = 60;

enum class PacketType : std::uint32_t { refusal, hello, welcome, grant, renewal, retire, claim };

struct Opening {
  PacketType type;
  std::uint32_t version = local_link_version;
};

template <std::size_t Limit>
struct FixedText {
  std::array<char, Limit> letters{};

  FixedText() = default;
  FixedText(const std::string& text) { text.copy(letters.data(), Limit); }
  std::string str() const { return {letters.data(), ::strnlen(letters.data(), Limit)}; }
};

struct Refusal {
  Opening opening{PacketType::refusal};
  FixedText<504> why{};
};

/// From the sender, with the link's memory, its lease, and bells for credit and for returns.
struct Hello {
  Opening opening{PacketType::hello};
  std::uint64_t lender = 0;
  std::uint32_t pattern = 0;
  std::uint32_t receivers = 0;
  std::uint64_t at_least_once = 0;
  FixedText<64> domain{};
  FixedText<128> name{};
};

/// From the receiver, with its bell for messages. Its filter's sources and then its kinds follow,
/// in 32 bits each.
struct Welcome {
  Opening opening{PacketType::welcome};
  std::uint64_t window = 0;
  std::uint32_t index = 0;
  std::uint16_t overflow = 0;
  std::uint16_t follows_stalls = 0;
  FixedText<128> name{};
  std::uint32_t flags = 0;
  std::uint32_t without_flags = 0;
  std::uint64_t every = 1;
  std::uint64_t sources = 0;  ///< How many.
};

/// A grant comes with a segment and then the leases that the sender holds it under, a renewal with
/// new leases alone, and a retire with nothing. A LeaseName follows for each lease.
struct GrantChange {
  Opening opening;
  std::uint64_t grant = 0;
  std::uint64_t segment = 0;
  FileWindow window{};  ///< Empty for the whole of a pool's sealed segment.
};
struct LeaseName {
  std::uint64_t id;
  std::uint64_t lender;
};

/// Sent up a lease, with the lender's end of a new one that covers only the Ranges that follow.
struct Claim {
  Opening opening{PacketType::claim};
  std::uint64_t segment = 0;
};
struct Range {
  std::uint64_t begin;
  std::uint64_t end;
};

template <class Record, class Item = std::byte>
os::Io send_record(const os::Fd& socket, const Record& record,
                   std::span<const int> descriptors = {}, const std::vector<Item>& items = {}) {
  static_assert(std::has_unique_object_representations_v<Record>, "no padding may leak");
  std::vector<std::byte> bytes(sizeof record + items.size() * sizeof(Item));
  std::memcpy(bytes.data(), &record, sizeof record);
  if (!items.empty()) {
    std::memcpy(bytes.data() + sizeof record, items.data(), items.size() * sizeof(Item));
  }
  return os::send_packet(socket, bytes, descriptors);
}

template <class Record>
Record record_of(const os::Packet& packet) {
  if (packet.bytes.size() < sizeof(Record)) throw ProtocolError("it sent a short packet");
  Record record{};
  std::memcpy(static_cast<void*>(&record), packet.bytes.data(), sizeof record);
  return record;
}

/// What follows the record, which record_of() has already found whole.
template <class Record, class Item>
std::vector<Item> items_of(const os::Packet& packet) {
  std::vector<Item> items((packet.bytes.size() - sizeof(Record)) / sizeof(Item));
  if (!items.empty()) {
    std::memcpy(items.data(), packet.bytes.data() + sizeof(Record), items.size() * sizeof(Item));
  }
  return items;
}

inline void expect_descriptors(const os::Packet& packet, std::size_t count) {
  if (packet.descriptors.size() != count) throw ProtocolError("it sent the wrong descriptors");
}

}  // namespace tailrace::detail
