#pragma once

// The loans made over one local link. For each it keeps a private handle, until the borrower gives
// the loan back or, after the link has ended, until no lease covers it. It outlives its link, and
// its node too if need be.
//
// Thread-safe, under one lock. The claims belong to the engine's thread.

#include <memory>
#include <mutex>
#include <optional>
#include <vector>

#include "link/local/claims.hpp"
#include "link/local/ledger.hpp"

namespace tailrace::detail {

class Lender {
 public:
  static constexpr std::size_t loan_limit = NumberRing::capacity;

  /// Returns the lender, and the borrower's end of its lease.
  static std::pair<std::shared_ptr<Lender>, os::Fd> create(std::shared_ptr<Ledger> ledger,
                                                           std::shared_ptr<LinkPage> page);

  std::uint64_t id() const noexcept { return id_; }
  void set_label(std::string label);

  /// Whether `count` more loans can be made. If so, lend() will not fail for them.
  bool reserve(std::size_t count) {
    // A publisher reserves on all its links before it lends on any, so their misses overlap.
    __builtin_prefetch(&lock_);
    __builtin_prefetch(next_loan_);
    return count <= promised_ || promise_more(count);
  }
  /// `for_others` says that the buffer is not of this node's pool, so its owner awaits it.
  SlotLoan lend(Buffer buffer, std::uint32_t grant, bool opens_message, bool for_others) noexcept;

  /// Starts to fetch what collect() will read.
  void prefetch_returns() const noexcept {
    __builtin_prefetch(next_return_.load(std::memory_order_relaxed));
    __builtin_prefetch(&lock_);
  }
  /// With `arm`, the next return rings the ledger's bell.
  void collect(bool arm) noexcept;
  /// As collect(), if others await any loan. Returns whether one came back since the last call.
  bool collect_for_others(bool arm) noexcept;

  /// A handle of this node's own to bytes that it has lent here and that have come round to it.
  std::optional<Buffer> own_handle(std::uint64_t segment, Range range, bool writable);
  /// Cancels a loan that the borrower never took. Throws ProtocolError if there is none such.
  Buffer cancel(std::uint32_t loan);
  /// How many messages have a buffer out.
  std::uint64_t messages_out();
  Ledger::Debtor debt(const BlockOwner* pool);

  /// The link has hung up, and what was not taken has been cancelled or left for the borrower.
  void end() noexcept;

 private:
  static constexpr std::uint32_t none = ~0U;
  struct Loan {
    Buffer buffer;
    std::uint64_t segment = 0;
    std::uint64_t offset = 0;
    std::uint64_t message = 0;
    std::uint32_t older = none;
    std::uint32_t newer = none;  ///< Or the next free one.
    bool for_others = false;
    bool urgent = false;  ///< Its owner could not wait when it was lent.
  };

  bool promise_more(std::size_t count);
  void collect_locked(bool arm) noexcept;
  Buffer close_loan(std::uint32_t number) noexcept;
  void settle();

  std::uint64_t id_ = 0;
  std::shared_ptr<Ledger> ledger_;
  std::shared_ptr<LinkPage> page_;
  std::unique_ptr<Task> task_;
  std::optional<Claims> claims_;
  std::size_t promised_ = 0;         ///< Free loans that the link's owner can count on. Its alone.
  const Loan* next_loan_ = nullptr;  ///< Likewise. A guess, and only ever prefetched.

  std::atomic<const void*> next_return_{nullptr};  ///< Relaxed: only ever prefetched.

  os::SpinLock lock_;
  std::vector<Loan> loans_;
  std::uint32_t oldest_ = none;
  std::uint32_t newest_ = none;
  std::uint32_t free_ = none;
  std::size_t out_ = 0;
  std::size_t out_for_others_ = 0;
  std::size_t out_urgent_ = 0;
  bool said_can_wait_ = false;
  std::uint64_t messages_ = 0;
  std::uint32_t returns_read_ = 0;
  bool returned_for_others_ = false;
  bool ended_ = false;
  std::string label_;
};

}  // namespace tailrace::detail
