#pragma once

// Calls a list of places in turn, with a back-off, until one gives an answer. Not thread-safe: it
// is under its venue's lock.

#include "link/net/route.hpp"
#include "link/net/talk.hpp"

namespace tailrace::detail::net {

/// What the parts of a venue share.
struct Surroundings {
  std::shared_ptr<const Manners> manners;
  RailKinds kinds;
  std::shared_ptr<const Task> task;
};

class Dial {
 public:
  struct Target {
    std::shared_ptr<RailKind> kind;
    std::string place;
    std::size_t rail = 0;
  };
  struct Failure {
    std::string why;
    bool refused = false;     ///< Nobody listens there.
    bool mismatch = false;    ///< Somebody does, but of the wrong kind.
    bool unanswered = false;  ///< Not a byte came.
  };

  /// Every place of every route, or of the one rail.
  Dial(const Surroundings& surroundings, const std::vector<Route>& routes,
       std::optional<std::size_t> rail = {});

  /// Whether a call is to be made now.
  bool due() const;
  /// Makes it. Returns null, with failure() set, if that fails at once.
  Talk* call();
  /// The next note of the call under way. Sets failure() if it has failed.
  std::optional<Note> hear();
  /// Ends the call, and moves on to the next place.
  void fail(Failure failure);
  /// Ends the call, and keeps to its place.
  std::unique_ptr<Talk> succeed();
  /// Makes that place the next to be called, if it is one of these.
  void prefer(const std::string& place);
  void hang_up() { talk_.reset(); }

  /// Each is given once.
  std::optional<Failure> failure() { return std::exchange(failure_, std::nullopt); }
  /// How many times every place has failed, since the last success.
  std::size_t rounds_failed() const noexcept { return failures_ / targets_.size(); }
  /// That of the call under way, or of the one that last succeeded or failed.
  const Target& target() const noexcept { return targets_[called_]; }

 private:
  template <class Step>
  void attempt(Step step);

  const Surroundings& surroundings_;
  std::vector<Target> targets_;
  std::size_t called_ = 0;
  std::size_t next_ = 0;
  std::size_t failures_ = 0;
  Clock::time_point due_at_{};
  std::unique_ptr<Talk> talk_;
  std::optional<Failure> failure_;
};

}  // namespace tailrace::detail::net
