#pragma once

// The receiving end of a channel, or of several that feed one port. Thread-safe. Links come and go
// on the engine's thread; a link whose sender has gone stays until it has been emptied.

#include <list>
#include <map>

#include "channel/end.hpp"
#include "channel/unpacking.hpp"
#include "cluster/counters.hpp"
#include "message/access.hpp"
#include "message/packing.hpp"

namespace tailrace::detail {

/// One sender as a frame builder sees it, over all its links and restarts.
struct FeedState {
  std::uint64_t id = 0;
  bool absent = false;  ///< It has no link, and one is on its way.
  bool queued = false;
  std::uint64_t last_frame = 0;  ///< Of the latest message taken; 0 before the first.
  Stall stall;
};

class ReceiveEnd final : public End, public std::enable_shared_from_this<ReceiveEnd> {
 public:
  /// The stream ends only after `senders` have ended theirs.
  static std::shared_ptr<ReceiveEnd> create(std::shared_ptr<NodeCore> node, std::uint32_t senders);
  ReceiveEnd(std::shared_ptr<NodeCore> node, std::uint32_t senders)
      : End(std::move(node)), senders_to_end_(senders) {}

  /// `expected` names the senders, where a supervisor knows them. The stream then ends when each
  /// has ended its own or gone, and a hang-up is left for the supervisor to report.
  void listen(EndInfo info, const std::vector<std::string>& expected = {});

  /// Before listen(). By default packed parts are decompressed, up to the pool's limit.
  void set_unpacking(bool wanted, std::size_t limit);
  /// Whether a message waits for room in the pool.
  bool lacks_room() const;

  /// `result` starts empty and successful.
  [[gnu::always_inline]] void receive(Result<Message>& result, Deadline deadline) {
    if (inherited() || !take_express(*result)) receive_in_general(result, deadline);
  }
  /// One look, with no waiting. On success `feed` says who sent the message.
  Result<> take(Message& message, bool arm, std::uint64_t& feed);
  /// An asynchronous receive took a message, and nobody came for it.
  void note_abandoned() {
    const std::lock_guard lock(lock_);
    ++stats_.dropped;
  }

  void hang_up() noexcept override;
  /// A further sender at that address.
  void expect(const std::string& address, const std::string& name);
  void peer_gone(const std::string& name, Fate fate) override;
  void peer_away(const std::string& name) override;
  void expect_no_restarts() override;

  // For a frame builder.

  /// Asks the senders that have no link for one. See receive_end_summons.cpp.
  void summon_senders();
  /// While they are wanted, none stays without a link.
  void want_senders(bool wanted) {
    senders_wanted_ = wanted;
    if (wanted && has_dormant_) summon_senders();
  }
  /// The senders that may still send.
  void describe_feeds(std::vector<FeedState>& feeds);
  std::string name_of(std::uint64_t feed) const;
  /// Takes nothing from these feeds, given in rising order, until the next call.
  void mute(const std::vector<std::uint64_t>& feeds);
  /// A new run begins: no feed is muted, and none has got anywhere.
  void forget_frames();
  /// Mostly takes from the sender that is furthest behind, in place of plain turns.
  void favour_laggards();
  /// From now on take() only checks packed parts. Decoded while their frames were open, those of a
  /// sender that is ahead could fill the pool, and keep out what the lowest frame lacks.
  void unpack_whole_frames();
  /// After would_block with `arm`, the bell rings once there is room.
  Result<> make_room_for(const Message& frame, bool arm);
  /// After make_room_for() that frame. A failure leaves it empty.
  Result<> unpack_frame(Message& frame);
  /// Both at once, for a caller that can wait for room. It works after hang_up() too.
  Result<> wait_and_unpack(Message& message);
  Spinner& spinner() noexcept { return spinner_; }
  Sleepers& sleepers() noexcept { return sleepers_; }

  ReceiverStats stats() const;
  /// What take() gives is counted there too. Call it first, and take from one thread only.
  void count_into(Counters& device) noexcept { device_ = &device; }

 private:
  struct Feed {
    std::uint64_t id = 0;
    std::string address;
    std::string name;
    bool expected = false;
    bool gone = false;
    bool ended = false;
    bool muted = false;
    std::size_t links = 0;
    std::uint64_t last_frame = 0;
    bool summoned = false;
    Clock::time_point excused_until{};
    ChannelCounters* counters = nullptr;
  };
  struct Parcel {
    Message message;
    Unpacking unpacking;
  };
  struct Inlet {
    std::unique_ptr<InLink> link;
    std::shared_ptr<Task> task;
    std::list<Feed>::iterator feed;
    std::uint64_t number = 0;
    bool hung_up = false;
    bool finished = false;             ///< Its stream has ended, and all of it has been taken.
    std::unique_ptr<Parcel> parcel{};  ///< Comes before whatever is on the link.

    bool has_message() const noexcept { return parcel || link->has_message(); }
  };

  [[gnu::always_inline]] bool take_express(Message& message) {
    lock_.lock();  // GCC would not inline the guard's own.
    const std::lock_guard lock(lock_, std::adopt_lock);
    if (!express_) return false;
    const Take outcome = only_link_->take(message);
    if (outcome != Take::message) {
      express_ = outcome == Take::nothing;
      return false;
    }
    const Part& only = MessageAccess::only(message);
    if (message.size() != 1 || only.header.encoding != Encoding::none) [[unlikely]] {
      return keep_express(message);
    }
    ++stats_.messages;
    stats_.bytes += only.payload.size();
    return true;
  }
  bool keep_express(Message& message);
  void receive_in_general(Result<Message>& result, Deadline deadline);
  bool look_thoroughly(Result<Message>& result);
  bool spin(Result<Message>& result, Deadline deadline);
  bool ready_locked(bool arm) override;
  Result<> take_locked(Message& message, std::unique_ptr<Parcel>& parcel, std::uint64_t& feed);
  Result<> take_failed(std::size_t index, Take outcome);
  void turn_to_laggard() noexcept;
  void settle();
  void drop(std::size_t index);
  bool stream_ended() const noexcept;
  bool may_send(const Feed& feed) const noexcept;

  void park(Inlet& inlet, Message& message);
  bool can_give(Inlet& inlet, bool arm);
  Result<> reserve(Unpacking& unpacking, bool arm);
  void look_for_room();
  Result<> open(Parcel& parcel, Message& message);

  std::shared_ptr<void> hold_open();
  void adopt(std::unique_ptr<InLink> link, const std::string& address);
  void service(std::uint64_t number);
  std::list<Feed>::iterator find_expected(const std::string& address, const std::string& name);

  void summon_all();
  void summon(Feed& feed);
  void summon_again();
  void note_unlinked(Feed& feed, bool said_goodbye);

  InLink* only_link_ = nullptr;
  Hint streaming_;  ///< The last wait was a very short one.
  std::vector<Inlet> inlets_;
  std::size_t turn_ = 0;
  bool favour_laggards_ = false;
  ReceiverStats stats_;
  Counters* device_ = nullptr;
  std::uint64_t notices_taken_ = 0;

  std::list<Feed> feeds_;
  std::map<std::string, ChannelCounters*> counters_;  ///< By address.
  std::uint64_t next_number_ = 0;
  std::uint32_t senders_to_end_;
  std::uint32_t holds_ = 0;  ///< See EndInfo::hold_open.
  bool no_restarts_ = false;
  std::function<void(const std::string&)> call_;  ///< Set if links are made only when needed.
  std::unique_ptr<Task> summoning_;               ///< Set if it also follows stalls.
  Hint senders_wanted_;
  Hint has_dormant_;  ///< Some sender may have neither a link nor a summons.

  bool unpacks_ = true;
  bool unpacks_frames_ = false;
  std::size_t decoded_limit_ = 0;
  std::unique_ptr<Unpacking> frame_;
  std::unique_ptr<Task> room_task_;
  std::optional<RoomWatch> room_watch_;
};

}  // namespace tailrace::detail
