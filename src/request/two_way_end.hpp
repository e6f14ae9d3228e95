#pragma once

// What a client and a server have in common: a link each way with each peer. The two are made
// apart, and are matched by the peer's name, which has a random suffix for that.
//
// Thread-safe, under End's lock, which is held in every virtual call. Links come and go on the
// engine's thread. The engine listens to the bell only while something waits that no thread does.

#include <list>

#include "channel/end.hpp"

namespace tailrace::detail {

struct Correspondent {
  template <class Link>
  struct Way {
    std::shared_ptr<Task> task;
    std::unique_ptr<Link> link;
    std::uint64_t number = 0;  ///< Stays when the link goes, and is 0 before the first.

    void drop() noexcept {
      link.reset();
      task.reset();
    }
  };

  std::string key;
  Way<OutLink> out;
  Way<InLink> in;
  bool hung_up = false;  ///< The link in, which may still hold messages.

  // A client's view of a server.
  std::size_t unanswered = 0;
  std::size_t awaited = 0;  ///< Those of them that have not ended.
  // A server's view of a client: answers that have found no credit.
  std::deque<Message> backlog;

  bool connected() const noexcept { return out.link && in.link && !hung_up; }
  /// Its node's, quoted.
  std::string name() const;
};

class TwoWayEnd : public End, public std::enable_shared_from_this<TwoWayEnd> {
 public:
  enum class Side : std::uint8_t { client, server };
  using Peer = std::shared_ptr<Correspondent>;

  void open(Side side, std::size_t window);
  void hang_up() noexcept final;
  void expect_no_restarts() final {}

 protected:
  TwoWayEnd(std::shared_ptr<NodeCore> node, std::string_view address)
      : End(std::move(node)), address_(address) {}

  /// Does all that can be done, and arms for the rest. Returns whether the engine is still needed.
  virtual bool tend_locked() = 0;
  /// The link out has gone, and the peer never saw these.
  virtual void take_back(Correspondent& peer, std::vector<Message> untaken) = 0;
  /// Whatever else was sent to the peer will not be answered.
  virtual void sever(Correspondent& peer) = 0;
  virtual void on_close() = 0;

  // All of these are called locked.

  /// Has the engine see to whatever tend_locked() leaves.
  void hand_over();
  void tend_at(Clock::time_point time) const { tending_->schedule(time - Clock::now()); }
  /// Copies what the receiver cannot reach. Never `needs_copy`.
  Offer offer(Correspondent& peer, Message& message, const Demand& demand);
  /// Hangs up on a peer that broke the protocol. It leaves `peers_` at the next sweep().
  void break_off(Correspondent& peer, std::string why);
  /// Drops the links in that have nothing more to give, and the peers that have no link.
  void sweep();
  std::size_t connected() const noexcept;

  const std::string address_;
  std::vector<Peer> peers_;
  std::size_t turn_ = 0;

 private:
  std::shared_ptr<Task> task_for(std::uint64_t number);
  Correspondent& peer_named(const std::string& key);
  void adopt(std::unique_ptr<OutLink> link);
  void adopt(std::unique_ptr<InLink> link);
  void service(std::uint64_t number);
  void service_call(std::uint64_t number);
  void tend();

  std::list<Correspondent::Way<OutLink>> calls_;  ///< Not yet accepted, and so nameless.
  std::uint64_t last_number_ = 0;
  std::unique_ptr<Task> tending_;
  bool listening_ = false;
};

}  // namespace tailrace::detail
