#pragma once

// A group's messages from point to point. The mesh's lock guards it all.
//
// A message goes whole while its receiver has credit for the bytes. Otherwise, or if it is large
// and in the user's memory, or synchronous, it is only announced, and its bytes follow the match.
// Credit for the number of messages covers both, and a send that lacks it waits here.

#include <list>
#include <map>

#include "group/request.hpp"

namespace tailrace::detail {

class Mailbox;

class Sending : public GroupRequest, public Consignor, public Chore {
 public:
  /// Only one of `given` and `own` has anything.
  Sending(Mailbox& mailbox, int to, int tag, std::span<const std::byte> given, Buffer own,
          SendMode mode) noexcept;

  void begin();
  void give_up(MeshLock& lock, Status why, bool forced) final;

  Buffer buffer;  ///< After a failure it is still here.

 private:
  friend class Mailbox;
  enum class Stage : std::uint8_t { queued, whole, announced, matched };

  void enlist();
  void start();
  void run(MeshLock& lock) final;
  void gone(int to, Message& message, Result<> result) final;
  void post(Message& message);
  void fail(Result<> why);
  void end(Result<> result);

  Mailbox& mailbox_;
  const int to_;
  const int tag_;
  const std::span<const std::byte> bytes_;
  const std::size_t size_;
  const bool pooled_;
  const SendMode mode_;
  Stage stage_ = Stage::queued;
  bool in_backlog_ = false;
  std::uint64_t number_ = 0;  ///< 0 until it has had to wait for something.
  std::size_t sent_ = 0;
};

class Receiving : public GroupRequest, public Chore {
 public:
  enum class Into : std::uint8_t { memory, buffer, nothing };

  Receiving(Mailbox& mailbox, int from, int tag, Into into, std::span<std::byte> memory) noexcept;

  void begin();
  void give_up(MeshLock& lock, Status why, bool forced) final;
  /// After the deadline: a message that has been asked for is waited for while it keeps coming.
  void await_rest(MeshLock& lock, Deadline deadline);
  /// For a call on the engine, which may be the one to bring an announced message's bytes.
  void take_only_whole() noexcept { only_whole_ = true; }

  template <class T>
  T result() {
    if constexpr (std::is_same_v<T, Delivery>) return {envelope_, std::move(buffer_)};
    if constexpr (std::is_same_v<T, Envelope>) return envelope_;
  }

 private:
  friend class Mailbox;

  bool wants(int from, int tag) const noexcept {
    return (from_ == from || from_ == any_rank) && (tag_ == tag || tag_ == any_tag);
  }
  /// Returns whether it has used the message up.
  bool meet(int from, Part& part, std::uint64_t arrival);
  void ask();
  /// Until this, the message can be put back.
  void claim();
  void run(MeshLock& /*lock*/) final { ask(); }
  void take_piece(Buffer& piece);
  void end_transfer(Result<> result);

  Mailbox& mailbox_;
  const int from_;
  const int tag_;
  const Into into_;
  const std::span<std::byte> memory_;
  std::uint64_t order_ = 0;
  Envelope envelope_;
  Buffer buffer_;
  std::uint64_t send_ = 0;  ///< The announced one that it has matched, or 0.
  std::uint64_t arrival_ = 0;
  bool only_whole_ = false;
  bool in_pieces_ = false;
  bool asked_ = false;
  std::size_t received_ = 0;
};

class Mailbox {
 public:
  explicit Mailbox(Team& team) : team_(team), lanes_(team.size()) {}

  /// Returns true if a message of up to inline_limit bytes went at once.
  bool send_small(int to, int tag, std::span<const std::byte> bytes) {
    Lane& lane = lanes_[to];
    if (!lane.queue.empty() || lane.messages_out >= message_credit || team_.absent(to) || closed_) {
      return false;
    }
    Slate* const slate = bytes.size() <= Slate::most_bytes ? team_.open_slate(to) : nullptr;
    if (slate == nullptr || !write_slate(*slate, to, tag, bytes)) {
      if (!send_inline(to, tag, bytes)) return false;
    }
    ++lane.messages_out;
    ++lane.sent;
    return true;
  }
  /// For a call that would wait. Returns true if the message came on a slate within a moment.
  bool receive_small(int from, int tag, std::span<std::byte> memory, Envelope& envelope) {
    Slate* const slate = team_.slates[from].get();
    Lane& lane = lanes_[from];
    const auto first_in_line = [&] {
      return posted_.empty() && lane.unexpected.empty() && !closed_ && !team_.absent(from);
    };
    if (slate == nullptr || !first_in_line()) return false;
    if (slate->misses < 2) slate->watch(true);
    if (!team_.spin_on(*slate, from, first_in_line)) return false;
    const Slate::Entry entry = slate->peek();
    envelope = {from, static_cast<int>(entry.index), entry.size};
    if (entry.is_roll || entry.mark != lane.received || entry.size > memory.size() ||
        (tag != envelope.tag && tag != any_tag)) {
      return false;
    }
    slate->pass();
    Slate::copy(memory.data(), entry.bytes.data(), entry.size);
    ++lane.received;
    owe(from, 0);
    return true;
  }
  /// Whether all that the rank sent before the message with that mark has arrived.
  bool is_next(int from, std::uint16_t mark) const noexcept {
    return lanes_[from].received == mark;
  }

  void arrive(int from, Part& part);
  /// A receive from any rank is told, once, if it `died`.
  void rank_absent(int rank, bool died);
  /// Ends all that is pending, and all that is begun from now on.
  void close();

  std::size_t sends() const noexcept { return sends_.size(); }
  std::size_t receives() const noexcept { return posted_.size(); }
  /// Says, once, if buffered sends have failed.
  Result<> take_failures();

 private:
  friend class Sending;
  friend class Receiving;

  static constexpr std::uint64_t message_credit = 4096;
  static constexpr std::uint64_t byte_credit = std::uint64_t{16} << 20U;

  struct Unexpected {
    Part part;
    std::uint64_t order = 0;
  };
  struct Lane {
    std::list<Sending*> queue;  ///< Waiting for credit.
    std::uint64_t messages_out = 0, bytes_out = 0;
    std::uint64_t messages_owed = 0, bytes_owed = 0;
    std::list<Unexpected> unexpected;
    std::uint16_t sent = 0, received = 0;  ///< Keep a slate's messages in order with the link's.
    bool slated = false;
    bool mourned = false;
  };

  bool write_slate(Slate& slate, int to, int tag, std::span<const std::byte> bytes) const {
    if (!slate.partner_watches()) return false;
    Slate::Entry entry{false,           static_cast<std::uint8_t>(bytes.size()), 0,
                       lanes_[to].sent, static_cast<std::uint32_t>(tag),         {}};
    Slate::copy(entry.bytes.data(), bytes.data(), bytes.size());
    if (!slate.write(entry)) return false;
    if (!slate.partner_watches()) team_.tell(to, GroupFrame::nudge, 0, 0);
    return true;
  }
  bool send_inline(int to, int tag, std::span<const std::byte> bytes);
  void stop_watching(int from) const;
  void place(Receiving& receive);
  bool match_unexpected(Receiving& receive);
  Result<> obstacle(const Receiving& receive);
  bool match_posted(int from, Part& part, std::uint64_t arrival);
  void offer(int from, Part& part);
  void put_back(Receiving& receive);
  void withdraw(int from, std::uint64_t send);
  Receiving* transfer(int from, std::uint64_t send) const noexcept;
  void owe(int to, std::size_t bytes);
  void pump(int to);
  void forget(int from, std::list<Unexpected>::iterator message);
  void review();
  static std::size_t charge(std::size_t size) noexcept { return size > inline_limit ? size : 0; }

  Team& team_;
  std::vector<Lane> lanes_;
  std::vector<Receiving*> posted_;  ///< In order.
  std::vector<Receiving*> transfers_;
  std::map<std::uint64_t, Sending*> sends_;  ///< By number.
  std::list<Unexpected> spare_;
  std::size_t unexpected_ = 0;
  std::deque<int> unreported_;
  std::uint64_t last_number_ = 0;
  std::size_t undelivered_ = 0;
  Result<> first_failure_;
  bool watches_all_ = false;
  bool closed_ = false;
};

}  // namespace tailrace::detail
