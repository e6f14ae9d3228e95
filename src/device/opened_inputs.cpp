#include "device/opened_inputs.hpp"

#include <algorithm>
#include <vector>

namespace tailrace::detail {
namespace {

/// With this bound, a sender that never pauses cannot keep the device from going on.
std::size_t most_queued(const Receiver& receiver) {
  constexpr std::size_t most_on_a_link = 4096 + 1;  // With the one that waits for room.
  return most_on_a_link * receiver.stats().senders;
}

}  // namespace

std::uint64_t OpenedInputs::open(Receiver receiver, std::function<void(Message)> handler) {
  const std::shared_ptr<ReceiveEnd> end = ChannelAccess::end(receiver);
  if (!end) throw Error("open_input() was given a receiver that has been moved from");
  if (!handler) throw Error("open_input() needs a handler");
  if (finished_) return ++last_number_;
  auto entry = std::make_shared<Entry>(Entry{std::move(receiver), std::move(handler)});
  ports_.wake_for(end);
  open_.emplace(++last_number_, std::move(entry));
  return last_number_;
}

void OpenedInputs::close(std::uint64_t number) noexcept {
  // Out of the map first: the handler's captures may close other inputs as they are destroyed.
  const auto closed = open_.extract(number);
  if (!closed) return;
  ports_.forget(ChannelAccess::end(closed.mapped()->receiver));
  closed.mapped()->receiver.close();
}

Status OpenedInputs::take(Entry& entry, Message& message) {
  for (;;) {
    Result<Message> taken = entry.receiver.try_receive();
    switch (taken.status()) {
      case Status::would_block: return Status::would_block;
      case Status::end_of_stream:
      case Status::closed: return Status::end_of_stream;
      case Status::peer_lost:
      case Status::too_large:
      case Status::refused: orders_.tether().send(Warning{taken.reason()}); continue;
      default: message = std::move(taken).value();
    }
    counters_.messages_in.add();
    return Status::ok;
  }
}

bool OpenedInputs::serve_next() {
  for (std::size_t tries = open_.size(); tries > 0 && !open_.empty(); --tries) {
    auto next = open_.upper_bound(turn_);
    if (next == open_.end()) next = open_.begin();
    turn_ = next->first;
    Message message;
    const Status status = take(*next->second, message);
    if (status == Status::end_of_stream) close(turn_);
    if (status != Status::ok) continue;
    const std::shared_ptr<Entry> entry = next->second;  // The handler may close its own input.
    counters_.bytes_in.add(message.payload_bytes());
    entry->handler(std::move(message));
    return true;
  }
  return false;
}

void OpenedInputs::serve_queued() {
  std::size_t longest = 0;
  for (const auto& [number, entry] : open_)
    longest = std::max(longest, most_queued(entry->receiver));
  // The inputs take turns.
  for (std::size_t left = longest * open_.size(); left > 0 && serve();) --left;
}

void OpenedInputs::finish() {
  finished_ = true;
  while (!open_.empty()) {
    const auto [number, entry] = *open_.begin();
    // All is taken before any is handled, or the sender would refill the link meanwhile.
    // It stays packed until its turn, or it could fill the pool.
    const std::shared_ptr<ReceiveEnd> end = ChannelAccess::end(entry->receiver);
    end->unpack_whole_frames();
    std::vector<Message> queued;
    const std::size_t most = most_queued(entry->receiver);
    for (Message message; queued.size() < most && take(*entry, message) == Status::ok;) {
      queued.push_back(std::exchange(message, {}));
    }
    entry->receiver.close();
    for (Message& waiting : queued) {
      if (!is_open(number)) break;
      Message message = std::move(waiting);
      if (const Result<> unpacked = end->wait_and_unpack(message); !unpacked) {
        if (unpacked.status() == Status::closed) break;
        orders_.tether().send(Warning{unpacked.reason()});
        continue;
      }
      counters_.bytes_in.add(message.payload_bytes());
      entry->handler(std::move(message));
    }
    close(number);
  }
}

void OpenedInputs::hang_up() noexcept {
  finished_ = true;
  while (!open_.empty()) close(open_.begin()->first);
}

}  // namespace tailrace::detail
