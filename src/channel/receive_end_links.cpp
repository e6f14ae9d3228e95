// The half of a ReceiveEnd that runs on the engine: links coming and going.

#include <algorithm>

#include "channel/node_core.hpp"
#include "channel/receive_end.hpp"

namespace tailrace::detail {

std::shared_ptr<ReceiveEnd> ReceiveEnd::create(std::shared_ptr<NodeCore> node,
                                               std::uint32_t senders) {
  auto end = std::make_shared<ReceiveEnd>(std::move(node), senders);
  end->node_->add(end);
  return end;
}

void ReceiveEnd::listen(EndInfo info, const std::vector<std::string>& expected) {
  {
    const std::lock_guard lock(lock_);
    call_ = info.call;
    if (info.counters_of) counters_[info.address] = info.counters_of({});
    if (call_ && info.follows_stalls && !summoning_) {
      summoning_ = std::make_unique<Task>(node_->host().engine, shared_from_this(),
                                          &ReceiveEnd::summon_again);
    }
    has_dormant_ = summoning_ != nullptr;
    for (const std::string& name : expected) {
      feeds_.push_back(
          {.id = next_number_++, .address = info.address, .name = name, .expected = true});
    }
  }
  const std::weak_ptr weak = weak_from_this();
  info.adopt_in = [weak, address = info.address](std::unique_ptr<InLink> link) {
    if (const auto alive = weak.lock()) alive->adopt(std::move(link), address);
  };
  info.hold_open = [weak] {
    const auto alive = weak.lock();
    return alive ? alive->hold_open() : nullptr;
  };
  join(std::move(info), weak);
}

std::shared_ptr<void> ReceiveEnd::hold_open() {
  {
    const std::lock_guard lock(lock_);
    ++holds_;
  }
  return {nullptr, [end = shared_from_this()](void* /*nothing*/) {
            const std::lock_guard lock(end->lock_);
            --end->holds_;
            if (end->stream_ended()) end->bell_->ring();
          }};
}

std::list<ReceiveEnd::Feed>::iterator ReceiveEnd::find_expected(const std::string& address,
                                                                const std::string& name) {
  return std::find_if(feeds_.begin(), feeds_.end(), [&](const Feed& known) {
    return known.expected && known.name == name && known.address == address;
  });
}

void ReceiveEnd::expect(const std::string& address, const std::string& name) {
  const std::lock_guard lock(lock_);
  if (find_expected(address, name) != feeds_.end()) return;
  feeds_.push_back({.id = next_number_++, .address = address, .name = name, .expected = true});
  has_dormant_ = summoning_ != nullptr;
}

void ReceiveEnd::adopt(std::unique_ptr<InLink> link, const std::string& address) {
  const std::lock_guard lock(lock_);
  if (closed_) return;
  const std::uint64_t number = next_number_++;
  const auto task = std::make_shared<Task>(node_->host().engine, shared_from_this(),
                                           [number](ReceiveEnd& end) { end.service(number); });
  link->attach(task);
  auto feed = find_expected(address, link->sender());
  if (feed == feeds_.end()) {
    // Only a topology's own replicas find its door, and a new one may come before the news of it.
    feed = feeds_.insert(
        feed,
        {.id = number, .address = address, .name = link->sender(), .expected = call_ != nullptr});
  }
  if (const auto found = counters_.find(address); found != counters_.end())
    feed->counters = found->second;
  feed->summoned = false;
  feed->excused_until = {};
  feed->ended = false;
  feed->muted = false;
  feed->last_frame = 0;
  ++feed->links;
  // A thread that is asleep already could not arm this link.
  link->arm();
  if (feed->expected || link->has_message() || link->ended()) bell_->ring();
  express_ = false;
  inlets_.push_back({std::move(link), task, feed, number});
  task->schedule();
  summon_all();
}

void ReceiveEnd::service(std::uint64_t number) {
  const std::lock_guard lock(lock_);
  const auto inlet = std::find_if(inlets_.begin(), inlets_.end(),
                                  [&](const Inlet& known) { return known.number == number; });
  if (inlet == inlets_.end() || inlet->link->service()) return;
  inlet->hung_up = true;
  express_ = false;
  settle();
  bell_->ring();
}

void ReceiveEnd::hang_up() noexcept {
  leave();
  const std::lock_guard lock(lock_);
  while (!inlets_.empty()) drop(inlets_.size() - 1);
  complaints_.clear();
  room_watch_.reset();
  bell_->ring();
}

void ReceiveEnd::peer_gone(const std::string& name, Fate /*fate*/) {
  const std::lock_guard lock(lock_);
  for (Feed& feed : feeds_) feed.gone |= feed.name == name;
  bell_->ring();
}

void ReceiveEnd::expect_no_restarts() {
  const std::lock_guard lock(lock_);
  no_restarts_ = true;
  bell_->ring();
}

}  // namespace tailrace::detail
