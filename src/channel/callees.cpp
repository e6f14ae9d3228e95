#include "channel/callees.hpp"

#include <utility>

namespace tailrace::detail {

void Callees::add(const std::string& name) {
  if (names_.insert(name).second && call_) dormant_.push_back(name);
}

bool Callees::remove(const std::string& name) {
  std::erase(dormant_, name);
  note_away(name);
  return names_.erase(name) != 0;
}

void Callees::clear() {
  names_.clear();
  dormant_.clear();
  awaited_.clear();
}

bool Callees::call_next() {
  if (awaiting()) return true;
  if (std::exchange(owes_turn_, false)) return false;
  awaited_ = std::move(dormant_.front());
  dormant_.pop_front();
  awaited_until_ = Clock::now() + patience;
  call_(awaited_);
  return true;
}

Clock::time_point Callees::look(Clock::time_point now) {
  if (now >= awaited_until_) awaited_.clear();
  return awaiting() ? awaited_until_ : Clock::time_point::max();
}

void Callees::wake(const std::string& name) {
  if (std::erase(dormant_, name) != 0) call_(name);
}

void Callees::wake_all() {
  for (const std::string& name : std::exchange(dormant_, {})) call_(name);
}

void Callees::wake_rested() {
  for (const std::string& name : std::exchange(rested_, {})) wake(name);
}

void Callees::note_link(const std::string& name) {
  owes_turn_ = !dormant_.empty();
  note_away(name);
}

void Callees::note_away(const std::string& name) {
  if (awaited_ == name) awaited_.clear();
}

void Callees::note_rest(const std::string& name) {
  owes_turn_ = false;
  if (!contains(name)) return;
  dormant_.push_back(name);
  rested_.insert(name);
}

void Callees::note_break(const std::string& name) {
  if (call_ && contains(name)) call_(name);
}

}  // namespace tailrace::detail
