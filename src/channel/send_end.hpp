#pragma once

// The sending end of a channel: its links, and waiting for them. Thread-safe. Links come and go on
// the engine's thread, which also sends on what a dead receiver left and takes acknowledgements.

#include <map>
#include <span>

#include "channel/end.hpp"
#include "channel/polled_stall.hpp"
#include "channel/router.hpp"
#include "message/access.hpp"

namespace tailrace::detail {

struct SenderCounts : SenderStats {
  std::uint64_t copies = 0;  ///< Messages, once for each receiver that was to have them.
};

class SendEnd final : public End, public std::enable_shared_from_this<SendEnd> {
 public:
  /// `expected` are the receivers, where a supervisor knows them.
  static std::shared_ptr<SendEnd> open(std::shared_ptr<NodeCore> node, EndInfo info,
                                       const std::vector<ReceiverTerms>& expected = {});
  SendEnd(std::shared_ptr<NodeCore> node, const EndInfo& info,
          const std::vector<ReceiverTerms>& expected);

  /// The short way, for a message of one part to the only receiver. Returns whether it went.
  [[gnu::always_inline]] bool send_express(Message& message) {
    return send_express(message, [this](std::size_t bytes) {
      ++stats_.messages;
      stats_.bytes += bytes;
    });
  }
  /// The same, but `count(bytes)` stands in for counts() and stats(), which leave the message out.
  template <class Count>
  [[gnu::always_inline]] bool send_express(Message& message, Count count) {
    sent_since_waiting = true;
    if (message.size() != 1 || (fork_generation != 0 && !is_own(message)) || !lock_.try_lock())
      return false;
    const std::lock_guard lock(lock_, std::adopt_lock);
    const Part& part = MessageAccess::only(message);
    const std::size_t bytes = part.payload.size();
    last_frame_ = part.header.frame;
    if (!express_ || !only_link_->try_put(message)) return false;
    count(bytes);
    return true;
  }
  Result<> send(Message& message, Deadline deadline);
  bool wants(const Header& header);
  Pattern pattern() const noexcept { return router_.pattern(); }
  /// The caller of a send() that ran out of time is now waiting in its own way.
  void note_turned_away() { polled_stall_.begin(); }
  /// An asynchronous send failed, and nobody took the message back.
  void note_abandoned() {
    const std::lock_guard lock(lock_);
    ++stats_.undelivered;
  }
  Result<> wait_for_receivers(std::size_t count, Deadline deadline);
  /// Refuses further messages, and has the engine end the stream as soon as it safely can.
  void begin_ending();
  /// After that: waits until all has been delivered. finish() then closes the end too.
  Result<> wait_for_delivery(Deadline deadline);
  Result<> finish(Deadline deadline);
  void close() noexcept override;
  void hang_up() noexcept override;

  // What only a supervisor knows. In send_end_orders.cpp.

  void peer_gone(const std::string& name, Fate fate) override;
  void peer_away(const std::string& name) override;
  void expect_no_restarts() override;
  /// A further receiver. Of a by-frame channel, it has the next index and no slots yet.
  void expect(const ReceiverTerms& receiver);
  void retire_receiver(const std::string& name);
  /// Links that receiver, if it is one of this end's.
  void answer_summons(const std::string& name);
  void call_everyone();
  /// As FrameMap::hold(). `reached()` is called under the lock, and is above every frame sent.
  void hold_frames(const std::function<std::uint64_t()>& reached);
  void share_frames(const std::vector<FrameTable>& tables, std::size_t keep);
  std::uint32_t receiver_of(std::uint64_t frame);
  /// As Router::find_full().
  void find_full(std::vector<ChannelCounters*>& full);
  /// The messages that wait for the receivers of one channel.
  std::uint64_t queued_on(const ChannelCounters& channel);
  /// A new run begins, whose ids may start afresh. These two are called on different threads.
  void keep_newest_table();
  void forget_last_frame();
  /// Whether all that was sent has been taken, and if asked also acknowledged. It ends no stream.
  bool has_delivered(bool acknowledged);

  /// Tells the receivers of a stall of the node's. Its frame is lowered to the last one sent here,
  /// unless the node has `caught_up` with it.
  void note_stall(Stall stall, bool wake, bool caught_up);

  // For a device. In send_end_overload.cpp.

  Load load();
  /// After would_block: takes the message all the same, and sends it when there is room. Returns
  /// false, and leaves it, if too many wait already or its frame has no receiver just now.
  bool defer(Message& message);
  /// Sends notices to every receiver that drops nothing, now or when there is room, and before any
  /// later message. Returns the most that wait for one.
  std::size_t post(std::span<const Notice> notices);
  /// Until none waits.
  void wait_for_notices();
  /// A run is over, so its notices are not to be told again.
  void forget_notices();

  /// Without `queued`, which costs a look at every link.
  SenderCounts counts() const;
  SenderStats stats();

 private:
  struct Served {
    Outlet outlet;
    std::shared_ptr<Task> task;
  };

  bool ready_locked(bool arm) override;
  bool is_own(const Message& message) const;
  bool must_complain() const;
  void check(const Message& message) const;
  Result<> send_as_it_is(Message& message, Deadline deadline);
  Result<> send_packed(Message& message, Deadline deadline);
  bool expects_no_room(const Message& message, const void* payload);
  Offer try_route(Message& message, const Demand& demand);
  Result<> send_slowly(Message& message, const Demand& demand, Offer offer, Deadline deadline);
  Result<> reason_to_stop();
  template <class Done>
  Result<> wait_until(Deadline deadline, Done done);

  void fall_behind();
  void catch_up();
  Stall told_stall() const noexcept;
  void tell_stall(bool wake);

  void adopt(std::unique_ptr<OutLink> link);
  void service(std::uint64_t number);
  void service_locked(std::uint64_t number);
  void tend();
  bool tend_locked();
  template <class Change>
  void change(Change apply);
  void look();
  void close_idle_links(Clock::time_point now);

  OutLink* only_link_ = nullptr;
  std::uint64_t last_frame_ = 0;
  SenderStats stats_;

  const std::string address_;
  const bool at_least_once_;
  const Compression compression_;
  const Clock::duration idle_timeout_;
  const bool stalls_are_followed_;  ///< By a builder somewhere downstream.
  Router router_;
  std::map<std::uint64_t, Served> served_;
  std::uint64_t next_number_ = 0;
  bool ending_ = false;

  Stall stall_;
  bool behind_ = false;  ///< Notices or deferred messages may wait in a backlog.
  std::uint32_t times_behind_ = 0;
  bool turned_away_ = false;  ///< The last message was, and the router knows what it needs.
  const void* turned_away_payload_ = nullptr;  ///< If it had been compressed. Only ever compared.
  double packing_ratio_ = 0;
  /// The last compressed message, if its copy found no room in the shared pool.
  struct {
    const void* payload = nullptr;
    std::size_t bytes = 0;
    std::size_t room = 0;
  } uncopied_;
  PolledStall polled_stall_{*this};

  std::unique_ptr<Task> tending_;
  std::unique_ptr<Task> looking_;
  bool tending_on_bell_ = false;
};

}  // namespace tailrace::detail
