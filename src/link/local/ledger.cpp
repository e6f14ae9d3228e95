#include "link/local/ledger.hpp"

#include <algorithm>
#include <bit>

#include "link/local/borrower.hpp"
#include "link/local/lender.hpp"
#include "memory/pool.hpp"

namespace tailrace::detail {
namespace {

/// How long a returned buffer may wait before it goes on up a chain. A ring for each one would
/// cost the borrower a system call a message. Each tick is a wake-up, which adds up on a host with
/// many forwarders, so the ticks thin out while every owner can wait.
constexpr Clock::duration shortest_interval = std::chrono::milliseconds(1);
constexpr Clock::duration longest_interval = std::chrono::milliseconds(8);

/// The bytes allocated between collections. They grow with what a collection costs.
constexpr std::size_t least_allowance = std::size_t{256} << 10U;
constexpr std::size_t allowance_for_a_lender = std::size_t{16} << 10U;

template <class T, class Make>
std::shared_ptr<T> intern(std::map<std::uint64_t, std::weak_ptr<T>>& known, std::uint64_t id,
                          Make make) {
  if (std::has_single_bit(known.size())) {
    std::erase_if(known, [](const auto& entry) { return entry.second.expired(); });
  }
  std::shared_ptr<T> object = known[id].lock();
  if (!object) known[id] = object = make();
  return object;
}

}  // namespace

std::shared_ptr<Ledger> Ledger::create(std::shared_ptr<Engine> engine) {
  auto ledger = std::make_shared<Ledger>();
  ledger->engine_ = std::move(engine);
  ledger->task_ = std::make_unique<Task>(ledger->engine_, ledger, &Ledger::pass_returns_on);
  ledger->task_->watch(ledger->bell_.descriptor());
  return ledger;
}

void Ledger::add(std::shared_ptr<Lender> lender) {
  const std::lock_guard lock(lenders_lock_);
  lenders_.push_back(std::move(lender));
}

void Ledger::remove(const Lender& lender) {
  const std::lock_guard lock(lenders_lock_);
  std::erase_if(lenders_, [&](const auto& known) { return known.get() == &lender; });
}

std::shared_ptr<Lender> Ledger::find_lender(std::uint64_t id) {
  const std::lock_guard lock(lenders_lock_);
  const auto found = std::find_if(lenders_.begin(), lenders_.end(),
                                  [&](const auto& lender) { return lender->id() == id; });
  return found == lenders_.end() ? nullptr : *found;
}

void Ledger::add(const std::shared_ptr<Borrower>& borrower) {
  const std::lock_guard lock(borrowed_mutex_);
  std::erase_if(borrowers_, [](const auto& old) { return old.expired(); });
  borrowers_.push_back(borrower);
}

void Ledger::collect(bool arm) {
  const std::lock_guard lock(lenders_lock_);
  // Each ring was last written by another core, so their misses had better overlap.
  for (const auto& lender : lenders_) lender->prefetch_returns();
  for (const auto& lender : lenders_) lender->collect(arm);
  allowance_.store(least_allowance + lenders_.size() * allowance_for_a_lender,
                   std::memory_order_relaxed);
}

Buffer Ledger::reuse(Pool& pool, std::size_t size) {
  if (allowance_.load(std::memory_order_relaxed) == 0) collect(false);
  const std::size_t allowance = allowance_.load(std::memory_order_relaxed);
  allowance_.store(allowance - std::min(allowance, size), std::memory_order_relaxed);
  return pool.allocate(size, Pool::Effort::reuse);
}

// The node's own buffers can wait until it next allocates. Others have an owner who is waiting for
// them, so they are collected on a timer while they keep coming, and on a ring after a lull.
void Ledger::pass_returns_on() {
  const std::lock_guard lock(lenders_lock_);
  // Relaxed: each lender's lock, taken below, orders this before that lender's next loan.
  ticking_.store(false, std::memory_order_relaxed);
  bool busy = false;
  for (const auto& lender : lenders_) busy |= lender->collect_for_others(false);
  if (!busy) {
    for (const auto& lender : lenders_) busy |= lender->collect_for_others(true);
  }
  if (!busy) return;
  const bool hurried = hurried_.exchange(false, std::memory_order_relaxed);
  interval_ =
      hurried ? shortest_interval : std::clamp(2 * interval_, shortest_interval, longest_interval);
  task_->schedule(interval_);
  ticking_.store(true, std::memory_order_relaxed);
}

std::vector<Ledger::Debtor> Ledger::debtors(const BlockOwner* pool) {
  std::vector<Debtor> debtors;
  const std::lock_guard lock(lenders_lock_);
  for (const auto& lender : lenders_) {
    lender->collect(false);
    Debtor debtor = lender->debt(pool);
    if (debtor.bytes != 0) debtors.push_back(std::move(debtor));
  }
  return debtors;
}

std::size_t Ledger::bytes_borrowed() {
  std::unique_lock lock(borrowed_mutex_);
  const auto borrowers = borrowers_;
  lock.unlock();
  std::size_t bytes = 0;
  for (const auto& weak : borrowers) {
    if (const auto borrower = weak.lock()) bytes += borrower->bytes_held();
  }
  return bytes;
}

std::shared_ptr<Segment> Ledger::intern_segment(std::uint64_t id, os::Fd& memory,
                                                const FileWindow& window) {
  const std::lock_guard lock(borrowed_mutex_);
  return intern(segments_, id, [&] { return Segment::import(id, memory, window); });
}

std::shared_ptr<const Lease> Ledger::intern_lease(Lease lease) {
  const std::lock_guard lock(borrowed_mutex_);
  return intern(leases_, lease.id, [&] { return std::make_shared<const Lease>(std::move(lease)); });
}

}  // namespace tailrace::detail
