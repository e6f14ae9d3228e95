// The sending end of a local link. It alone writes the ring of slots, and it never waits for the
// receiver: whatever the socket or the loan table cannot take now is tried again on a timer.

#include "link/local/local_out.hpp"

#include <fmt/core.h>

#include "link/local/grants.hpp"
#include "link/local/lender.hpp"
#include "message/recycling.hpp"
#include "message/sieve.hpp"
#include "os/kill_point.hpp"
#include "os/text.hpp"

namespace tailrace::detail {
namespace {

Filter filter_of(const Welcome& welcome, const os::Packet& packet) {
  const auto lists = items_of<Welcome, std::uint32_t>(packet);
  if (welcome.sources > lists.size()) throw ProtocolError("it sent a short packet");
  Filter filter{
      .flags = welcome.flags, .without_flags = welcome.without_flags, .every = welcome.every};
  for (const std::uint32_t entry : lists) {
    if (filter.sources.size() < welcome.sources) {
      filter.sources.push_back(entry);
    } else {
      filter.kinds.push_back(static_cast<std::uint16_t>(entry));
    }
  }
  if (const std::string why = filter_fault(filter); !why.empty()) throw ProtocolError(why);
  return filter;
}

class LocalOut final : public FlowOut {
 public:
  LocalOut(const LinkHost& host, const EndInfo& end, os::Fd socket, const os::Fd& memory,
           std::shared_ptr<LinkPage> page)
      : FlowOut(page->flow, LinkPage::ring_slots, end.window),
        page_(std::move(page)),
        socket_(std::move(socket)),
        grants_(socket_, *page_),
        own_pool_(host.pool),
        own_bell_(end.bell),
        address_(end.address) {
    auto [lender, lease] = Lender::create(host.ledger, page_);
    lender_ = std::move(lender);
    const Hello hello{.lender = lender_->id(),
                      .pattern = static_cast<std::uint32_t>(end.shape.pattern),
                      .receivers = end.shape.receivers,
                      .at_least_once = end.at_least_once ? 1U : 0U,
                      .domain = host.domain.name(),
                      .name = host.name};
    os::kill_point("connect.dialled");
    const os::Io outcome =
        send_record(socket_, hello,
                    std::array{memory.get(), lease.get(), end.bell->descriptor().get(),
                               host.ledger->bell().descriptor().get()});
    os::kill_point("connect.greeted");
    if (outcome == os::Io::done || outcome == os::Io::hung_up) return;
    lender_->end();
    throw os::SystemError("cannot pass descriptors to a receiver", ETOOMANYREFS);
  }
  ~LocalOut() override {
    lender_->end();
    if (unanswered && terms() == nullptr) unanswered();
  }

  std::function<void()> unanswered;

  void attach(std::shared_ptr<Task> task) override {
    task_ = std::move(task);
    grants_.attach(task_);
    task_->watch(socket_);
  }

  bool service() override {
    if (faulty_) return false;
    try {
      if (!read_socket()) return false;
    } catch (const Error& error) {
      // Hanging up does not prove that it has stopped taking, so nothing can be re-routed.
      blame(error);
      return false;
    }
    if (!grants_.pass_changes_on()) task_->schedule(retry_delay);
    if (std::exchange(starved_, false)) own_bell_->ring();
    return true;
  }

  std::string fault() const override { return fault_; }

  bool has_room(const Demand& demand) override {
    if (demand.slots > LinkPage::longest_in_ring) {
      refresh();
      if (taken_slots() < overflow_free_at_) return false;
    }
    if (!has_credit(slots_in_ring(demand), demand.bytes)) return false;
    if (demand.loans == 0) return true;
    if (!starved_ && !lender_->reserve(demand.loans)) starve();
    return !starved_;
  }

  Offer offer(const Message& message, const Demand& demand) override {
    if (!has_room(demand)) return Offer::full;
    if (demand.loans == 0) return Offer::ready;
    // A publisher makes all its offers before it puts, so its links' misses overlap.
    prefetch_line_for_writing(&page_->slot(put_slots()));
    __builtin_prefetch(&page_->flow.message_wanted);
    for (const Part& part : message) {
      if (part.payload.size() <= inline_limit) continue;
      const Offer outcome = grants_.ensure(*BufferAccess::block(part.payload)->origin);
      if (outcome == Offer::full) starve();
      if (outcome != Offer::ready) return outcome;
    }
    return Offer::ready;
  }

  void put(Message& message, const Demand& demand) override {
    const std::uint64_t position = put_slots();
    const std::size_t count = slots_in_ring(demand);
    const SlotRun ring(page_->ring, position);
    const bool overflows = count != demand.slots;
    bool first_loan = true;
    write_slots(overflows ? SlotRun(page_->overflow, 0) : ring, message, demand.slots,
                [&](Part& part) { return lend(part, std::exchange(first_loan, false)); });
    if (overflows) {
      ring[0].head.form = SlotForm::overflow;
      ring[0].head.more = static_cast<std::uint16_t>(demand.slots - 1);
      overflow_free_at_ = position + 1;
    }
    // Relaxed: never read. It only keeps an old number from coming true when the count wraps.
    for (std::size_t i = 1; i < count; ++i) {
      ring[i].sequence.store(static_cast<Sequence>(position + i), std::memory_order_relaxed);
    }
    publish(ring[0]);
    prefetch_for_writing(ring[count - 1 + prefetch_distance]);
    MessageAccess::clear(message);
    count_put(count, demand.bytes);
  }

  // The commonest small message makes no call but the last.
  bool try_put(Message& message) override {
    const Part& part = MessageAccess::only(message);
    const std::size_t size = part.payload.size();
    if (!is_recyclable(message) || !within_window(1, size)) [[unlikely]] {
      return try_put_in_general(message);
    }
    Slot& slot = page_->slot(put_slots());
    write_inline_part(slot, part, 0);
    publish(slot);
    prefetch_for_writing(page_->slot(put_slots() + prefetch_distance));
    recycle(message);
    return count_put(1, size);
  }

  std::uint64_t drop_oldest(const Demand& demand) override {
    const auto has_space = [&] {
      return fits(slots_in_ring(demand), demand.bytes) &&
             (demand.slots <= LinkPage::longest_in_ring || taken_slots() >= overflow_free_at_);
    };
    if (has_space()) return 0;
    std::uint64_t dropped = 0;
    try {
      for (refresh(); !faulty_ && !has_space();) dropped += try_to_drop() ? 1 : 0;
    } catch (const ProtocolError& error) {
      blame(error);
      task_->schedule();
    }
    return dropped;
  }

  void take_acknowledgements(std::vector<std::uint32_t>& numbers) override {
    page_->acknowledgements.drain(acknowledged_, [&](std::uint32_t n) { numbers.push_back(n); });
  }

  Remains recover() override {
    Remains remains;
    const std::uint64_t untaken = queued();
    auto cancel = [&](const SlotLoan& loan, bool) { return lender_->cancel(loan.loan); };
    std::uint64_t at = taken_slots();
    try {
      while (at < put_slots() && !faulty_) {
        const auto slots = MessageSlots::at(*page_, at);
        Message message;
        read_slots(slots, message, cancel);
        remains.untaken.push_back(std::move(message));
        at += slots.in_ring;
      }
    } catch (const ProtocolError& error) {
      fault_ = fmt::format("a receiver on {} was faulty: {}", address_, error.what());
    }
    // After a whole walk `untaken` may be one too high: the receiver died before it counted a take.
    if (at < put_slots()) {
      remains.damaged = untaken - std::min<std::uint64_t>(untaken, remains.untaken.size());
    }
    // Relaxed: the hang-up came after it.
    if (!faulty_ && page_->closed_in_order.load(std::memory_order_relaxed) == 0) {
      remains.died_holding = lender_->messages_out();
    }
    return remains;
  }

 private:
  static constexpr auto retry_delay = std::chrono::milliseconds(5);

  static std::size_t slots_in_ring(const Demand& demand) noexcept {
    return demand.slots > LinkPage::longest_in_ring ? 1 : demand.slots;
  }

  [[gnu::noinline]] bool try_put_in_general(Message& message) {
    const Demand demand = Demand::of(message);
    if (offer(message, demand) != Offer::ready) return false;
    put(message, demand);
    return true;
  }

  /// Returns false if the receiver got there first. The head moves on either way, or this throws.
  bool try_to_drop() {
    const std::uint64_t head = taken_slots();
    const auto slots = MessageSlots::at(*page_, head);
    if (slots.in_ring > put_slots() - head) throw ProtocolError("it wrote over a message");
    if (!claim(slots.in_ring)) {
      refresh();
      if (taken_slots() == head) throw ProtocolError("it moved the head of its queue back");
      return false;
    }
    auto cancel = [&](const SlotLoan& loan, bool) { return lender_->cancel(loan.loan); };
    Message oldest;
    read_slots(slots, oldest, cancel);
    count_drop(oldest.payload_bytes());
    return true;
  }

  void blame(const Error& error) {
    fault_ = fmt::format("a receiver on {} is faulty: {}", address_, error.what());
    faulty_ = true;
  }

  void publish(Slot& first) const noexcept {
    os::kill_point("send.written");
    // [slot]
    first.sequence.store(static_cast<Sequence>(put_slots() + 1), std::memory_order_release);
    os::kill_point("send.published");
  }

  SlotLoan lend(Part& part, bool opens_message) {
    const Block& block = *BufferAccess::block(part.payload);
    const std::uint32_t grant = grants_.number_of(*block.origin);
    const bool for_others = block.owner != own_pool_;
    const SlotLoan loan = lender_->lend(std::move(part.payload), grant, opens_message, for_others);
    os::kill_point(for_others ? "forward.lent" : "send.lent");
    return loan;
  }

  void starve() {
    starved_ = true;
    task_->schedule(retry_delay);
  }

  bool read_socket() {
    for (os::Packet packet;;) {
      const os::Io outcome = os::receive_packet(socket_, packet);
      if (outcome == os::Io::no_descriptors) task_->schedule(10 * retry_delay);
      if (outcome != os::Io::done) return outcome != os::Io::hung_up;
      const PacketType type = record_of<Opening>(packet).type;
      if (terms() != nullptr) throw ProtocolError("it sent an unexpected packet");
      if (type == PacketType::refusal) {
        fault_ = fmt::format("a receiver on {} turned this sender away: {}", address_,
                             text::printable(record_of<Refusal>(packet).why.str()));
        return false;
      }
      if (type != PacketType::welcome) throw ProtocolError("it sent an unknown packet");
      accept(packet);
    }
  }

  void accept(os::Packet& packet) {
    const auto welcome = record_of<Welcome>(packet);
    expect_descriptors(packet, 1);
    const std::string name = text::printable(welcome.name.str());
    // A policy that is not known here at least never holds the sender up.
    const Overflow overflow = welcome.overflow <= static_cast<std::uint16_t>(Overflow::drop_oldest)
                                  ? static_cast<Overflow>(welcome.overflow)
                                  : Overflow::drop_newest;
    open({name, welcome.index, overflow, filter_of(welcome, packet)},
         std::make_shared<const os::Bell>(std::move(packet.descriptors[0])), welcome.window,
         welcome.follows_stalls != 0);
    lender_->set_label(fmt::format("'{}' on {}", name, address_));
    os::kill_point("connect.opened");
  }

  std::shared_ptr<LinkPage> page_;
  os::Fd socket_;
  Grants grants_;
  std::shared_ptr<Lender> lender_;
  const BlockOwner* own_pool_;
  std::uint64_t overflow_free_at_ = 0;
  std::uint32_t acknowledged_ = 0;
  bool starved_ = false;
  bool faulty_ = false;
  std::shared_ptr<Task> task_;
  std::shared_ptr<const os::Bell> own_bell_;
  std::string address_;
  std::string fault_;
};

}  // namespace

std::unique_ptr<OutLink> make_local_out(const LinkHost& host, const EndInfo& end, os::Fd socket,
                                        std::function<void()> unanswered) {
  const os::Fd memory = os::create_sealed_memory("tailrace-link", sizeof(LinkPage));
  auto link =
      std::make_unique<LocalOut>(host, end, std::move(socket), memory, map_link_page(memory));
  link->unanswered = std::move(unanswered);
  return link;
}

}  // namespace tailrace::detail
