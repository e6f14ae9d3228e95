#pragma once

// The three ways in which a switchboard makes links. Each is thread-safe.

#include "link/switchboard.hpp"

namespace tailrace::detail {

class Exchange {
 public:
  virtual ~Exchange() = default;

  virtual void add(const EndInfo& end) = 0;
  virtual void remove(const std::string& address, bool sends) noexcept = 0;
  /// Adds its own part to the door.
  virtual void open(Door& door) = 0;
  /// `missed` may run on any thread, under a lock.
  virtual void call(const std::string& address, const Door& door, Switchboard::Missed missed) = 0;
  virtual void cut_off(const std::string& /*peer*/) {}
  virtual void close() noexcept = 0;
};

/// `door` is the id that its door will have.
std::shared_ptr<Exchange> exchange_in_process(const LinkHost& host, std::uint64_t door);
std::shared_ptr<Exchange> exchange_locally(const LinkHost& host, std::uint64_t door);

}  // namespace tailrace::detail
