#include "link/net/dial.hpp"

#include <algorithm>

#include "os/identity.hpp"

namespace tailrace::detail::net {

Dial::Dial(const Surroundings& surroundings, const std::vector<Route>& routes,
           std::optional<std::size_t> rail)
    : surroundings_(surroundings) {
  for (std::size_t index = 0; index < routes.size(); ++index) {
    if (rail.value_or(index) != index) continue;
    for (const RailPlace& place : routes[index].places)
      targets_.push_back({routes[index].kind, place.text, index});
  }
}

void Dial::prefer(const std::string& place) {
  for (std::size_t index = 0; index < targets_.size(); ++index) {
    if (targets_[index].place == place) called_ = next_ = index;
  }
}

bool Dial::due() const {
  if (talk_) return false;
  const Clock::duration left = due_at_ - Clock::now();
  if (left.count() > 0) surroundings_.task->schedule(left);
  return left.count() <= 0;
}

template <class Step>
void Dial::attempt(Step step) {
  try {
    step();
  } catch (const RailError& error) {
    fail({.why = error.what(), .refused = error.hung_up() && !(talk_ && talk_->greeted())});
  } catch (const Mismatch& error) {
    fail({.why = error.what(), .mismatch = true});
  } catch (const Error& error) {
    fail({.why = error.what()});
  }
}

Talk* Dial::call() {
  called_ = next_;
  attempt([&] {
    talk_ = std::make_unique<Talk>(target().kind->dial(target().place), true,
                                   *surroundings_.manners, surroundings_.task);
  });
  return talk_.get();
}

std::optional<Note> Dial::hear() {
  std::optional<Note> note;
  if (talk_) attempt([&] { note = talk_->hear(); });
  if (!talk_ || note) return note;
  const Clock::duration left = talk_->begun + Talk::patience - Clock::now();
  if (left.count() > 0) {
    surroundings_.task->schedule(left);
  } else {
    fail({.why = "there was no answer", .unanswered = !talk_->greeted()});
  }
  return std::nullopt;
}

void Dial::fail(Failure failure) {
  failure_ = std::move(failure);
  talk_.reset();
  next_ = (called_ + 1) % targets_.size();
  ++failures_;
  // From a millisecond up to a heartbeat, and spread out, so that a crowd does not call as one.
  Clock::duration wait{};
  if (failures_ % targets_.size() == 0) {
    wait = std::min<Clock::duration>(
        std::chrono::milliseconds(1U << std::min<std::size_t>(rounds_failed() - 1, 16)),
        std::chrono::nanoseconds(surroundings_.manners->identity.heartbeat_ns));
    wait -= wait * static_cast<int>(os::random_id() % 64) / 128;
  }
  due_at_ = Clock::now() + wait;
  surroundings_.task->schedule(wait);
}

std::unique_ptr<Talk> Dial::succeed() {
  // A peer that answers and then hangs up at once is not called again in a tight loop.
  constexpr auto pause = std::chrono::milliseconds(10);
  due_at_ = Clock::now() + pause;
  failures_ = 0;
  return std::move(talk_);
}

}  // namespace tailrace::detail::net
