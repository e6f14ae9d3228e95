// The public Requester, Replier and Request. One that has been moved from acts as a closed one.

#include "channel/node_core.hpp"
#include "progress/finished_future.hpp"
#include "progress/operations.hpp"
#include "request/reply_end.hpp"
#include "request/request_end.hpp"

namespace tailrace {
namespace {

using detail::Docket;
using Side = detail::TwoWayEnd::Side;

template <class End>
bool is_usable(const std::shared_ptr<End>& end) noexcept {
  return end && !end->inherited();
}

template <class End>
void hang_up_for_good(std::shared_ptr<End>& end) noexcept {
  if (end && end->inherited()) detail::abandon(end);
  if (end) end->hang_up();
}

class AwaitedRequest final : public detail::OperationOf<Request> {
 public:
  explicit AwaitedRequest(const std::shared_ptr<detail::ReplyEnd>& end)
      : OperationOf(end->node().host().engine), end_(end) {
    cancel_when_dropped();
  }

 private:
  Retry attempt(bool arm) override {
    outcome() = end_->take(*result_, arm);
    if (result_.status() != Status::would_block) return std::nullopt;
    end_->node().end_burst();
    return at_a_ring;
  }

  const std::shared_ptr<detail::ReplyEnd> end_;
};

}  // namespace

Requester::Requester(Node& node, std::string_view address, const RequesterOptions& options) {
  if (options.per_server == 0) throw Error("a requester's `per_server` must be at least 1");
  end_ = std::make_shared<detail::RequestEnd>(detail::ChannelAccess::core(node), address,
                                              options.per_server);
  end_->open(Side::client, options.window);
}

Requester& Requester::operator=(Requester&& other) noexcept {
  Requester old(std::move(other));
  end_.swap(old.end_);
  return *this;
}

Requester::~Requester() { hang_up_for_good(end_); }

Result<Message> Requester::request(Message message, Deadline deadline, Retry retry) {
  if (!is_usable(end_)) return Result<>(Status::closed);
  return end_->request(message, deadline, retry);
}

Result<> Requester::wait_for_servers(std::size_t count, Deadline deadline) {
  return is_usable(end_) ? end_->wait_for_servers(count, deadline) : Status::closed;
}

void Requester::close() noexcept {
  if (is_usable(end_)) end_->hang_up();
}

RequesterStats Requester::stats() const {
  return is_usable(end_) ? end_->stats() : RequesterStats{};
}

Future<Message> async_request(Requester& requester, Message message, Deadline deadline,
                              Retry retry) {
  if (!is_usable(requester.end_)) return detail::finished_future<Message>(Status::closed);
  return requester.end_->begin(message, deadline, retry);
}

Request& Request::operator=(Request&& other) noexcept {
  Request old(std::move(other));
  std::swap(message, old.message);
  end_.swap(old.end_);
  client_.swap(old.client_);
  std::swap(number_, old.number_);
  return *this;
}

Request::~Request() {
  refuse("it was dropped without a reply");
  if (!end_) return;
  detail::abandon(client_);  // They are the parent process's.
  detail::abandon(end_);
}

Result<> Request::reply(Message reply) {
  if (!end_) throw Error("this request is empty: it was moved from, or has been answered");
  if (end_->inherited()) return Status::closed;
  Result<> sendable = detail::check_enclosure(reply, "reply");
  const auto end = std::move(end_);
  const auto client = std::move(client_);
  if (sendable) return end->answer(*client, {Docket::Kind::reply, number_}, std::move(reply));
  static_cast<void>(
      end->answer(*client, {Docket::Kind::too_large, number_},
                  detail::reason_as_parts(end->node(), detail::bare_reason(sendable))));
  return sendable;
}

void Request::refuse(std::string_view reason) noexcept {
  if (!is_usable(end_)) return;
  const auto end = std::move(end_);
  const auto client = std::move(client_);
  static_cast<void>(end->answer(*client, {Docket::Kind::refusal, number_},
                                detail::reason_as_parts(end->node(), reason)));
}

Replier::Replier(Node& node, std::string_view address, std::size_t window)
    : end_(std::make_shared<detail::ReplyEnd>(detail::ChannelAccess::core(node), address)) {
  end_->open(Side::server, window);
}

Replier& Replier::operator=(Replier&& other) noexcept {
  Replier old(std::move(other));
  end_.swap(old.end_);
  return *this;
}

Replier::~Replier() { hang_up_for_good(end_); }

Result<Request> Replier::receive(Deadline deadline) {
  Result<Request> result;
  static_cast<Result<>&>(result) =
      is_usable(end_) ? end_->receive(*result, deadline) : Status::closed;
  return result;
}

Result<> Replier::close(Deadline deadline) {
  return is_usable(end_) ? end_->finish(deadline) : Status::closed;
}

int Replier::descriptor() {
  if (!end_) throw Error("this channel has been moved from");
  return end_->descriptor();
}

ReplierStats Replier::stats() const { return is_usable(end_) ? end_->stats() : ReplierStats{}; }

Future<Request> async_receive(Replier& replier, Deadline deadline) {
  const auto& end = replier.end_;
  if (!is_usable(end)) return detail::finished_future<Request>(Status::closed);
  const auto make_queue = [&] {
    return std::make_shared<detail::OperationQueue>(end->node().host().engine,
                                                    std::vector{&end->bell()}, pending_limit);
  };
  const auto operation = std::make_shared<AwaitedRequest>(end);
  end->operations.get(make_queue).begin(operation, deadline);
  return detail::FutureAccess::wrap<Request>(operation);
}

}  // namespace tailrace
