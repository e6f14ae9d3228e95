#pragma once

// What a node's channels share. Thread-safe. Each channel keeps it alive.

#include <atomic>
#include <memory>
#include <mutex>
#include <tailrace/node.hpp>
#include <vector>

#include "channel/stalls.hpp"
#include "channel/zmq/border.hpp"
#include "cluster/holding.hpp"
#include "link/local/ledger.hpp"
#include "link/rendezvous.hpp"
#include "memory/pool.hpp"
#include "memory/small_block.hpp"
#include "progress/errands.hpp"
#include "progress/wait.hpp"

namespace tailrace::detail {

class End;

class NodeCore {
 public:
  NodeCore(const NodeOptions& options, const std::shared_ptr<Engine>& engine,
           Holding holding = Holding::everything);
  ~NodeCore();

  /// Relaxed: a call that races with close() may go either way.
  bool is_open() const noexcept { return !inherited() && !closed_.load(std::memory_order_relaxed); }
  Result<Buffer> allocate(std::size_t size, Deadline deadline) {
    if (!is_open()) return Result<>(Status::closed);
    return size > inline_limit ? allocate(*pool_, size, deadline)
                               : SmallBlock::Cache::take()->open(size);
  }
  /// In shared memory, even if the node's pool is on the heap. It never waits.
  Result<Buffer> allocate_shared(std::size_t size) {
    return allocate(*shared_pool_, size, Deadline::immediate());
  }
  /// Pool::grow(), waiting for memory as allocate() does.
  Result<> grow(Buffer& buffer, std::size_t size, Deadline deadline);
  void stop_growing(Buffer& buffer, std::size_t size) noexcept {
    pool_->stop_growing(buffer, size);
  }
  /// Replaces the buffer by a copy in the node's pool, and counts it.
  Result<> copy_to_pool(Buffer& buffer, Deadline deadline) {
    return copy(*pool_, buffer, deadline);
  }
  /// As copy_to_pool(), for every payload but those in shared memory that this process owns.
  Result<> copy_to_shared(Message& message, Deadline deadline);
  bool owns(const Buffer& buffer) const noexcept;
  /// For a thread that is about to wait for a message.
  void collect_returns();
  /// The share of the pool that is in use, after taking in what has been given back.
  double pool_fill();
  /// The most that copy_to_shared() could find room for now.
  std::size_t shared_spare();
  /// Sends what this thread has left to be packed with its next messages.
  void end_burst();
  /// Who has been lent how much: of that pool, or with null of all.
  std::vector<Ledger::Debtor> debtors(const Pool* pool) const;
  std::string describe_holders(const Pool& pool, std::size_t wanted) const;

  /// Throws Error if the node is closed.
  void add(const std::shared_ptr<End>& end);
  std::vector<std::shared_ptr<End>> ends();
  /// With `in_order`, senders end their streams; otherwise everything just hangs up.
  void close(bool in_order) noexcept;

  const LinkHost& host() const noexcept { return host_; }
  Holder& holder() const noexcept { return *holder_; }
  const std::shared_ptr<Errands>& errands() const noexcept { return errands_; }
  Pool& pool() const noexcept { return *pool_; }
  zmq::Border& border() noexcept { return border_; }
  Stalls& stalls() noexcept { return stalls_; }
  std::chrono::nanoseconds spin() const noexcept { return spin_; }
  std::size_t memory() const noexcept { return pool_->limit(); }
  bool inherited() const noexcept { return generation_ != fork_generation; }
  std::uint64_t bytes_copied() const noexcept { return copied_.load(std::memory_order_relaxed); }
  void count_copy(std::size_t bytes) noexcept {
    copied_.fetch_add(bytes, std::memory_order_relaxed);
  }
  NodeStats stats();

 private:
  Result<Buffer> allocate(Pool& pool, std::size_t size, Deadline deadline);
  /// `take(effort)` tries to get `size` bytes of the pool, and says whether it did.
  template <class Take>
  Result<> wait_for_memory(const Pool& pool, std::size_t size, Deadline deadline, Take take);
  Result<> too_large(const Pool& pool, std::size_t size) const;
  Result<> copy(Pool& pool, Buffer& buffer, Deadline deadline);

  const std::uint32_t generation_ = fork_generation;
  const std::chrono::nanoseconds spin_;
  const std::shared_ptr<Pool> pool_;
  /// The same pool, unless that is on the heap: then copies for local links go here.
  const std::shared_ptr<Pool> shared_pool_;
  const LinkHost host_;
  const std::shared_ptr<Holder> holder_;
  Spinner spinner_;
  Sleepers sleepers_;
  Stalls stalls_;
  zmq::Border border_;
  const std::shared_ptr<Errands> errands_ = std::make_shared<Errands>();
  std::atomic<bool> closed_{false};
  std::atomic<std::uint64_t> copied_{0};

  std::mutex ends_mutex_;
  std::vector<std::weak_ptr<End>> ends_;
};

}  // namespace tailrace::detail
