#include "device/opened_outputs.hpp"

#include "device/timing.hpp"

namespace tailrace::detail {

std::size_t OpenedOutputs::open(Sender sender) {
  const std::shared_ptr<SendEnd> end = ChannelAccess::end(sender);
  if (!end) throw Error("open_output() was given a sender that has been moved from");
  let_go_of_delivered();
  // A publisher never waits for a subscriber that is not there.
  if (end->pattern() != Pattern::publish) orders_.give_up_at_drain(end);
  open_.emplace(next_number_, Entry{std::move(sender), end.get(), end->counts()});
  return next_number_++;
}

void OpenedOutputs::send(std::size_t number, Message& message) {
  const auto found = open_.find(number);
  if (found == open_.end()) throw Error("send() was called on an output that has been closed");
  SendEnd& end = *found->second.end;
  Result<> sent = end.send_express(message) ? Result<>() : end.send(message, Deadline::immediate());
  while (sent.status() == Status::would_block || sent.status() == Status::refused) {
    if (sent.status() == Status::refused) orders_.tether().send(Warning{sent.reason()});
    const Blocked blocked(counters_);
    sent = end.send(message, Deadline::never());
  }
  sent.value();
  count(found->second);
}

bool OpenedOutputs::wants(std::size_t number, const Header& header) const {
  const auto found = open_.find(number);
  return found != open_.end() && found->second.end->wants(header);
}

void OpenedOutputs::count(Entry& entry) {
  const SenderStats now = entry.end->counts();
  const SenderStats before = std::exchange(entry.counted, now);
  counters_.messages_out.add(now.messages - before.messages);
  counters_.bytes_out.add(now.bytes - before.bytes);
  counters_.dropped.add(now.dropped - before.dropped);
  counters_.unconnected.add(now.unheard - before.unheard);
  // Subscribers come and go as they please, and what one leaves behind is no loss to the run.
  (entry.end->pattern() == Pattern::publish ? counters_.dropped : counters_.lost)
      .add(now.undelivered - before.undelivered + now.lost - before.lost);
}

void OpenedOutputs::close(std::size_t number) {
  auto closed = open_.extract(number);
  if (!closed) return;
  closed.mapped().end->begin_ending();
  closing_.push_back(std::move(closed.mapped()));
  let_go_of_delivered();
}

void OpenedOutputs::let_go_of_delivered() {
  std::erase_if(closing_, [&](Entry& entry) {
    if (entry.end->stats().queued != 0) return false;
    entry.end->close();
    count(entry);
    return true;
  });
}

void OpenedOutputs::begin_ending() {
  while (!open_.empty()) close(open_.begin()->first);
}

void OpenedOutputs::finish() {
  // What is on a link stays there for its subscriber, so a stopped one need not hold the run up.
  const Deadline for_subscribers = std::chrono::seconds(1);
  for (Entry& entry : closing_) {
    const bool publishes = entry.end->pattern() == Pattern::publish;
    if (!publishes) entry.end->expect_no_restarts();
    static_cast<void>(entry.end->finish(publishes ? for_subscribers : Deadline::never()));
    count(entry);
  }
  closing_.clear();
}

void OpenedOutputs::hang_up() noexcept {
  const auto drop = [&](Entry& entry) {
    entry.end->hang_up();
    count(entry);
  };
  for (auto& [number, entry] : open_) drop(entry);
  for (Entry& entry : closing_) drop(entry);
  open_.clear();
  closing_.clear();
}

}  // namespace tailrace::detail
