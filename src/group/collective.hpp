#pragma once

// A group's collectives. The mesh's lock guards them, though a routine lets go of it to copy or
// combine.
//
// Each begins with a roll call, whose pattern depends on the group alone and whose frames say what
// the sender has called. So no rank passes it unless all have come, and agree. It carries up to
// inline_limit bytes, which is the whole of a barrier, a small broadcast and a small reduction.
// Anything else goes on as a routine (see routines.cpp).
//
// Within a collective, each rank takes another's frames in the order sent. A rank that fails tells
// all the others, since it cannot know who has yet to wait for it.

#include <coroutine>

#include "group/request.hpp"

namespace tailrace::detail {

/// The ranks, as they lie on hosts.
struct Sites {
  /// With `consecutive`, a site ends wherever the next rank is on another host.
  Sites(const std::vector<int>& hosts, bool consecutive);

  std::vector<std::vector<int>> members;  ///< In the order of their first ranks.
  std::vector<int> leaders;               ///< Those first ranks.
  std::vector<int> site_of, place_of;
};

struct RollStep {
  enum class Act : std::uint8_t { send, add_higher, add_lower, replace };
  Act act;
  int peer;
};

/// Each site gathers at its leader; the leaders exchange; and each tells its own. On one host, all
/// are leaders.
std::vector<RollStep> plan_roll_call(const Sites& sites, int rank);

/// What the user has asked for.
struct CollectiveCall {
  enum class Kind : std::uint8_t {
    barrier,
    broadcast,
    scatter,
    gather,
    all_gather,
    all_to_all,
    reduce,
    all_reduce,
  };

  template <class T>
  T result() {
    if constexpr (std::is_same_v<T, Buffer>) return std::move(buffer);
    if constexpr (!std::is_same_v<T, Buffer>) return std::move(buffers);
  }

  Kind kind = Kind::barrier;
  bool pooled = false;
  int root = 0;
  ValuesIn in{};
  ValuesOut out{};
  Reduction reduction{};
  Buffer buffer{};                ///< Given, and then the result.
  std::vector<Buffer> buffers{};  ///< Likewise.
};

/// For the collectives of spans that have a share for each rank: which bytes go to each, and where
/// those from each belong.
struct Shares {
  Shares(const Team& team, const CollectiveCall& call);

  std::vector<std::span<const std::byte>> to;
  std::vector<std::span<std::byte>> from;
};
bool sends_to(const CollectiveCall& call, int from, int to) noexcept;

/// A coroutine that a Collective runs. It begins suspended.
struct Routine {
  struct promise_type {  // NOLINT(readability-identifier-naming)
    Routine get_return_object() noexcept {
      return {std::coroutine_handle<promise_type>::from_promise(*this)};
    }
    static std::suspend_always initial_suspend() noexcept { return {}; }
    static std::suspend_always final_suspend() noexcept { return {}; }
    static void return_void() noexcept {}
    static void unhandled_exception() { throw; }
  };

  std::coroutine_handle<> handle;
};

/// A blocking roll call that fits on slates, with a standard reduction or none.
struct QuickRoll {
  Slate::Entry carried;
  Reduction::Kernel kernel;
  std::size_t step = 0;
};

class Collectives;

class Collective : public GroupRequest, public Consignor, public Chore {
 public:
  /// The call must outlive it, and has passed check_call().
  Collective(Collectives& all, CollectiveCall& call) noexcept;

  /// It takes over from `quick`, if that has got anywhere.
  void begin(const QuickRoll* quick = nullptr);
  void give_up(MeshLock& lock, Status why, bool forced) final;

 private:
  friend class Collectives;
  friend class Routines;

  enum class Need : std::uint8_t { nothing, roll_call, frame, memory };
  /// Of every rank's counts. The balance is 0 if each share is as its receiver expects.
  struct Census {
    std::uint64_t balance;
    std::uint64_t largest;
  };

  bool failed() const noexcept { return !failure_; }
  Result<> obstacle(bool under_way) const;
  static Result<> failure_in(const Part& abort);
  void load();
  void take_census();
  bool add(RollStep step, const Part& theirs);
  void arrive(int from, Part& part);
  /// `given` is from the rank that is awaited.
  bool call_roll(Part* given);
  bool write_slate(int to) const;
  bool take_early(int from, Part& part);
  /// Fails instead if the rank is absent.
  void await_frame(int from);
  void roll_called();
  bool supply();
  void run(MeshLock& lock) final;
  void post(int to, Message& message);
  void gone(int to, Message& message, Result<> result) final;
  void fail(Result<> why);
  void fail_on_exception();
  void conclude();
  void refuse(int other, const Part& theirs);

  Collectives& all_;
  Team& team_;
  CollectiveCall& call_;
  std::uint64_t serial_ = 0;
  std::uint32_t number_ = 0;     ///< As much of that as a frame holds.
  std::uint16_t signature_ = 0;  ///< As it goes in a header's `kind`, and in its `frame`.
  std::uint64_t measure_ = 0;
  bool carries_all_ = false;  ///< The roll call is all there is to it.
  bool running_ = false;
  bool finishing_ = false;  ///< It waits only for its frames to go.
  Need need_ = Need::roll_call;
  int awaited_ = -1;
  std::size_t step_ = 0;
  std::size_t unsent_ = 0;
  Result<> failure_;

  Reduction::Kernel kernel_ = nullptr;
  std::size_t carried_size_ = 0;
  alignas(64) std::array<std::byte, inline_limit> carried_;

  std::vector<std::coroutine_handle<>> routines_;  ///< Each waits for the next.
  MeshLock* lock_ = nullptr;                       ///< While it is running.
  std::size_t wanted_ = 0;                         ///< The rank or the size that it needs.
  Buffer supplied_;
  std::unique_ptr<Shares> shares_;
};

/// A collective that owns its call.
class OwnedCollective : private CollectiveCall, public Collective {
 public:
  OwnedCollective(Collectives& all, CollectiveCall&& call) noexcept
      : CollectiveCall(std::move(call)), Collective(all, *this) {}

  using CollectiveCall::result;
};

class Collectives {
 public:
  explicit Collectives(Team& team);

  /// Returns true if the whole collective is over. If not, a Collective must take it over before
  /// the lock is let go.
  bool try_quickly(QuickRoll& quick);

  void arrive(int from, Part& part);
  void rank_absent(int rank);
  /// Ends all that are pending, and all that are begun from now on. One that is running, on another
  /// thread, stays pending for a moment.
  void close();
  std::size_t pending() const noexcept { return active_.size(); }

 private:
  friend class Collective;
  friend class Routines;

  /// A group that is used only a few times is not worth them.
  static constexpr std::uint64_t slates_after = 4;

  void keep(int from, Part& part);
  bool write_slate(int to, const Slate::Entry& entry, std::uint64_t serial) const;

  Team& team_;
  const Sites hosts_;
  const Sites runs_;
  const std::vector<RollStep> roll_;
  std::vector<Collective*> active_;
  std::vector<std::vector<Part>> inbox_;  ///< By sender.
  std::size_t in_inbox_ = 0;
  bool closed_ = false;
};

/// Throws Error if the call makes no sense on this rank.
void check_call(const Team& team, const CollectiveCall& call);
/// As in "broadcast of 8 bytes from root 2", from a roll frame's `kind` and `frame`.
std::string describe_call(std::uint16_t signature, std::uint64_t measure);
/// How the two words are made.
constexpr std::uint16_t signature_of(CollectiveCall::Kind kind, bool pooled = false,
                                     unsigned code = 0, Scalar scalar = Scalar::other) noexcept {
  return static_cast<std::uint16_t>(static_cast<unsigned>(GroupFrame::roll) |
                                    static_cast<unsigned>(kind) << 4U | (pooled ? 1U << 7U : 0U) |
                                    code << 8U | static_cast<unsigned>(scalar) << 12U);
}
inline constexpr unsigned measure_size_bits = 44;
constexpr std::uint64_t measure_of(std::uint64_t size, std::uint64_t root) noexcept {
  return size | root << measure_size_bits;
}
std::pair<std::uint16_t, std::uint64_t> sign_call(const CollectiveCall& call) noexcept;

/// What follows the roll call.
Routine routine_for(Collective& collective);

}  // namespace tailrace::detail
