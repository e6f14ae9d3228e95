#pragma once

// A client. Thread-safe. A request is begun, sent, ended and completed only under the lock, so it
// completes once. Threads that wait for a reply take in everybody's; when none does, the engine.

#include <map>
#include <tailrace/request.hpp>
#include <unordered_map>

#include "request/two_way_end.hpp"

namespace tailrace::detail {

class PendingRequest;

class RequestEnd final : public TwoWayEnd {
 public:
  RequestEnd(std::shared_ptr<NodeCore> node, std::string_view address, std::size_t per_server)
      : TwoWayEnd(std::move(node), address), per_server_(per_server) {}

  Result<Message> request(Message& message, Deadline deadline, Retry retry);
  Future<Message> begin(Message& message, Deadline deadline, Retry retry);
  Result<> wait_for_servers(std::size_t count, Deadline deadline);
  RequesterStats stats() const;

 private:
  friend class PendingRequest;
  using Pending = std::shared_ptr<PendingRequest>;
  using Line = std::list<PendingRequest*>;
  using Timers = std::multimap<Clock::time_point, PendingRequest*>;

  Pending make_pending(Message& message, Deadline deadline, Retry retry);
  void admit(const Pending& request);
  void attend(PendingRequest& request, Deadline deadline);
  void withdraw(PendingRequest& request, Status why);

  bool ready_locked(bool /*arm*/) override { return true; }
  bool tend_locked() override;
  void take_back(Correspondent& server, std::vector<Message> untaken) override;
  void sever(Correspondent& server) override;
  void on_close() override;

  void progress(bool arm);
  void take_replies(Correspondent& server, bool arm);
  void hear(Correspondent& server, Message& message);
  void send_waiting(bool arm);
  Offer send(PendingRequest& request, bool to_fresh_only);
  bool has_fresh_server(const PendingRequest& request) const;
  void try_again(PendingRequest& request, bool allowed, Result<> failure);
  void put_first_in_line(PendingRequest& request);
  void run_timers();
  void set_timer(PendingRequest& request);
  void expire(PendingRequest& request);
  void finish(PendingRequest& request, Result<Message> result);

  const std::size_t per_server_;
  std::unordered_map<std::uint64_t, Pending> pending_;
  Line waiting_;  ///< Those that no server has.
  Timers timers_;
  std::uint64_t last_request_ = 0;
  std::size_t attending_ = 0;  ///< Threads in attend().
  RequesterStats stats_;
};

class PendingRequest final : public PromiseOf<Message> {
 public:
  using PromiseOf::PromiseOf;

 private:
  friend class RequestEnd;

  std::shared_ptr<Cancellable> withdraw(Status why) noexcept override;
  bool block_until(Deadline deadline) noexcept override;
  /// Returns whether the server had it.
  bool release(Correspondent& server) noexcept;

  std::weak_ptr<RequestEnd> end_;
  std::uint64_t number_ = 0;
  Message message_;  ///< With its docket. Kept after it is sent only for a retry.
  Retry retry_;
  std::uint64_t attempts_ = 0;
  bool seen_ = false;    ///< A server that is no longer among the holders may have served it.
  bool asleep_ = false;  ///< A thread sleeps on the end's bell for it.
  std::vector<TwoWayEnd::Peer> holders_;
  std::vector<TwoWayEnd::Peer> refusers_;

  Clock::time_point deadline_ = Clock::time_point::max();  ///< Unless its caller sees to that.
  Clock::time_point retry_at_ = Clock::time_point::max();
  std::optional<RequestEnd::Line::iterator> place_;
  std::optional<RequestEnd::Timers::iterator> timer_;
};

}  // namespace tailrace::detail
