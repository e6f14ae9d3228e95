#include "link/local/borrower.hpp"

#include "link/local/lender.hpp"
#include "os/identity.hpp"
#include "os/kill_point.hpp"

namespace tailrace::detail {
namespace {

/// Releases are gathered for this long, since each narrowing costs a socket pair for every hop.
constexpr auto tidy_delay = std::chrono::milliseconds(2);

}  // namespace

std::shared_ptr<Borrower> Borrower::create(std::shared_ptr<Ledger> ledger,
                                           std::shared_ptr<LinkPage> page, Lease lease,
                                           os::Bell returns_bell) {
  auto borrower = std::make_shared<Borrower>();
  borrower->ledger_ = std::move(ledger);
  borrower->page_ = std::move(page);
  borrower->lease_ = borrower->ledger_->intern_lease(std::move(lease));
  borrower->bell_ = std::make_unique<os::Bell>(std::move(returns_bell));
  borrower->task_ = std::make_unique<Task>(borrower->ledger_->engine(), borrower, &Borrower::tidy);
  borrower->ledger_->add(borrower);
  return borrower;
}

Leases Borrower::leases_of(os::Packet& packet, std::size_t first) {
  const auto names = items_of<GrantChange, LeaseName>(packet);
  expect_descriptors(packet, first + names.size());
  Leases leases;
  for (const LeaseName& name : names) {
    leases.push_back(
        ledger_->intern_lease({name.id, name.lender, std::move(packet.descriptors[first++])}));
  }
  leases.push_back(lease_);
  return leases;
}

void Borrower::add_grant(const GrantChange& change, os::Packet& packet) {
  if (packet.descriptors.empty()) throw ProtocolError("it sent the wrong descriptors");
  // First, since this may fail for lack of address space, and then be tried again.
  auto segment = ledger_->intern_segment(change.segment, packet.descriptors[0], change.window);
  Leases leases = leases_of(packet, 1);
  Grant grant;
  grant.id = change.grant;
  grant.forwarded = leases.size() > 1;
  for (auto lease = leases.begin(); lease != leases.end() && !grant.cyclic; ++lease) {
    grant.cycle = ledger_->find_lender((*lease)->lender);
    grant.cyclic = !grant.cycle.expired();
  }
  grant.origin = std::make_shared<Origin>(std::move(segment), std::move(leases));
  const std::lock_guard lock(lock_);
  if (!grants_.try_emplace(change.grant, std::move(grant)).second) {
    throw ProtocolError("it made the same grant twice");
  }
}

void Borrower::apply(os::Packet& packet) {
  const auto change = record_of<GrantChange>(packet);
  if (change.opening.type == PacketType::grant) return add_grant(change, packet);
  if (change.grant > ~0U || !knows(static_cast<std::uint32_t>(change.grant))) {
    throw ProtocolError("it changed a grant that it had not made");
  }
  if (change.opening.type == PacketType::renewal) {
    return recent_->origin->replace_leases(leases_of(packet, 0));
  }
  if (change.opening.type != PacketType::retire) throw ProtocolError("it sent an unknown packet");
  recent_id_ = ~std::uint64_t{0};
  const std::lock_guard lock(lock_);
  recent_->retired = true;
  task_->schedule();
}

bool Borrower::look_up(std::uint32_t grant) noexcept {
  const std::lock_guard lock(lock_);
  const auto found = grants_.find(grant);
  if (found == grants_.end() || found->second.retired) return false;
  recent_id_ = grant;
  recent_ = &found->second;
  return true;
}

Buffer Borrower::borrow(const SlotLoan& loan, bool writable) {
  if (!knows(loan.grant)) throw ProtocolError("it lent a buffer from an unknown segment");
  Grant& grant = *recent_;
  const Segment& segment = grant.origin->segment();
  if (loan.offset > segment.size() || loan.size > segment.size() - loan.offset) {
    throw ProtocolError("it lent a buffer that lies outside its segment");
  }
  if (writable && !segment.writable()) throw ProtocolError("it lent read-only memory as writable");
  const Range range{loan.offset, loan.offset + loan.size};
  // Borrowing what this node has itself lent would make the chain longer at every lap.
  if (const auto lender = grant.cyclic ? grant.cycle.lock() : nullptr) {
    if (auto own = lender->own_handle(segment.id(), range, writable)) {
      unneeded_.push_back(loan.loan);
      return std::move(*own);
    }
  }
  const std::lock_guard lock(lock_);
  Held* held = spare_ == nullptr ? &blocks_.emplace_back() : std::exchange(spare_, spare_->next);
  held->begin_use();
  held->owner = this;
  held->origin = grant.origin.get();
  held->grant = &grant;
  held->range = range;
  held->loan = loan.loan;
  held->previous = nullptr;
  held->next = std::exchange(grant.held, held);
  if (held->next != nullptr) held->next->previous = held;
  bytes_held_ += loan.size;
  return BufferAccess::adopt(held, segment.base(writable) + loan.offset, loan.size, writable);
}

void Borrower::give_back(std::uint32_t loan) noexcept {
  os::kill_point("return.before");
  page_->returns.push(returns_written_, loan);
  os::kill_point("return.written");
  page_->return_wanted.wake(*bell_);
}

void Borrower::return_all_unneeded() noexcept {
  const std::lock_guard lock(lock_);
  for (const std::uint32_t loan : unneeded_) give_back(loan);
  unneeded_.clear();
}

void Borrower::take_back(Block& block) noexcept {
  auto& held = static_cast<Held&>(block);
  const std::lock_guard lock(lock_);
  Grant& grant = *held.grant;
  (held.previous == nullptr ? grant.held : held.previous->next) = held.next;
  if (held.next != nullptr) held.next->previous = held.previous;
  bytes_held_ -= held.range.end - held.range.begin;
  held.next = std::exchange(spare_, &held);
  if (grant.retired) {
    grant.shrunk = true;
    if (grant.held == nullptr) {
      task_->schedule();
    } else if (grant.forwarded && !std::exchange(tidying_, true)) {
      task_->schedule(tidy_delay);
    }
  }
  give_back(held.loan);
}

void Borrower::end() noexcept {
  const std::lock_guard lock(lock_);
  for (auto& [id, grant] : grants_) grant.retired = true;
  self_ = shared_from_this();
  task_->schedule();
}

std::size_t Borrower::bytes_held() {
  const std::lock_guard lock(lock_);
  return bytes_held_;
}

// A retired grant is closed once nothing is held under it. Until then its leases are narrowed to
// what is, or one kept buffer would pin all that a dead forwarder had been lent. The link's own
// lease needs no narrowing: its lender still reads this borrower's returns.
void Borrower::tidy() {
  std::vector<std::shared_ptr<Origin>> closing;
  std::vector<std::pair<Grant*, std::vector<Range>>> narrowing;
  std::unique_lock lock(lock_);
  tidying_ = false;
  for (auto entry = grants_.begin(); entry != grants_.end();) {
    Grant& grant = entry->second;
    if (grant.retired && grant.held == nullptr) {
      closing.push_back(grant.origin);
      entry = grants_.erase(entry);
      continue;
    }
    if (grant.retired && grant.forwarded && std::exchange(grant.shrunk, false)) {
      auto& ranges = narrowing.emplace_back(&grant, std::vector<Range>{}).second;
      for (const Held* held = grant.held; held != nullptr; held = held->next) {
        ranges.push_back(held->range);
      }
    }
    ++entry;
  }
  if (grants_.empty()) self_.reset();  // The task holds another reference while this runs.
  lock.unlock();

  for (const auto& origin : closing) origin->retire();
  for (auto& [grant, ranges] : narrowing) {
    if (narrow(*grant->origin, std::move(ranges))) continue;
    lock.lock();
    grant->shrunk = true;
    lock.unlock();
    task_->schedule(std::chrono::milliseconds(50));
  }
}

/// Returns false if some lease had to be kept as it was, which is safe.
bool Borrower::narrow(Origin& origin, std::vector<Range> ranges) {
  pack_ranges(ranges);
  const Origin::State state = origin.state();
  Leases leases;
  bool all = true;
  for (const auto& old : state.leases) {
    os::Io outcome = os::Io::again;
    try {
      if (old != lease_) {
        auto [lenders_end, our_end] = os::socket_pair();
        const auto fresh =
            std::make_shared<const Lease>(Lease{os::random_id(), old->lender, std::move(our_end)});
        leases.reserve(leases.size() + 1);
        outcome = send_record(old->socket, Claim{.segment = state.segment->id()},
                              std::array{lenders_end.get()}, ranges);
        os::kill_point("lease.claimed");
        if (outcome == os::Io::done) leases.push_back(fresh);
      }
    } catch (const os::SystemError&) {
      outcome = os::Io::no_descriptors;
    }
    // After a hang-up that lender is dead, or has nothing out, and its lease can simply go.
    if (outcome == os::Io::done || outcome == os::Io::hung_up) continue;
    leases.push_back(old);
    all = all && old == lease_;
  }
  origin.replace_leases(std::move(leases));
  return all;
}

}  // namespace tailrace::detail
