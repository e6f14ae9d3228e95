#include "link/local/lender.hpp"

#include <algorithm>

#include "os/identity.hpp"
#include "os/kill_point.hpp"

namespace tailrace::detail {

std::pair<std::shared_ptr<Lender>, os::Fd> Lender::create(std::shared_ptr<Ledger> ledger,
                                                          std::shared_ptr<LinkPage> page) {
  auto [ours, theirs] = os::socket_pair();
  auto lender = std::make_shared<Lender>();
  lender->id_ = os::random_id();
  lender->ledger_ = std::move(ledger);
  lender->page_ = std::move(page);
  lender->task_ = std::make_unique<Task>(lender->ledger_->engine(), lender, &Lender::settle);
  // Nothing can happen on the lease, and so the task cannot run, while its other end is here.
  lender->claims_.emplace(std::move(ours), *lender->task_);
  lender->ledger_->add(lender);
  return {lender, std::move(theirs)};
}

void Lender::set_label(std::string label) {
  const std::lock_guard lock(lock_);
  label_ = std::move(label);
}

bool Lender::promise_more(std::size_t count) {
  constexpr std::size_t batch = 32;
  const std::lock_guard lock(lock_);
  collect_locked(false);
  const std::size_t wanted = std::min(out_ + count + batch, loan_limit);
  while (loans_.size() < wanted) {
    loans_.emplace_back().newer = free_;
    free_ = static_cast<std::uint32_t>(loans_.size() - 1);
  }
  promised_ = wanted - out_;
  return count <= promised_;
}

SlotLoan Lender::lend(Buffer buffer, std::uint32_t grant, bool opens_message,
                      bool for_others) noexcept {
  const Block& block = *BufferAccess::block(buffer);
  const Segment& segment = block.origin->segment();
  const bool urgent = !block.owner->can_wait();
  --promised_;
  const std::lock_guard lock(lock_);
  const std::uint32_t number = free_;
  Loan& loan = loans_[number];
  free_ = loan.newer;
  next_loan_ = free_ == none ? nullptr : &loans_[free_];
  const SlotLoan terms{grant, number, segment.offset_of(BufferAccess::data(buffer)), buffer.size()};
  messages_ += opens_message ? 1 : 0;
  loan = {std::move(buffer), segment.id(), terms.offset, messages_,
          newest_,           none,         for_others,   urgent};
  (newest_ == none ? oldest_ : loans_[newest_].newer) = number;
  newest_ = number;
  ++out_;
  out_for_others_ += for_others ? 1 : 0;
  out_urgent_ += urgent ? 1 : 0;
  if (const bool can_wait = out_urgent_ == 0; std::exchange(said_can_wait_, can_wait) != can_wait) {
    page_->returns_can_wait.store(can_wait ? 1 : 0, std::memory_order_relaxed);
  }
  if (ledger_->wants_ring(for_others) && !page_->return_wanted.raised()) {
    page_->return_wanted.raise();
  }
  return terms;
}

Buffer Lender::close_loan(std::uint32_t number) noexcept {
  Loan& loan = loans_[number];
  (loan.older == none ? oldest_ : loans_[loan.older].newer) = loan.newer;
  (loan.newer == none ? newest_ : loans_[loan.newer].older) = loan.older;
  loan.newer = std::exchange(free_, number);
  --out_;
  out_urgent_ -= loan.urgent ? 1 : 0;
  if (loan.for_others) {
    if (!BufferAccess::block(loan.buffer)->owner->can_wait()) ledger_->hurry();
    --out_for_others_;
    returned_for_others_ = true;
  }
  return std::move(loan.buffer);
}

void Lender::collect_locked(bool arm) noexcept {
  if (out_ == 0) return;
  if (arm) page_->return_wanted.raise();
  page_->returns.drain(returns_read_, [&](std::uint32_t number) {
    os::kill_point("return.collecting");
    // A number that is not out comes from a faulty borrower, and harms nobody.
    if (number < loans_.size() && !loans_[number].buffer.empty()) close_loan(number);
  });
  next_return_.store(page_->returns.address_of(returns_read_), std::memory_order_relaxed);
  if (ended_ && out_ == 0) task_->schedule();
}

void Lender::collect(bool arm) noexcept {
  const std::lock_guard lock(lock_);
  collect_locked(arm);
}

bool Lender::collect_for_others(bool arm) noexcept {
  const std::lock_guard lock(lock_);
  if (out_for_others_ != 0) collect_locked(arm);
  return std::exchange(returned_for_others_, false);
}

std::optional<Buffer> Lender::own_handle(std::uint64_t segment, Range range, bool writable) {
  const std::lock_guard lock(lock_);
  // Buffers tend to come round in the order that they left, so the search is short.
  collect_locked(false);
  for (std::uint32_t number = oldest_; number != none; number = loans_[number].newer) {
    const Loan& loan = loans_[number];
    if (loan.segment != segment || range.begin < loan.offset ||
        range.end > loan.offset + loan.buffer.size() || (writable && !loan.buffer.writable())) {
      continue;
    }
    Block* block = BufferAccess::block(loan.buffer);
    block->retain();
    return BufferAccess::adopt(block, block->origin->segment().base(writable) + range.begin,
                               range.end - range.begin, writable);
  }
  return std::nullopt;
}

Buffer Lender::cancel(std::uint32_t loan) {
  const std::lock_guard lock(lock_);
  if (loan >= loans_.size() || loans_[loan].buffer.empty()) {
    throw ProtocolError("it gave back a buffer that it had not taken");
  }
  return close_loan(loan);
}

std::uint64_t Lender::messages_out() {
  const std::lock_guard lock(lock_);
  collect_locked(false);
  std::uint64_t count = 0;
  std::uint64_t previous = 0;
  for (std::uint32_t number = oldest_; number != none; number = loans_[number].newer) {
    count += std::exchange(previous, loans_[number].message) != loans_[number].message ? 1 : 0;
  }
  return count;
}

Ledger::Debtor Lender::debt(const BlockOwner* pool) {
  const std::lock_guard lock(lock_);
  Ledger::Debtor debtor{ended_ ? "those downstream of " + label_ : label_, 0};
  for (std::uint32_t number = oldest_; number != none; number = loans_[number].newer) {
    const Buffer& buffer = loans_[number].buffer;
    if (pool == nullptr || BufferAccess::block(buffer)->owner == pool)
      debtor.bytes += buffer.size();
  }
  return debtor;
}

void Lender::end() noexcept {
  const std::lock_guard lock(lock_);
  ended_ = true;
  task_->schedule();
}

void Lender::settle() {
  claims_->read();
  std::unique_lock lock(lock_);
  if (!ended_) return;
  collect_locked(false);
  for (std::uint32_t number = oldest_; number != none;) {
    const Loan& loan = loans_[number];
    const std::uint32_t current = std::exchange(number, loan.newer);
    if (!claims_->cover(loan.segment, {loan.offset, loan.offset + loan.buffer.size()})) {
      close_loan(current);
    }
  }
  if (out_ != 0) return;
  lock.unlock();
  ledger_->remove(*this);
}

}  // namespace tailrace::detail
