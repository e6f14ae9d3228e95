#pragma once

#include <cstdint>
#include <memory>
#include <unordered_map>

#include "link/local/packets.hpp"
#include "memory/origin.hpp"

namespace tailrace::detail {

/// Which segments a link's receiver has been given, and under which leases. A grant goes down the
/// socket before the first loan that needs it, and later changes follow. Not thread-safe.
class Grants {
 public:
  Grants(const os::Fd& socket, const LinkPage& page) : socket_(socket), page_(page) {}

  /// `task` is to call pass_changes_on().
  void attach(const std::shared_ptr<Task>& task);

  /// Makes sure that the receiver can reach buffers of this origin.
  Offer ensure(Origin& origin) {
    return &origin == recent_ ? Offer::ready : look_up_or_add(origin);
  }
  /// After ensure().
  std::uint32_t number_of(Origin& origin) {
    if (&origin != recent_) look_up_or_add(origin);
    return recent_number_;
  }

  /// Returns false if the socket had no room for some.
  bool pass_changes_on();

 private:
  struct Entry {
    std::shared_ptr<Origin> origin;
    std::uint32_t number;
    std::uint32_t version;
  };

  Offer look_up_or_add(Origin& origin);
  os::Io send(PacketType type, std::uint32_t number, const Origin::State& state);

  const os::Fd& socket_;
  const LinkPage& page_;
  std::shared_ptr<const Origin::Watcher> watcher_;
  std::unordered_map<const Origin*, Entry> entries_;
  const Origin* recent_ = nullptr;
  std::uint32_t recent_number_ = 0;
  std::uint32_t next_number_ = 0;
  std::uint64_t descriptors_sent_ = 0;
};

}  // namespace tailrace::detail
