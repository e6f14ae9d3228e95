// Directed links on one host. The door is one listening socket in the domain's directory, and a
// caller's first packet is the address that it wants.
//
// One mutex guards it all; a channel's lock is taken under it.

#include <fmt/core.h>

#include <list>
#include <mutex>
#include <optional>

#include "link/exchange.hpp"
#include "link/local/local_in.hpp"
#include "link/local/local_out.hpp"
#include "os/kill_point.hpp"

namespace tailrace::detail {
namespace {

std::string door_entry(std::uint64_t door) { return fmt::format("door-{:016x}", door); }

class LocalDoor final : public Exchange, public std::enable_shared_from_this<LocalDoor> {
 public:
  LocalDoor(LinkHost host, std::uint64_t door) : host_(std::move(host)), entry_(door_entry(door)) {}

  void add(const EndInfo& end) override {
    const std::lock_guard lock(mutex_);
    ends_[{end.address, end.shape.sends}] = end;
  }

  void remove(const std::string& address, bool sends) noexcept override {
    const std::lock_guard lock(mutex_);
    ends_.erase({address, sends});
  }

  void open(Door& /*door*/) override {
    const std::lock_guard lock(mutex_);
    if (socket_ || closed_) return;
    os::Fd socket = host_.domain.listen(entry_);
    os::kill_point("connect.listening");
    task_ = std::make_unique<Task>(host_.engine, shared_from_this(), &LocalDoor::service);
    task_->watch(socket);
    socket_ = std::move(socket);
  }

  void call(const std::string& address, const Door& door, Switchboard::Missed missed) override {
    const std::lock_guard lock(mutex_);
    const auto end = ends_.find({address, true});
    if (end == ends_.end()) return;
    os::Fd socket = host_.domain.connect(door_entry(door.id));
    const std::string wanted = "@" + address;  // A packet cannot be empty.
    if (!socket || os::send_packet(socket, std::as_bytes(std::span(wanted))) != os::Io::done) {
      return missed("nobody is at its door");
    }
    end->second.adopt_out(make_local_out(host_, end->second, std::move(socket),
                                         [missed] { missed("it hung up without answering"); }));
  }

  void close() noexcept override {
    const std::lock_guard lock(mutex_);
    closed_ = true;
    if (socket_) host_.domain.remove(entry_);
    socket_.close();
    callers_.clear();
  }

 private:
  struct Caller {
    os::Fd socket;
    std::optional<std::string> address{};
  };

  void service() {
    const std::lock_guard lock(mutex_);
    if (!socket_) return;
    try {
      callers_.remove_if([&](Caller& caller) { return answer(caller); });
      while (os::Fd socket = os::accept_own_user(socket_)) {
        os::kill_point("connect.accepted");
        if (answer(callers_.emplace_back(Caller{std::move(socket)}))) callers_.pop_back();
      }
      complained_ = false;
    } catch (const Error& error) {
      if (!std::exchange(complained_, true)) complain(error);
      throw;  // The engine tries again.
    }
  }

  void complain(const Error& error) const {
    for (const auto& [key, end] : ends_) {
      if (!end.shape.sends) end.complain(Status::exhausted, end.address + ": " + error.what());
    }
  }

  /// Returns whether the caller is done with.
  bool answer(Caller& caller) {
    task_->watch(caller.socket);
    for (os::Packet packet;;) {
      const os::Io outcome = os::receive_packet(caller.socket, packet);
      if (outcome == os::Io::no_descriptors) throw os::SystemError("cannot link a sender", EMFILE);
      if (outcome != os::Io::done) return outcome == os::Io::hung_up;
      if (caller.address) {
        link(caller, packet);
        return true;
      }
      caller.address.emplace(reinterpret_cast<const char*>(packet.bytes.data()) + 1,
                             packet.bytes.size() - 1);
    }
  }

  void link(Caller& caller, os::Packet& hello) {
    const auto found = ends_.find({caller.address.value_or(""), false});
    if (found == ends_.end()) return;
    task_->unwatch(caller.socket);
    admit_local_sender(host_, found->second, std::move(caller.socket), hello);
  }

  const LinkHost host_;
  const std::string entry_;
  std::mutex mutex_;
  std::map<std::pair<std::string, bool>, EndInfo> ends_;  ///< By address, and whether it sends.
  os::Fd socket_;
  std::unique_ptr<Task> task_;
  std::list<Caller> callers_;  ///< Connected, but yet to say hello.
  bool complained_ = false;
  bool closed_ = false;
};

}  // namespace

std::shared_ptr<Exchange> exchange_locally(const LinkHost& host, std::uint64_t door) {
  return std::make_shared<LocalDoor>(host, door);
}

}  // namespace tailrace::detail
