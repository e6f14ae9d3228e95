#pragma once

#include <deque>
#include <optional>
#include <tailrace/deadline.hpp>
#include <utility>
#include <vector>

#include "device/assembler.hpp"

namespace tailrace::detail {

/// Keeps a builder's sources whose clocks have jumped away from the rest. Not thread-safe.
///
/// Their parts go to a second Assembler, whose output joins the main one's. So their frames take
/// none of the main one's memory, and make no part late when the rest reach those ids. If most
/// sources jump, the two change places. After one timeout, neither waits for the other's sources.
///
/// A jump is known from its source's notice. Failing that, it is a leap in a source's ids that
/// those who go on sending have still not made a whole timeout later, and that costs a frame. VDIF
/// ids leap each second, so less than that would accuse a source that is only ahead.
class Strays {
 public:
  /// A source that was found astray with no notice.
  struct Finding {
    std::uint32_t source = 0;
    std::uint64_t frame = 0;
    std::uint64_t others = 0;  ///< Where the rest are.
  };

  /// The second Assembler holds at most `limit` bytes.
  Strays(Assembler& main, Clock::duration timeout, std::size_t limit);

  /// Notes how far its source has got. Returns whether the message was a stray's, and is taken.
  bool take(Message& message, bool may_repeat);
  void hear(const Notice& notice);
  /// A frame is about to go on incomplete: for want of memory, if `pressed`. Returns whether a
  /// stray was found, in which case frames may have been closed.
  bool suspect(std::uint64_t frame, bool pressed);

  Clock::time_point next_check() const noexcept;
  void check(Clock::time_point now);
  /// Closes a frame. Returns false if none was open.
  bool close_one();
  std::uint64_t held_messages() const noexcept { return aside_ ? aside_->held_messages() : 0; }
  bool empty() const noexcept { return !aside_ || aside_->empty(); }

  /// Whether the main Assembler has had other open frames since the last call.
  bool take_change_of_places() noexcept { return std::exchange(changed_places_, false); }
  std::vector<Finding>& findings() noexcept { return findings_; }

 private:
  /// A shorter step cannot push the others' frames out of an Assembler's memory in one go.
  static constexpr std::uint64_t least_leap = Assembler::remembered_frames;

  struct Member {
    bool heard = false;
    bool aside = false;
    bool named = false;
    std::uint64_t frame = 0;
    std::optional<std::uint64_t> left_at{};
    Clock::time_point heard_at{};  ///< Kept only while there is a leap.
  };
  struct Leap {
    std::size_t member = 0;
    std::uint64_t from = 0;
    std::uint64_t to = 0;
    Clock::time_point at{};
  };

  void follow(std::size_t index, std::uint64_t frame);
  void note_leap(std::size_t index, std::uint64_t from, std::uint64_t to);
  bool is_near(std::size_t index, bool aside, std::uint64_t frame, std::uint64_t reach) const;
  void jump(std::size_t index, std::uint64_t from, std::uint64_t to);
  void place(std::size_t index, bool aside);
  void change_places();

  Assembler& main_;
  const Clock::duration timeout_;
  const std::size_t limit_;
  std::optional<Assembler> aside_;
  std::deque<std::pair<Clock::time_point, std::uint64_t>> timers_;
  std::vector<Member> members_;
  std::size_t members_aside_ = 0;
  std::optional<std::uint64_t> latest_;  ///< The frame of the main one's last message.
  std::optional<Leap> leap_;
  Clock::time_point suspected_at_{};
  Clock::time_point give_up_at_ = Clock::time_point::max();
  bool changed_places_ = false;
  std::vector<Finding> findings_;
};

}  // namespace tailrace::detail
