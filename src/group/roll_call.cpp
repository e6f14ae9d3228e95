// The roll call with which every collective begins.

#include <fmt/core.h>

#include <algorithm>

#include "group/collective.hpp"

namespace tailrace::detail {

/// Decides what the roll call carries.
void Collective::load() {
  using Kind = CollectiveCall::Kind;
  if (call_.kind == Kind::barrier) {
    carries_all_ = true;
  } else if (call_.kind >= Kind::reduce) {
    const auto mine = call_.pooled ? bytes_of(call_.buffer) : call_.in.bytes();
    // The roll call goes host by host, which need not be in rank order.
    carries_all_ = mine.size() <= inline_limit && (call_.reduction.code != Reduction::in_order ||
                                                   all_.runs_.leaders == all_.hosts_.leaders);
    if (!carries_all_) return;
    kernel_ = call_.reduction.kernel;
    carried_size_ = mine.size();
    copy_small(carried_.data(), mine.data(), mine.size());
  } else if (call_.kind == Kind::broadcast) {
    carries_all_ = !call_.pooled && call_.out.bytes().size() <= inline_limit;
    if (!carries_all_) return;
    kernel_ = standard_kernel(Op::bit_or, Scalar::u8);
    carried_size_ = call_.out.bytes().size();
    carried_ = {};
    if (call_.root == team_.rank) copy_bytes(carried_.data(), call_.out.bytes());
  } else if (!call_.pooled) {
    take_census();
  }
}

void Collective::take_census() {
  shares_ = std::make_unique<Shares>(team_, call_);
  Census census{};
  for (int other = 0; other < team_.size(); ++other) {
    const std::size_t out = shares_->to[other].size();
    const std::size_t in = shares_->from[other].size();
    census.balance += stir_in(stir_in(stir_in(0, team_.rank), other), out);
    census.balance -= stir_in(stir_in(stir_in(0, other), team_.rank), in);
    census.largest = std::max<std::uint64_t>(census.largest, out);
  }
  carried_size_ = sizeof census;
  new (carried_.data()) Census(census);
  kernel_ = [](const void*, std::byte* lower, const std::byte* higher, std::size_t) {
    auto& sum = *reinterpret_cast<Census*>(lower);
    const auto& more = *reinterpret_cast<const Census*>(higher);
    sum = {sum.balance + more.balance, std::max(sum.largest, more.largest)};
  };
}

/// Returns whether the roll call is over, and all was well.
bool Collective::call_roll(Part* given) {
  for (const auto& steps = all_.roll_; step_ < steps.size(); ++step_) {
    const RollStep step = steps[step_];
    if (step.act == RollStep::Act::send) {
      if (write_slate(step.peer)) continue;
      Message message;
      Part& part = team_.start(message, GroupFrame::roll, number_, measure_);
      part.header.kind = signature_;
      fill_small(part.payload, {carried_.data(), carried_size_});
      post(step.peer, message);
    } else if (given != nullptr) {
      if (!add(step, *std::exchange(given, nullptr))) return false;
    } else if (Part early; take_early(step.peer, early)) {
      if (!add(step, early)) return false;
    } else {
      await_frame(step.peer);
      return false;
    }
  }
  return true;
}

inline bool Collective::add(RollStep step, const Part& theirs) {
  if (theirs.header.kind != signature_ || theirs.header.frame != measure_ ||
      theirs.payload.size() != carried_size_) {
    refuse(step.peer, theirs);
    return false;
  }
  if (carried_size_ == 0) return true;
  // Both partners put the lower rank's first, and so get the same bits.
  std::byte* const bytes = bytes_of(theirs.payload).data();
  try {
    const void* const state = call_.reduction.state.get();
    if (step.act == RollStep::Act::add_higher) {
      kernel_(state, carried_.data(), bytes, carried_size_);
      return true;
    }
    if (step.act == RollStep::Act::add_lower) kernel_(state, bytes, carried_.data(), carried_size_);
  } catch (...) {
    fail_on_exception();
    return false;
  }
  copy_small(carried_.data(), bytes, carried_size_);
  return true;
}

void Collective::refuse(int other, const Part& theirs) {
  std::array sides{std::pair(team_.rank, describe_call(signature_, measure_)),
                   std::pair(other, describe_call(theirs.header.kind, theirs.header.frame))};
  if (other < team_.rank) std::swap(sides[0], sides[1]);
  fail({Status::refused,
        fmt::format("the ranks disagree on a collective: rank {} called {}, and rank {} called {}",
                    sides[0].first, sides[0].second, sides[1].first, sides[1].second)});
}

void Collective::roll_called() {
  need_ = Need::nothing;
  if (!carries_all_) {
    routines_.push_back(routine_for(*this).handle);
    return mesh_.schedule(*this);
  }
  const bool wanted = call_.kind != CollectiveCall::Kind::reduce || call_.root == team_.rank;
  if (call_.pooled) {
    call_.buffer = {};
    if (wanted) fill_small(call_.buffer, {carried_.data(), carried_size_});
    if (call_.kind == CollectiveCall::Kind::all_reduce) BufferAccess::make_read_only(call_.buffer);
  } else if (wanted) {
    copy_small(call_.out.bytes().data(), carried_.data(), carried_size_);
  }
  finishing_ = true;
  if (unsent_ == 0) conclude();
}

}  // namespace tailrace::detail
