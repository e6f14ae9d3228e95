// Plays the far end of a local link. The input chooses the packets, their descriptors, and what is
// written in the shared page; mostly well formed, so that it gets past the first checks.

#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>

#include "../crash/mock_peer.hpp"
#include "link/local/claims.hpp"
#include "link/local/ledger.hpp"
#include "link/local/local_in.hpp"
#include "link/local/local_out.hpp"
#include "memory/pool.hpp"
#include "memory_file.hpp"

namespace tailrace::fuzz {
namespace {

using namespace detail;
using Input = FuzzedDataProvider;

constexpr int most_steps = 48;

struct Idle {
  void run() {}
};

/// The healthy node. No directory is touched, since links are made on socket pairs.
struct Home {
  std::shared_ptr<Engine> engine = std::make_shared<Engine>();
  std::shared_ptr<Pool> pool = std::make_shared<Pool>(std::size_t{64} << 20U, true);
  LinkHost host{os::DomainDirectory("default"), "healthy", engine, Ledger::create(engine),
                pool.get()};
  std::shared_ptr<const os::Bell> bell = std::make_shared<const os::Bell>();
  std::shared_ptr<Task> task = std::make_shared<Task>(engine, std::make_shared<Idle>(), &Idle::run);

  EndInfo end() const { return {.address = "local://fuzz", .shape = {}, .bell = bell}; }
};

Home& home() {
  static Home* const instance = new Home;  // Its engine is still running at exit.
  return *instance;
}

/// Usually no more than `usual`.
template <class T>
T number(Input& input, T usual) {
  return input.ConsumeIntegral<std::uint8_t>() >= 240 ? input.ConsumeIntegral<T>()
                                                      : input.ConsumeIntegralInRange<T>(0, usual);
}

void corrupt(Input& input, void* start, std::size_t size) {
  for (auto count = input.ConsumeIntegralInRange(0, 3); count > 0 && size > 0; --count) {
    const auto at = input.ConsumeIntegralInRange<std::size_t>(0, size - 1);
    static_cast<std::uint8_t*>(start)[at] = input.ConsumeIntegral<std::uint8_t>();
  }
}

/// Sends the record, at times with bytes changed, cut or added, or with other descriptors.
template <class Record, class Item = std::byte>
void send_roughly(Input& input, const os::Fd& socket, const Record& record,
                  std::vector<int> descriptors, const std::vector<Item>& items = {}) {
  const auto head = std::as_bytes(std::span(&record, 1));
  const auto tail = std::as_bytes(std::span(items));
  std::vector<std::byte> bytes(head.begin(), head.end());
  bytes.insert(bytes.end(), tail.begin(), tail.end());
  const auto harm = input.ConsumeIntegralInRange(0, 7);
  if (harm == 4) corrupt(input, bytes.data(), bytes.size());
  if (harm == 5) bytes.resize(input.ConsumeIntegralInRange<std::size_t>(1, bytes.size() + 40));
  if (harm == 6 && !descriptors.empty()) descriptors.pop_back();
  if (harm == 7) std::next_permutation(descriptors.begin(), descriptors.end());
  os::send_packet(socket, bytes, descriptors);
}

void touch(Message& message) {
  require(!message.empty() && message.size() <= Message::part_limit, "a message has parts");
  for (Part& part : message) {
    require(part.header.user.view().size() <= UserBytes::limit, "user bytes are within bounds");
    const auto bytes = part.payload.view();
    if (bytes.empty()) continue;
    const volatile std::byte ends = bytes.front() | bytes.back();
    if (part.payload.writable()) part.payload.bytes().back() = ends;
  }
}

void change_grant(Input& input, const crash::MockSender& mock) {
  const auto type = input.PickValueInArray(
      {PacketType::grant, PacketType::renewal, PacketType::retire, PacketType::claim});
  std::vector<int> descriptors;
  if (type == PacketType::grant) descriptors.push_back(mock.segment.get());
  std::vector<LeaseName> names(input.ConsumeIntegralInRange<std::size_t>(0, 3));
  for (LeaseName& name : names) {
    name = {number<std::uint64_t>(input, 3), number<std::uint64_t>(input, 3)};
    descriptors.push_back(mock.lease.second.get());
  }
  const GrantChange change{
      {type}, number<std::uint64_t>(input, 3), number<std::uint64_t>(input, 1)};
  send_roughly(input, mock.socket, change, descriptors, names);
}

void write_slot(Input& input, crash::MockSender& mock) {
  constexpr std::uint64_t size = crash::MockSender::segment_size;
  SlotHead head{};
  head.more = number<std::uint16_t>(input, 2);
  head.form = static_cast<SlotForm>(number<std::uint8_t>(input, 3) & 3U);
  head.encoding = number<std::uint8_t>(input, 2) & 3U;
  head.bits = input.ConsumeIntegral<std::uint8_t>() & 15U;
  head.flags = input.ConsumeBool() ? flag::packed : 0;
  head.length = number<std::uint8_t>(input, inline_limit);
  const Slot& slot = mock.write(
      head, {number(input, 3U), number(input, 9U), number(input, size), number(input, size)});
  Slot& twin = mock.page->overflow[mock.written % 4];
  twin.head = head;
  twin.body = slot.body;
}

void play_sender(Input& input) {
  auto [ours, theirs] = os::socket_pair();
  crash::MockSender mock{.socket = std::move(ours)};
  Hello hello = crash::MockSender::hello();
  hello.at_least_once = input.ConsumeBool() ? 1 : 0;
  send_roughly(input, mock.socket, hello, mock.descriptors());
  os::Packet packet;
  require(os::receive_packet(theirs, packet) == os::Io::done, "the hello arrives");
  std::unique_ptr<InLink> link;
  try {
    EndInfo end = home().end();
    end.overflow = input.PickValueInArray({Overflow::block, Overflow::drop_oldest});
    link = make_local_in(home().host, end, std::move(theirs), packet);
  } catch (const Error&) {
    require(os::receive_packet(mock.socket, packet) == os::Io::done &&
                record_of<Opening>(packet).type == PacketType::refusal,
            "a sender that is turned away is told so");
    return;
  }
  link->attach(home().task);

  std::vector<Message> held;
  for (int step = 0; step < most_steps && input.remaining_bytes() > 0; ++step) {
    const auto action = input.ConsumeIntegralInRange(0, 5);
    if (action == 0) change_grant(input, mock);
    if (action == 1) write_slot(input, mock);
    if (action == 2) corrupt(input, &mock.page->flow, sizeof(FlowState));
    if (action == 3) link->service();
    if (action == 4 && !held.empty()) held.erase(held.begin());
    if (action != 5) continue;
    mock.publish();
    if (link->has_message()) link->room_wanted();
    Message message;
    const Take outcome = link->take(message);
    if (outcome == Take::message) {
      touch(held.emplace_back(std::move(message)));
    } else {
      require(message.empty(), "nothing of a failed message is exposed");
      require(outcome != Take::broken || !link->fault().empty(), "a break has a reason");
    }
  }
  link.reset();
  std::for_each(held.begin(), held.end(), touch);
}

std::vector<Range> some_ranges(Input& input) {
  std::vector<Range> ranges(input.ConsumeIntegralInRange<std::size_t>(0, 6));
  for (Range& range : ranges) {
    range.begin = number<std::uint64_t>(input, 4096);
    range.end = range.begin + number<std::uint64_t>(input, 512);
  }
  return ranges;
}

bool put_message(Input& input, OutLink& link) {
  Message message;
  for (auto parts = input.ConsumeIntegralInRange(1, 3); parts > 0; --parts) {
    const auto size = input.ConsumeIntegralInRange<std::size_t>(1, 255);
    message.add({}, home().pool->allocate(size, Pool::Effort::grow));
  }
  const Demand demand = Demand::of(message);
  if (link.terms() == nullptr) return false;
  if (link.terms()->overflow == Overflow::drop_oldest) link.drop_oldest(demand);
  if (link.offer(message, demand) != Offer::ready) return false;
  link.put(message, demand);
  return true;
}

void play_receiver(Input& input) {
  auto [ours, theirs] = os::socket_pair();
  const auto link = make_local_out(home().host, home().end(), std::move(theirs));
  link->attach(home().task);
  crash::MockReceiver mock(std::move(ours));
  std::uint64_t put = 0;
  std::uint32_t returned = 0;
  std::vector<std::uint32_t> acknowledged;
  for (int step = 0; step < most_steps && input.remaining_bytes() > 0 && link->service(); ++step) {
    const auto action = step == 0 ? 0 : input.ConsumeIntegralInRange(0, 7);
    if (action == 0) {
      send_roughly(input, mock.socket,
                   Welcome{.window = number<std::uint64_t>(input, 4096),
                           .overflow = number<std::uint16_t>(input, 2)},
                   {mock.bell.descriptor().get()});
    }
    if (action == 1) send_roughly(input, mock.socket, Refusal{}, {});
    if (action == 2) put += put_message(input, *link) ? 1 : 0;
    if (action == 3) mock.page->returns.push(returned, number(input, 40U));
    if (action == 4) mock.page->flow.taken_slots = number(input, 3 * put);
    if (action == 5) corrupt(input, &mock.page->flow, sizeof(FlowState));
    if (action == 6) corrupt(input, &mock.page->ring[number(input, 8U) % 16], 64);
    if (action == 7) corrupt(input, &mock.page->acknowledgements, 16);
    home().host.ledger->collect(false);
    link->take_acknowledgements(acknowledged);
    require(link->queued() <= put, "no more is queued than was put");
  }
  mock.socket.close();
  require(!link->service(), "a hang-up is noticed");
  Remains remains = link->recover();
  std::for_each(remains.untaken.begin(), remains.untaken.end(), touch);
}

/// Whatever else comes up a lease, the bytes of a sound claim stay covered while it is open.
void play_holder(Input& input) {
  auto [lenders_end, whole] = os::socket_pair();
  Claims claims(std::move(lenders_end), *home().task);
  std::vector<os::Fd> leases;
  std::vector<Range> claimed;
  for (int step = 0; step < 8 && input.remaining_bytes() > 0; ++step) {
    auto [sent, kept] = os::socket_pair();
    const os::Fd& up = leases.empty() || input.ConsumeBool() ? whole : leases.back();
    std::vector<Range> ranges = some_ranges(input);
    if (input.ConsumeBool()) {
      send_roughly(input, whole, Claim{.segment = 1}, {sent.get()}, ranges);
      continue;
    }
    std::erase_if(ranges, [](Range range) { return range.begin >= range.end; });
    send_record(up, Claim{.segment = 1}, std::array{sent.get()}, ranges);
    claimed.insert(claimed.end(), ranges.begin(), ranges.end());
    leases.push_back(std::move(kept));
  }
  claims.read();
  require(claims.cover(2, {0, 1}), "an open lease covers everything");
  whole.close();
  claims.read();
  for (const Range range : claimed) {
    require(claims.cover(1, {range.begin, range.begin + 1}) &&
                claims.cover(1, {range.end - 1, range.end}),
            "claimed bytes are covered");
  }
  leases.clear();
  claims.read();
  require(!claims.cover(1, {0, ~std::uint64_t{0}}), "nothing is covered once all leases end");
}

}  // namespace
}  // namespace tailrace::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace tailrace::fuzz;
  FuzzedDataProvider input(data, size);
  input.PickValueInArray({play_sender, play_receiver, play_holder})(input);
  return 0;
}
