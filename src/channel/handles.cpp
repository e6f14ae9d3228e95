// The public Sender and Receiver. A handle that has been moved from acts as a closed one.

#include <exception>

#include "channel/receive_end.hpp"
#include "channel/send_end.hpp"

namespace tailrace {
namespace {

int descriptor_of(detail::End* end) {
  if (end == nullptr) throw Error("this channel has been moved from");
  return end->descriptor();
}

[[gnu::noinline]] Result<> send_the_long_way(detail::SendEnd* end, Message& message,
                                             Deadline deadline) {
  if (end == nullptr) return Status::closed;
  Result<> sent = end->send(message, deadline);
  if (sent.status() == detail::expiry_of(deadline)) end->note_turned_away();
  return sent;
}

}  // namespace

Sender& Sender::operator=(Sender&& other) noexcept {
  Sender old(std::move(other));
  end_.swap(old.end_);
  return *this;
}

Sender::~Sender() {
  if (end_ && end_->inherited()) detail::abandon(end_);
  if (!end_) return;
  std::uncaught_exceptions() == 0 ? end_->close() : end_->hang_up();
}

Result<> Sender::send(Message&& message, Deadline deadline) {
  detail::SendEnd* const end = end_.get();
  if (end != nullptr && end->send_express(message)) [[likely]]
    return {};
  return send_the_long_way(end, message, deadline);
}

bool Sender::wants(const Header& header) const { return end_ && end_->wants(header); }

Result<> Sender::wait_for_receivers(std::size_t count, Deadline deadline) {
  if (!end_) return Status::closed;
  return end_->wait_for_receivers(count, deadline);
}

Result<> Sender::close(Deadline deadline) {
  if (!end_) return Status::closed;
  return end_->finish(deadline);
}

int Sender::descriptor() { return descriptor_of(end_.get()); }

SenderStats Sender::stats() const { return end_ ? end_->stats() : SenderStats{}; }

Receiver& Receiver::operator=(Receiver&& other) noexcept {
  Receiver old(std::move(other));
  end_.swap(old.end_);
  return *this;
}

Receiver::~Receiver() {
  if (end_ && end_->inherited()) detail::abandon(end_);
  close();
}

Result<Message> Receiver::receive(Deadline deadline) {
  Result<Message> result;
  if (end_) {
    end_->receive(result, deadline);
  } else {
    static_cast<Result<>&>(result) = Status::closed;
  }
  return result;
}

void Receiver::close() noexcept {
  if (end_ && !end_->inherited()) end_->hang_up();
}

int Receiver::descriptor() { return descriptor_of(end_.get()); }

ReceiverStats Receiver::stats() const { return end_ ? end_->stats() : ReceiverStats{}; }

}  // namespace tailrace
