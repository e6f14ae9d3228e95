#pragma once

// What the holders of persistent buffers keep, and the packets in which they pass it on.

#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <tailrace/header.hpp>
#include <vector>

#include "memory/origin.hpp"
#include "os/socket.hpp"

namespace tailrace::detail {

inline constexpr std::size_t persistent_name_limit = 64;

/// Orders all that happens to a name: twice the version, plus one once that has been removed.
/// The higher stamp always wins. 0 is for a name that has never been published.
using Stamp = std::uint64_t;

constexpr Stamp stamp_of(std::uint64_t version) noexcept { return 2 * version; }
constexpr std::uint64_t version_of(Stamp stamp) noexcept { return stamp / 2; }
constexpr bool is_published(Stamp stamp) noexcept { return stamp != 0 && stamp % 2 == 0; }

/// The bytes of one version. Any thread may use it: the mutex guards `mapped`.
struct EditionMemory {
  explicit EditionMemory(os::Fd frozen) noexcept : file(std::move(frozen)) {}

  const os::Fd file;
  std::mutex mutex;
  std::weak_ptr<Origin> mapped;  ///< The node's readers share one mapping.
};

/// A version of a name, or its removal.
struct Edition {
  std::string name;
  Stamp stamp = 0;
  std::uint64_t size = 0;
  Header header{};
  std::shared_ptr<EditionMemory> memory{};  ///< Null in a removal and in a request.
};

/// An edition with no stamp yet, whose bytes `fill` writes.
Edition make_edition(std::string_view name, std::size_t size,
                     const std::function<void(std::span<std::byte>)>& fill, const Header& header);

/// The whole of an edition, for another host; and back, which throws Error if it is malformed.
std::string flatten(const Edition& edition);
Edition unflatten(std::string_view bytes);
/// Gives the flattened edition another stamp.
void restamp(std::string& bytes, Stamp stamp);

/// One connection carries an offer, or a request and its answers, or nothing: that is a knock.
enum class Errand : std::uint8_t {
  offer,    ///< Editions to keep.
  request,  ///< Names, each with the lowest stamp that is of use.
  answer,
  last_answer,
};

/// The most editions in a request. Other packets are limited by their descriptors.
inline constexpr std::size_t request_limit = 256;

struct Parcel {
  Errand errand = Errand::offer;
  std::vector<Edition> editions;
};

os::Io send_parcel(const os::Fd& socket, Errand errand, std::span<const Edition> editions);

/// Checks all that a peer sent, and returns nothing if any of it is wrong.
std::optional<Parcel> open_parcel(os::Packet& packet);

}  // namespace tailrace::detail
