#pragma once

// One rank's links to the others of its job, which all its groups and ports share. Ranks here are
// the job's. A pair's two links open at its first use, and a rank that is waited for counts as
// used.
//
// One lock guards the mesh, its links and all its contexts. Unless it says otherwise, every call
// here needs it, and every call from here holds it. It comes after a switchboard's locks, and is
// never held while a thread sleeps.
//
// A thread that waits drives the links itself. The engine drives them only while something is
// pending that no call waits for. Even then it has no peer ring for it while threads keep waiting,
// which would cost a system call a message: it looks in on a timer, until they have stopped.
//
// A rank has ended once its link to this one has hung up and is drained; or, if there is none, on
// any sign. A sender puts nothing until its link has been accepted, and both that and the verdict
// fall to the engine, so no message is passed over.

#include <deque>
#include <unordered_map>
#include <unordered_set>

#include "channel/node_core.hpp"
#include "group/directory.hpp"
#include "group/frames.hpp"
#include "group/mesh_users.hpp"
#include "link/switchboard.hpp"

namespace tailrace::detail {

class Mesh final : public Cancellable, public std::enable_shared_from_this<Mesh> {
 public:
  /// The longest that leaving waits for what is queued.
  static constexpr auto linger_limit = std::chrono::seconds(10);

  Mesh(std::shared_ptr<NodeCore> node, const Enlistment& enlistment);

  // These need no lock.

  /// With no directory, the rank is alone.
  void open(const Enlistment& enlistment, std::shared_ptr<Directory> directory);
  /// Hangs up on every rank, and shuts every context.
  void close() noexcept;
  const std::shared_ptr<NodeCore>& node() const noexcept { return node_; }
  int rank() const noexcept { return rank_; }
  int size() const noexcept { return static_cast<int>(peers_.size()); }
  std::uint64_t host_of(int rank) const noexcept { return hosts_[rank]; }

  /// A little memory that any rank of this host can reach, and that is no part of the node's pool.
  /// Empty if there is none.
  Buffer allocate_apart(std::size_t size) noexcept;

  /// Gives it what has come for it already. Returns false if the id is in use.
  bool attach(std::uint64_t id, MeshContext& context);
  /// What comes for it from now on is kept for the next to attach, unless this is `for_good`.
  void detach(std::uint64_t id, bool for_good);

  bool closed() const noexcept { return closed_; }
  /// As in "was killed by SIGKILL"; empty unless the rank has ended.
  const std::string& fate(int rank) const noexcept { return peers_[rank].fate; }
  bool died(int rank) const noexcept { return peers_[rank].died; }
  bool left_in_order(int rank) const noexcept { return peers_[rank].left_in_order; }
  /// Makes sure that its end will be noticed.
  void watch(int rank) {
    if (!peers_[rank].wanted) dial(rank);
  }
  bool hears_of_every_end() const noexcept { return hears_of_every_end_; }

  /// For a message of one part. Returns whether it went.
  bool post_at_once(int to, Message& message) {
    OutLink* const link = peers_[to].express;
    return link != nullptr && link->try_put(message);
  }
  /// Returns true if the message has gone, or its receiver has. If not, it has been queued.
  bool post(int to, Message& message, Consignor* consignor = nullptr) {
    return (message.size() == 1 && post_at_once(to, message)) || queue(to, message, consignor);
  }
  /// Takes back the consignor's one queued message.
  Message recall(int to, const Consignor& consignor);
  /// Its queued messages still go, but it will not be told.
  void disown(const Consignor& consignor) noexcept;
  /// Whether the link to it is open, with nothing queued.
  bool is_clear(int to) const noexcept { return peers_[to].express != nullptr; }
  /// Whether a thread may spin with the lock held. Relaxed: the count only steers a guess.
  bool may_spin() const noexcept {
    return spins_ && contenders_.load(std::memory_order_relaxed) == 0 && chores_.empty();
  }
  /// Returns whether its link had anything, which has then been delivered.
  bool take_any_from(int from) {
    if (!peers_[from].in || !peers_[from].in->has_message()) return false;
    take_from(from, true);
    return true;
  }
  /// Spins for a microsecond or so, with the lock held. Returns whether a message has come.
  bool glance() noexcept;
  bool all_gone() const noexcept { return backlogged_.empty(); }

  void schedule(Chore& chore);
  /// For one that lacks memory: it runs again at the next look, and within a millisecond or so.
  void retry(Chore& chore);
  void unschedule(Chore& chore) noexcept {
    if (chore.queued_) remove(chore);
  }

  /// Something has changed that a thread may be waiting for.
  void stir() noexcept { ++epoch_; }
  std::uint64_t epoch() const noexcept { return epoch_; }
  /// Drives the links until the epoch changes. Returns false at the deadline. It takes no further
  /// message once `enough` is true.
  bool advance(MeshLock& lock, Deadline deadline, const bool& enough);
  bool advance(MeshLock& lock, Deadline deadline) { return advance(lock, deadline, closed_); }
  template <class Done>
  bool wait(MeshLock& lock, Deadline deadline, Done done) {
    while (!done()) {
      if (!advance(lock, deadline)) return done();
    }
    return true;
  }

  /// Counts what must make progress even though no thread waits.
  void begin_errand() noexcept;
  void end_errand(bool hurried) noexcept;
  /// The engine takes over at once; if `for_an_errand`, it stays until that ends as hurried.
  void hurry(bool for_an_errand);
  /// Lets go of it once the lock has been let go.
  void dispose(std::shared_ptr<const void> thing) { litter_.push_back(std::move(thing)); }

 private:
  friend class MeshLock;

  static constexpr Clock::duration look_in_every = std::chrono::microseconds(500);
  static constexpr Clock::duration retry_every = std::chrono::milliseconds(1);

  enum class Driver : std::uint8_t { off, ticking, listening };  ///< What the engine is doing.
  struct Outgoing {
    Message message;
    Consignor* consignor;
  };
  struct Peer {
    OutLink* express = nullptr;  ///< Set while the link is open and nothing is queued for it.
    std::unique_ptr<InLink> in;
    std::unique_ptr<OutLink> out;
    bool wanted = false;
    bool hung_up = false;  ///< Its link to this rank.
    bool died = false;
    bool left_in_order = false;  ///< For certain.
    std::string fate;
    std::deque<Outgoing> backlog;
    std::shared_ptr<Task> in_task, out_task;
    Door door;
    bool asked = false, called = false;
  };
  struct Rumour {
    int rank;
    bool died;
    std::string how;
    Clock::time_point heard = Clock::now();
  };

  // In mesh.cpp.
  void wait_for_lock() noexcept;
  bool queue(int to, Message& message, Consignor* consignor);
  void flush(int to);
  void deliver(int from, Message& message);
  void take_from(int from, const bool& enough);
  void poll(MeshLock& lock, const bool& enough);
  void arm();
  void remove(Chore& chore) noexcept;
  void unlock_in_general() noexcept;

  // In mesh_engine.cpp.
  bool has_work() const noexcept;
  void drive();
  void set_driver(Driver driver);
  void hand_over() noexcept;

  // In mesh_links.cpp.
  std::shared_ptr<Cancellable> withdraw(Status why) noexcept override;
  EndInfo end_info(int from, int to);
  void dial(int rank);
  void tend();
  void adopt(int rank, std::unique_ptr<InLink> in, std::unique_ptr<OutLink> out);
  void service(int rank);
  void drain(int rank);
  void drop_backlog(int rank, Status why);
  void hear(Rumour rumour);
  void judge(const Rumour& rumour);
  void end_rank(int rank, bool died, std::string how);

  const std::shared_ptr<NodeCore> node_;
  const int rank_;
  const std::vector<std::uint64_t> hosts_;
  const bool has_far_peers_;
  const bool overdraws_;
  const bool in_process_;
  const bool spins_ = node_->spin().count() > 0;
  const std::shared_ptr<const os::Bell> bell_ = std::make_shared<const os::Bell>();
  Spinner spinner_;
  Sleepers sleepers_;
  // Fixed once open() has returned.
  std::shared_ptr<Directory> directory_;
  std::shared_ptr<Switchboard> switchboard_;
  std::unique_ptr<Task> driving_, tending_;
  bool hears_of_every_end_ = true;

  os::SpinLock lock_;
  std::atomic<unsigned> contenders_{0};  ///< Threads that wait for it.
  bool closed_ = false;
  bool attended_ = false;  ///< A thread has waited since the engine last looked.
  bool fresh_work_ = false;
  bool errands_lately_ = false;
  bool starved_ = false;  ///< Something waits for memory or descriptors, for which nobody rings.
  Driver driver_ = Driver::off;
  unsigned waiting_ = 0, sleeping_ = 0;
  unsigned quick_misses_ = 0;
  std::uint64_t epoch_ = 0, epoch_rung_ = 0;
  std::uint64_t epoch_at_tick_ = 0;
  unsigned doublings_ = 0;  ///< Of the time until the engine's next look.
  std::size_t errands_ = 0, hurried_ = 0;
  std::size_t turn_ = 0;
  std::uint64_t recent_id_ = 0;
  MeshContext* recent_ = nullptr;

  std::vector<Peer> peers_;
  std::vector<int> linked_;  ///< Those with a link to this rank.
  std::vector<int> backlogged_;
  std::vector<Chore*> chores_;  ///< Few, and a deque would keep allocating.
  std::vector<Chore*> retries_;
  std::vector<std::shared_ptr<const void>> litter_;
  std::unordered_map<std::uint64_t, MeshContext*> contexts_;
  std::unordered_map<std::uint64_t, std::deque<std::pair<int, Message>>> unclaimed_;
  std::unordered_set<std::uint64_t> retired_;
  std::shared_ptr<Pool> apart_;
  std::vector<int> to_call_;
  std::vector<Rumour> rumours_;
  std::vector<std::shared_ptr<Rendezvous>> ends_;
};

inline void MeshLock::lock() noexcept {
  if (!mesh_.lock_.try_lock()) mesh_.wait_for_lock();
}

inline void MeshLock::unlock() noexcept {
  if (mesh_.sleeping_ != 0 || !mesh_.litter_.empty()) return mesh_.unlock_in_general();
  mesh_.lock_.unlock();
}

inline MeshLock::~MeshLock() {
  if (mesh_.fresh_work_) mesh_.hand_over();
  unlock();
}

}  // namespace tailrace::detail
