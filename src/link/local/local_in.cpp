// The receiving end of a local link. Nothing that it reads, from the ring or from the socket, is
// believed before it is checked.

#include "link/local/local_in.hpp"

#include <fmt/core.h>

#include "link/local/borrower.hpp"
#include "os/kill_point.hpp"
#include "os/text.hpp"

namespace tailrace::detail {
namespace {

class LocalIn final : public FlowIn {
 public:
  LocalIn(const LinkHost& host, const Hello& hello, std::vector<os::Fd>& descriptors,
          std::shared_ptr<LinkPage> page, const std::shared_ptr<const os::Bell>& credit_bell,
          bool shares_head)
      : FlowIn(page->flow, credit_bell, text::printable(hello.name.str())),
        page_(std::move(page)),
        shares_head_(shares_head),
        unusual_(shares_head) {
    publish_budget(descriptors.back().get());
    if (hello.at_least_once != 0) {
      acknowledger_ = std::make_shared<Acknowledger>(
          std::shared_ptr<NumberRing>(page_, &page_->acknowledgements),
          page_->flow.acknowledgement_wanted, credit_bell);
    }
    borrower_ = Borrower::create(host.ledger, page_,
                                 {hello.lender, hello.lender, std::move(descriptors[1])},
                                 os::Bell(std::move(descriptors[3])));
  }
  ~LocalIn() override {
    if (acknowledger_) acknowledger_->close();
    // A sender that has gone will not take its untaken loans back, so they are returned.
    if (socket_ && read_socket() == os::Io::hung_up) {
      for (std::size_t left = LinkPage::ring_slots; left > 0; --left) {
        if (Message unwanted; take(unwanted) != Take::message) break;
      }
    }
    // Relaxed: the sender reads it after the hang-up.
    page_->closed_in_order.store(1, std::memory_order_relaxed);
    borrower_->end();
  }

  void own(os::Fd socket) { socket_ = std::move(socket); }

  void attach(std::shared_ptr<Task> task) override {
    task_ = std::move(task);
    task_->watch(socket_);
  }

  bool service() override {
    if (read_socket() == os::Io::no_descriptors) task_->schedule(std::chrono::milliseconds(50));
    return !hung_up_ && !broken_;
  }

  std::string fault() const override { return fault_; }

  bool has_message() noexcept override {
    prefetch_for_reading(next_slot());  // As in take(), for a caller that spins on this.
    return broken_ || (shares_head_ ? find_head() : next_is_published());
  }

  std::size_t room_wanted() noexcept override {
    try {
      return MessageSlots::at(*page_, taken_slots()).room_wanted();
    } catch (const ProtocolError&) {
      return 0;
    }
  }

  // The commonest small message makes no call but the last.
  Take take(Message& message) override {
    if (unusual_) [[unlikely]]
      return take_unusually(message);
    const std::uint64_t position = taken_slots();
    const Slot& slot = page_->slot(position);
    if (!published(slot, position)) {
      prefetch_for_reading(slot);  // So that both of its cache lines cross at once.
      run_ = 0;
      return Take::nothing;
    }
    os::kill_point("receive.seen");
    if (position + prefetch_distance < surveyed_)
      prefetch_for_reading(page_->slot(position + prefetch_distance));
    const SlotShape shape(slot);
    if (++run_ % survey_every == 3 || !shape.is_plain() || acknowledger_ ||
        !SmallBlock::Cache::has_spare()) [[unlikely]] {
      return take_in_general(message, slot, shape);
    }
    read_inline_part(shape, slot, *SmallBlock::Cache::take_spare(), MessageAccess::start(message));
    return count_take(1, shape.length());
  }

 private:
  static constexpr std::uint64_t survey_every = 64;
  /// A faulty sender that keeps moving a shared head must not hold a call for ever.
  static constexpr unsigned most_races = 1024;

  /// Finds out, in a run of small messages, whether those well ahead are written and so safe to
  /// fetch. A receiver right on its sender's heels takes away each line that the sender is about to
  /// write, and both crawl. It never quite catches up, so it has to fall back of its own accord.
  void survey() noexcept {
    const std::uint64_t ahead = taken_slots() + survey_every + 2 * prefetch_distance;
    const auto written = [&] {
      // Relaxed: it only steers prefetching.
      return page_->slot(ahead).sequence.load(std::memory_order_relaxed) ==
             static_cast<Sequence>(ahead + 1);
    };
    if (run_ > survey_every && !written()) linger(std::chrono::microseconds(10));
    if (written()) surveyed_ = ahead;
  }

  [[gnu::noinline]] Take take_in_general(Message& message, const Slot& slot, SlotShape shape) {
    if (shape.more() != 0 || !shape.is_inline_part()) run_ = 0;
    if (run_ % survey_every == 3) survey();
    if (short_of_descriptors_) review_budget();
    auto borrow = [&](const SlotLoan& loan, bool writable) {
      return borrower_->borrow(loan, writable);
    };
    try {
      std::size_t in_ring = 1;
      if (shape.more() == 0 && (shape.is_inline_part() || has_grant(slot))) {
        read_part(shape, slot, MessageAccess::start(message), borrow);
      } else {
        const auto slots = MessageSlots::at(*page_, taken_slots());
        if (!fetch_grants(slots)) return broken_ ? Take::broken : Take::exhausted;
        read_slots(slots, message, borrow);
        in_ring = slots.in_ring;
      }
      if (acknowledger_) acknowledger_->attach(message, taken_messages());
      os::kill_point("receive.borrowed");
      count_take(in_ring, message.payload_bytes());
    } catch (const std::exception& error) {
      MessageAccess::clear(message);
      fail(error);
      return Take::broken;
    }
    os::kill_point("receive.taken");
    borrower_->return_unneeded();
    return Take::message;
  }

  [[gnu::noinline]] Take take_unusually(Message& message) {
    if (short_of_descriptors_) review_budget();
    try {
      for (unsigned tries = 0; tries < most_races && !broken_ && find_head(); ++tries) {
        if (const Take outcome = try_to_claim(message); outcome != Take::nothing) return outcome;
      }
    } catch (const std::exception& error) {
      MessageAccess::clear(message);
      fail(error);
    }
    return broken_ ? Take::broken : Take::nothing;
  }

  bool find_head() noexcept {
    catch_up();
    for (unsigned tries = 0; tries < most_races; ++tries) {
      if (next_is_published()) return true;
      if (!catch_up()) break;
    }
    return false;
  }

  /// Until the [claim], the sender may drop the message, write over its slots and lend its buffers
  /// anew. So the slots are copied first, and believed only afterwards.
  Take try_to_claim(Message& message) {
    os::kill_point("receive.seen");
    std::optional<MessageSlots> slots;
    try {
      slots = copy_.of(MessageSlots::at(*page_, taken_slots()));
    } catch (const ProtocolError&) {
      if (catch_up()) return Take::nothing;
      throw;
    }
    if (!fetch_grants(*slots)) return broken_ || catch_up() ? Take::nothing : Take::exhausted;
    if (!claim(slots->in_ring)) return Take::nothing;
    auto borrow = [&](const SlotLoan& loan, bool writable) {
      return borrower_->borrow(loan, writable);
    };
    read_slots(*slots, message, borrow);
    if (acknowledger_) acknowledger_->attach(message, taken_messages());
    count_claimed(message.payload_bytes());
    os::kill_point("receive.taken");
    borrower_->return_unneeded();
    return Take::message;
  }

  const Slot& next_slot() const noexcept { return page_->slot(taken_slots()); }
  bool next_is_published() const noexcept { return published(next_slot(), taken_slots()); }

  static bool published(const Slot& slot, std::uint64_t position) noexcept {
    return slot.sequence.load(std::memory_order_acquire) ==
           static_cast<Sequence>(position + 1);  // [slot]
  }

  bool has_grant(const Slot& slot) const noexcept {
    return SlotShape(slot).form() == SlotForm::lent &&
           borrower_->knows(snapshot<SlotLoan>(slot.body.data()).grant);
  }

  /// No loan is taken without its leases. They were sent before the message, so they are queued on
  /// the socket if the engine has not read them yet.
  bool fetch_grants(const MessageSlots& slots) {
    const auto all_known = [&] {
      for (std::size_t at = 0; at < slots.count; ++at) {
        const Slot& slot = slots.run[at];
        if (SlotShape(slot).form() == SlotForm::lent && !has_grant(slot)) return false;
      }
      return true;
    };
    if (all_known()) return true;
    return (read_socket() != os::Io::no_descriptors || all_known()) && !broken_;
  }

  /// `no_descriptors` stands for any shortage on this side. The packet is kept for another try.
  os::Io read_socket() {
    while (!broken_) {
      if (!unapplied_) {
        os::Packet packet;
        const os::Io outcome = os::receive_packet(socket_, packet);
        hung_up_ = hung_up_ || outcome == os::Io::hung_up;
        if (outcome == os::Io::no_descriptors)
          note_shortage(os::SystemError("no descriptor", EMFILE));
        if (outcome != os::Io::done) return outcome;
        descriptors_seen_ += packet.descriptors.size();
        if (!packet.descriptors.empty()) publish_budget(packet.descriptors.back().get());
        unapplied_ = std::move(packet);
      }
      try {
        borrower_->apply(*unapplied_);
        os::kill_point("receive.granted");
      } catch (const os::SystemError& error) {
        if (error.code() == ENOMEM) return note_shortage(error);
        fail(error);
      } catch (const std::exception& error) {
        fail(error);
      }
      unapplied_.reset();
    }
    return os::Io::hung_up;
  }

  os::Io note_shortage(const Error& error) {
    fault_ = fmt::format("cannot take a buffer from '{}': {}", sender(), error.what());
    return os::Io::no_descriptors;
  }

  /// Descriptors are numbered from the lowest free one, so the newest says how many are in use.
  /// A quarter of the limit is left to the application, and to other links' senders.
  void publish_budget(int newest) noexcept {
    const int limit = os::descriptor_limit();
    const auto spare = static_cast<std::uint64_t>(std::max(0, limit - limit / 4 - newest));
    short_of_descriptors_ = spare <= lease_chain_limit;
    page_->descriptor_budget.store(descriptors_seen_ + spare, std::memory_order_relaxed);
  }

  /// A sender that is copying sends no descriptors, so nothing else would lift its budget.
  void review_budget() {
    if (const os::Fd probe = os::duplicate(socket_)) publish_budget(probe.get());
  }

  void fail(const std::exception& error) {
    unusual_ = true;
    broken_ = true;
    fault_ = fmt::format("the link from '{}' is broken off: {}", sender(), error.what());
  }

  std::shared_ptr<LinkPage> page_;
  std::shared_ptr<Borrower> borrower_;
  std::shared_ptr<Acknowledger> acknowledger_;
  const bool shares_head_;
  bool unusual_;  ///< Broken or with a shared head, so that take() has just one test to make.
  bool broken_ = false;
  std::uint64_t run_ = 0;  ///< Small messages taken since the ring was last empty.
  std::uint64_t surveyed_ = 0;
  bool hung_up_ = false;
  os::Fd socket_;
  std::shared_ptr<Task> task_;
  std::optional<os::Packet> unapplied_;
  std::uint64_t descriptors_seen_ = 0;
  bool short_of_descriptors_ = false;
  std::string fault_;
  SlotCopy copy_;
};

Hello check_hello(const LinkHost& host, const EndInfo& end, const os::Packet& packet) {
  const auto opening = record_of<Opening>(packet);
  if (opening.type != PacketType::hello) throw ProtocolError("the sender did not say hello");
  if (opening.version != local_link_version) {
    throw Error(
        fmt::format("the sender speaks version {} of the link protocol, and the receiver version "
                    "{}; build both "
                    "with the same Tailrace",
                    opening.version, local_link_version));
  }
  const auto hello = record_of<Hello>(packet);
  expect_descriptors(packet, 4);
  if (hello.domain.str() != host.domain.name()) {
    throw Error(fmt::format("the sender is in domain {}, and the receiver in {}",
                            text::quoted(hello.domain.str()), text::quoted(host.domain.name())));
  }
  const auto pattern = static_cast<Pattern>(std::min(hello.pattern, 255U));
  const std::string why = end.shape.disagreement({pattern, hello.receivers, 0, true});
  if (!why.empty()) throw Error(why);
  return hello;
}

}  // namespace

std::unique_ptr<InLink> make_local_in(const LinkHost& host, const EndInfo& end, os::Fd socket,
                                      os::Packet& hello) {
  try {
    const Hello checked = check_hello(host, end, hello);
    auto link = std::make_unique<LocalIn>(
        host, checked, hello.descriptors, map_link_page(hello.descriptors[0]),
        std::make_shared<const os::Bell>(std::move(hello.descriptors[2])),
        end.overflow == Overflow::drop_oldest);
    const Welcome welcome{.window = end.window,
                          .index = end.shape.index,
                          .overflow = static_cast<std::uint16_t>(end.overflow),
                          .follows_stalls = static_cast<std::uint16_t>(end.follows_stalls),
                          .name = host.name,
                          .flags = end.filter.flags,
                          .without_flags = end.filter.without_flags,
                          .every = end.filter.every,
                          .sources = end.filter.sources.size()};
    std::vector<std::uint32_t> lists = end.filter.sources;
    lists.insert(lists.end(), end.filter.kinds.begin(), end.filter.kinds.end());
    os::kill_point("connect.answering");
    // A sender that has hung up already may still have ended its stream, so the link is kept.
    const os::Io outcome =
        send_record(socket, welcome, std::array{end.bell->descriptor().get()}, lists);
    if (outcome == os::Io::no_descriptors || outcome == os::Io::again) {
      throw os::SystemError("cannot pass a descriptor to the sender", ETOOMANYREFS);
    }
    os::kill_point("connect.answered");
    link->own(std::move(socket));
    return link;
  } catch (const Error& error) {
    send_record(socket, Refusal{.why = std::string(error.what())});
    throw;
  }
}

void admit_local_sender(const LinkHost& host, const EndInfo& end, os::Fd socket,
                        os::Packet& hello) {
  const std::shared_ptr<void> hold = end.hold_open ? end.hold_open() : nullptr;
  try {
    end.adopt_in(make_local_in(host, end, std::move(socket), hello));
  } catch (const Error& error) {
    end.complain(Status::refused,
                 fmt::format("a sender on {} was turned away: {}", end.address, error.what()));
  }
}

}  // namespace tailrace::detail
