#pragma once

// A node's books: all that it has lent and borrowed over local links. Thread-safe. Locks are taken
// in the order channel, ledger, lender, and then a borrower's or a pool's.

#include <atomic>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "memory/block.hpp"
#include "memory/origin.hpp"
#include "os/events.hpp"
#include "os/spin_lock.hpp"
#include "progress/engine.hpp"

namespace tailrace::detail {

class Borrower;
class Lender;
class Pool;

class Ledger {
 public:
  struct Debtor {
    std::string label;
    std::size_t bytes;
  };

  static std::shared_ptr<Ledger> create(std::shared_ptr<Engine> engine);

  const std::shared_ptr<Engine>& engine() const noexcept { return engine_; }
  /// Borrowers ring this, when asked to, as they give a loan back.
  const os::Bell& bell() const noexcept { return bell_; }

  /// A lender stays here, and keeps the ledger alive, until its last loan is back.
  void add(std::shared_ptr<Lender> lender);
  void remove(const Lender& lender);
  std::shared_ptr<Lender> find_lender(std::uint64_t id);
  void add(const std::shared_ptr<Borrower>& borrower);

  /// Takes in what has been given back. With `arm`, the next return then rings the bell.
  void collect(bool arm);
  /// Memory of the pool's that has been used before, or an empty buffer. Every so many bytes it
  /// collects first. Otherwise a pool would go round all that it has ever needed at once, and each
  /// buffer would have left the caches by its next turn.
  Buffer reuse(Pool& pool, std::size_t size);
  /// Whether a loan that is made now should ask for a ring when it comes back. Relaxed: the asking
  /// lender's lock orders this after the collection that follows any change.
  bool wants_ring(bool for_others) const noexcept {
    return waiting_.load(std::memory_order_relaxed) != 0 ||
           (for_others && !ticking_.load(std::memory_order_relaxed));
  }

  /// A buffer has come back whose owner cannot wait, and more may follow.
  void hurry() noexcept { hurried_.store(true, std::memory_order_relaxed); }

  /// While one lives, a thread waits for memory, which a loan made later may bring back too.
  class Waiting {
   public:
    explicit Waiting(Ledger& ledger) : ledger_(ledger) { ++ledger_.waiting_; }
    Waiting(const Waiting&) = delete;
    Waiting& operator=(const Waiting&) = delete;
    ~Waiting() { --ledger_.waiting_; }

   private:
    Ledger& ledger_;
  };

  /// Who has how much: of the pool's buffers, or of all if it is null.
  std::vector<Debtor> debtors(const BlockOwner* pool);
  std::size_t bytes_borrowed();

  // One mapping or descriptor for each, however many links it arrives on.
  std::shared_ptr<Segment> intern_segment(std::uint64_t id, os::Fd& memory,
                                          const FileWindow& window);
  std::shared_ptr<const Lease> intern_lease(Lease lease);

 private:
  void pass_returns_on();

  std::shared_ptr<Engine> engine_;
  const os::Bell bell_;
  std::unique_ptr<Task> task_;
  std::atomic<bool> ticking_{false};  ///< The engine will soon collect anyway.
  std::atomic<unsigned> waiting_{0};
  std::atomic<bool> hurried_{false};  ///< Relaxed: it only steers the timer.
  /// What reuse() may give out before it next collects. Relaxed: a lost update only moves that.
  std::atomic<std::size_t> allowance_{0};

  os::SpinLock lenders_lock_;
  std::vector<std::shared_ptr<Lender>> lenders_;
  Clock::duration interval_{};

  std::mutex borrowed_mutex_;
  std::vector<std::weak_ptr<Borrower>> borrowers_;
  std::map<std::uint64_t, std::weak_ptr<Segment>> segments_;
  std::map<std::uint64_t, std::weak_ptr<const Lease>> leases_;
};

}  // namespace tailrace::detail
