#pragma once

// Not thread-safe: this is part of a lane, under its end's lock.

#include <deque>
#include <functional>
#include <set>
#include <string>
#include <tailrace/deadline.hpp>

namespace tailrace::detail {

/// The receivers that a supervisor has promised a lane, and which of them to call next. One that is
/// dormant has no link, and has not been called.
class Callees {
 public:
  /// The longest that a message waits for the receiver whose turn it is, if it need not.
  static constexpr auto patience = std::chrono::milliseconds(500);

  using Call = std::function<void(const std::string& name)>;

  /// With an empty `call`, links come by themselves. It must outlive this.
  explicit Callees(const Call& call) : call_(call) {}

  void add(const std::string& name);
  /// Returns whether it was one of them.
  bool remove(const std::string& name);
  void clear();
  bool contains(const std::string& name) const { return names_.contains(name); }
  std::size_t size() const noexcept { return names_.size(); }

  /// For each message. A dormant receiver has its turn like any other, so it is called, and
  /// awaited. Returns whether the message has to wait.
  bool take_turn() { return !(dormant_.empty() && awaited_.empty()) && call_next(); }
  bool awaiting() const noexcept { return !awaited_.empty(); }
  /// Stops waiting if it is time. Returns when it will be.
  Clock::time_point look(Clock::time_point now);

  /// Calls it if it is dormant, and does not wait.
  void wake(const std::string& name);
  void wake_all();
  /// Only those that have had a link.
  void wake_rested();
  void note_link(const std::string& name);
  /// The call goes on, but it will not be answered soon.
  void note_away(const std::string& name);
  /// Its link was closed for being idle.
  void note_rest(const std::string& name);
  /// Its link broke. It is called again, and nothing waits for that.
  void note_break(const std::string& name);

 private:
  bool call_next();

  const Call& call_;
  std::set<std::string> names_;
  std::deque<std::string> dormant_;
  std::set<std::string> rested_;  ///< Some may have been woken since.
  std::string awaited_;
  Clock::time_point awaited_until_{};
  bool owes_turn_ = false;  ///< To the one that has just answered.
};

}  // namespace tailrace::detail
