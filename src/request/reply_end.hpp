#pragma once

// A server. Thread-safe. An answer never waits for credit: it joins its client's backlog, which the
// engine sends on. Nothing more is taken from that client meanwhile, so the backlog is no longer
// than the number of requests that the application held at once.

#include <tailrace/request.hpp>

#include "request/docket.hpp"
#include "request/two_way_end.hpp"

namespace tailrace::detail {

class ReplyEnd final : public TwoWayEnd {
 public:
  ReplyEnd(std::shared_ptr<NodeCore> node, std::string_view address)
      : TwoWayEnd(std::move(node), address) {}

  /// Each fills an empty request.
  Result<> receive(Request& request, Deadline deadline);
  Result<> take(Request& request, bool arm);

  Result<> answer(Correspondent& client, Docket docket, Message message);
  Result<> finish(Deadline deadline);
  ReplierStats stats() const;

 private:
  bool ready_locked(bool arm) override;
  bool tend_locked() override;
  void take_back(Correspondent& client, std::vector<Message> untaken) override;
  void sever(Correspondent& client) override;
  void on_close() override;

  Result<> take_locked(Request& request);
  Offer put(Correspondent& client, Message& answer);
  bool flush(Correspondent& client);
  std::size_t left_to_answer();

  std::size_t held_ = 0;  ///< Taken, and not yet answered.
  bool ending_ = false;
  ReplierStats stats_;
};

}  // namespace tailrace::detail
