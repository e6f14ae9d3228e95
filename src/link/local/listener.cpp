// Every end listens on a socket of its own in the domain's directory, and only then looks for the
// others, so of any two at least one sees the other. Senders make the links: a receiver knocks on
// each sender's socket, which makes that sender look again. Nobody polls, and an entry that refuses
// connections is a dead process's, for anyone to remove.
//
// One mutex guards a listener; the channel's lock is taken under it.

#include "link/local/listener.hpp"

#include <fmt/core.h>

#include <cinttypes>
#include <cstdio>
#include <list>
#include <mutex>
#include <optional>
#include <set>

#include "link/local/local_in.hpp"
#include "link/local/local_out.hpp"
#include "os/identity.hpp"
#include "os/kill_point.hpp"

namespace tailrace::detail {
namespace {

std::string entry_suffix(const ChannelShape& shape) {
  return fmt::format("{}.{}.{}.{}.{:016x}", shape.sends ? 's' : 'r',
                     static_cast<unsigned>(shape.pattern), shape.receivers, shape.index,
                     os::random_id());
}

std::optional<ChannelShape> shape_of(const std::string& suffix) {
  char role = 0;
  unsigned pattern = 0;
  ChannelShape shape;
  if (std::sscanf(suffix.c_str(), "%c.%1u.%9" SCNu32 ".%9" SCNu32, &role, &pattern,
                  &shape.receivers, &shape.index) != 4) {
    return std::nullopt;
  }
  shape.pattern = static_cast<Pattern>(pattern);
  shape.sends = role == 's';
  return shape;
}

class Listener final : public Rendezvous, public std::enable_shared_from_this<Listener> {
 public:
  Listener(LinkHost host, const std::string& name, EndInfo end)
      : host_(std::move(host)),
        end_(std::move(end)),
        prefix_(name + "@"),
        entry_(prefix_ + entry_suffix(end_.shape)) {}
  ~Listener() override { leave(); }

  void start() {
    const std::lock_guard lock(mutex_);
    socket_ = host_.domain.listen(entry_);
    os::kill_point("connect.listening");
    const auto others = neighbours();
    std::vector<ChannelShape> paired;
    for (const auto& [entry, shape] : others) {
      const std::string why = end_.shape.disagreement(shape);
      if (!why.empty() && knock(entry)) throw Error(why);
      if (shape.pattern == Pattern::pair && knock(entry)) paired.push_back(shape);
    }
    if (const std::string why = end_.shape.crowding(paired); !why.empty()) throw Error(why);
    task_ = std::make_unique<Task>(host_.engine, shared_from_this(), &Listener::service);
    task_->watch(socket_);
    if (end_.shape.sends) return dial_receivers();
    for (const auto& [entry, shape] : others) {
      if (end_.shape.links_with(shape)) knock(entry);
    }
    os::kill_point("connect.knocked");
  }

  void leave() noexcept override {
    const std::lock_guard lock(mutex_);
    if (!socket_) return;
    host_.domain.remove(entry_);
    socket_.close();
    callers_.clear();
  }

 private:
  std::vector<std::pair<std::string, ChannelShape>> neighbours() const {
    std::vector<std::pair<std::string, ChannelShape>> found;
    for (const std::string& entry : host_.domain.list(prefix_)) {
      const auto shape = shape_of(entry.substr(prefix_.size()));
      if (shape && entry != entry_) found.emplace_back(entry, *shape);
    }
    return found;
  }

  /// Returns whether anyone is there.
  bool knock(const std::string& entry) const {
    try {
      return static_cast<bool>(host_.domain.connect(entry));
    } catch (const os::SystemError& error) {
      if (error.code() != EAGAIN) throw;
      return true;  // Its queue is full of knocks already.
    }
  }

  void dial_receivers() {
    std::set<std::string> present;
    for (const auto& [entry, shape] : neighbours()) {
      if (!end_.shape.links_with(shape) || !end_.shape.disagreement(shape).empty()) continue;
      present.insert(entry);
      if (dialled_.contains(entry)) continue;
      if (os::Fd socket = host_.domain.connect(entry)) {
        end_.adopt_out(make_local_out(host_, end_, std::move(socket)));
      }
      dialled_.insert(entry);
    }
    dialled_ = std::move(present);
  }

  void answer_senders() {
    os::Packet hello;
    for (auto caller = callers_.begin(); caller != callers_.end();) {
      task_->watch(*caller);
      const os::Io outcome = os::receive_packet(*caller, hello);
      if (outcome == os::Io::no_descriptors) throw os::SystemError("cannot link a sender", EMFILE);
      if (outcome == os::Io::again) {
        ++caller;
        continue;
      }
      os::Fd socket = std::move(*caller);
      caller = callers_.erase(caller);
      task_->unwatch(socket);
      if (outcome != os::Io::hung_up) admit_local_sender(host_, end_, std::move(socket), hello);
    }
  }

  void service() {
    const std::lock_guard lock(mutex_);
    if (!socket_) return;
    try {
      if (!end_.shape.sends) answer_senders();
      while (os::Fd caller = os::accept_own_user(socket_)) {
        os::kill_point("connect.accepted");
        if (end_.shape.sends) continue;
        callers_.push_back(std::move(caller));
        answer_senders();
      }
      if (end_.shape.sends) dial_receivers();
      complained_ = false;
    } catch (const Error& error) {
      if (!std::exchange(complained_, true)) {
        end_.complain(Status::exhausted, fmt::format("{}: {}", end_.address, error.what()));
      }
      throw;  // The engine tries again.
    }
  }

  const LinkHost host_;
  const EndInfo end_;
  const std::string prefix_;
  const std::string entry_;

  std::mutex mutex_;
  os::Fd socket_;
  std::unique_ptr<Task> task_;
  std::set<std::string> dialled_;
  std::list<os::Fd> callers_;  ///< Connected, but yet to say hello.
  bool complained_ = false;
};

}  // namespace

std::shared_ptr<Rendezvous> meet_locally(const LinkHost& host, const std::string& name,
                                         EndInfo end) {
  auto listener = std::make_shared<Listener>(host, name, std::move(end));
  listener->start();
  return listener;
}

}  // namespace tailrace::detail
