// Plays the far end of a rail: a caller at a listener, a sender, or a receiver. Frames are mostly
// well formed, so that they get past the first checks, and they arrive in pieces of any size.

#include <fuzzer/FuzzedDataProvider.h>

#include <algorithm>

#include "link/local/ledger.hpp"
#include "link/net/inbound.hpp"
#include "link/net/outbound.hpp"
#include "link/net/roster.hpp"
#include "link/net/talk.hpp"
#include "memory/pool.hpp"
#include "memory_file.hpp"

namespace tailrace::fuzz {
namespace {

using namespace detail;
using namespace detail::net;
using Source = FuzzedDataProvider;

constexpr std::size_t landing_size = std::size_t{1} << 20U;

/// An engine that runs nothing, since its one thread is kept busy: each input then plays the same.
struct Stage {
  Stage() { hold.schedule(); }

  struct Blocker {
    void block() const {
      for (;;) nothing.wait(Deadline::never());
    }
    os::EventSet nothing;
  };
  std::shared_ptr<Engine> engine = std::make_shared<Engine>();
  std::shared_ptr<Blocker> blocker = std::make_shared<Blocker>();
  Task hold{engine, blocker, &Blocker::block};
  std::shared_ptr<Pool> pool = std::make_shared<Pool>(landing_size, false);
  LinkHost host{os::DomainDirectory("default"), "healthy", engine,
                Ledger::create(engine),         nullptr,   pool};
  std::shared_ptr<const os::Bell> bell = std::make_shared<const os::Bell>();
};

Stage& stage() {
  static Stage* const instance = new Stage;  // Its engine is still running at exit.
  return *instance;
}

class Script final : public Rail {
 public:
  Script(std::vector<std::byte> bytes, std::size_t step) : bytes_(std::move(bytes)), step_(step) {}

  std::size_t write(std::span<const Bytes> pieces) override {
    require(!pieces[0].empty(), "no piece is empty");
    return pieces[0].size();
  }
  std::size_t read(std::span<std::byte> room) override {
    require(!room.empty(), "a read has room");
    const std::size_t count = std::min({room.size(), bytes_.size() - at_, step_});
    std::copy_n(bytes_.begin() + static_cast<std::ptrdiff_t>(at_), count, room.begin());
    at_ += count;
    return count;
  }
  int descriptor() const override { return stage().bell->descriptor().get(); }

 private:
  std::vector<std::byte> bytes_;
  std::size_t at_ = 0;
  std::size_t step_;
};

std::uint64_t mostly_below(Source& input, std::uint64_t usual) {
  return input.ConsumeIntegral<std::uint8_t>() == 255
             ? input.ConsumeIntegral<std::uint64_t>()
             : input.ConsumeIntegralInRange<std::uint64_t>(0, usual);
}

std::unique_ptr<Rail> script_of(Source& input, const ByteRun& run) {
  std::vector<std::byte> bytes(run.span().begin(), run.span().end());
  if (!bytes.empty() && input.ConsumeBool()) {
    bytes[input.ConsumeIntegralInRange<std::size_t>(0, bytes.size() - 1)] ^=
        std::byte{input.ConsumeIntegral<std::uint8_t>()};
  }
  return std::make_unique<Script>(std::move(bytes), input.ConsumeBool() ? 7 : 4096);
}

void add_filler(ByteRun& run, std::size_t size) {
  if (size != 0) std::memset(run.extend(size), 1, size);
}

void add_frame(Source& input, ByteRun& run) {
  FrameHead head{static_cast<FrameType>(1 + mostly_below(input, 3)), 0, mostly_below(input, 4),
                 128 * mostly_below(input, 4)};
  ByteRun content;
  if (head.type == FrameType::table) {
    head.detail = 1 + mostly_below(input, 1);
    for (std::uint64_t parts = 1 + mostly_below(input, 2) % 4; parts != 0; --parts) {
      PartRecord record{};
      record.bits = input.ConsumeIntegral<std::uint8_t>();
      record.user_size = static_cast<std::uint16_t>(mostly_below(input, 2));
      record.inline_size = static_cast<std::uint16_t>(mostly_below(input, inline_limit));
      content.append(bytes_of(record));
      add_filler(content, record.user_size % 256);
      (record.bits & PartRecord::in_body) != 0
          ? content.append(bytes_of(128 * mostly_below(input, 2)))
          : add_filler(content, record.inline_size % 256);
    }
  } else if (head.type == FrameType::standing) {
    const auto few = [&] { return mostly_below(input, 5); };
    content.append(bytes_of(Standing{few(), few(), static_cast<std::uint32_t>(few()), 0, few(),
                                     few(), few(), 100 * few(), few()}));
  } else {
    head.detail = 128 * mostly_below(input, 3);
    add_filler(content, 128 * mostly_below(input, 3) % 4096);
  }
  head.length = static_cast<std::uint32_t>(content.size());
  run.append(bytes_of(head));
  if (head.type == FrameType::chunk) add_filler(run, read_ahead - sizeof head);
  run.append(content.span());
}

/// Gives a session the engine's round, on this thread.
void feed(Source& input, Session& session) {
  ByteRun run;
  for (std::uint64_t frames = mostly_below(input, 8) % 16; frames != 0; --frames)
    add_frame(input, run);
  session.add_rail(mostly_below(input, 1) % rail_limit, script_of(input, run));
  session.try_round();
}

SessionTerms terms_of(Source& input) {
  return {.id = 1,
          .address = "fuzz",
          .peer = "fuzz",
          .heartbeat = std::chrono::hours(1),
          .give_up_after = Clock::duration::max(),
          .window = 4096,
          .at_least_once = input.ConsumeBool(),
          .bell = stage().bell,
          .keeper = {}};
}

void be_a_sender(Source& input) {
  const auto session = std::make_shared<Inbound>(terms_of(input), stage().host, false);
  session->start(stage().engine);
  for (int round = 0; round < 4; ++round) {
    feed(input, *session);
    for (Message message; session->take(message) == Take::message; message = {}) {
      for (const Part& part : message)
        require(std::ranges::count(part.payload.view(), std::byte{0xee}) <=
                    std::ssize(part.payload.view()),
                "a payload can be read");
    }
  }
  session->leave();
}

void be_a_receiver(Source& input) {
  const auto session = std::make_shared<Outbound>(terms_of(input), landing_size);
  session->start(stage().engine);
  std::uint64_t put = 0;
  for (int round = 0; round < 4; ++round) {
    Message message({}, stage().pool->allocate(input.ConsumeIntegralInRange<std::size_t>(1, 2000),
                                               Pool::Effort::grow));
    put += session->try_put(message) ? 1 : 0;
    feed(input, *session);
  }
  session->abandon();
  const std::uint64_t queued = session->queued();
  const Remains remains = session->recover();
  require(queued <= put && remains.untaken.size() + remains.died_holding == queued,
          "every message is accounted for");
}

void be_a_caller(Source& input) {
  static const Manners manners{Key(""), false, {"default", 1'000'000'000}, stage().engine};
  ByteRun run;
  run.append(bytes_of(Greeting{.version = wire_version, .flags = Greeting::dialled}));
  for (int notes = 0; notes < 8 && input.remaining_bytes() != 0; ++notes) {
    const Party party{
        .end = mostly_below(input, 3), .channel = "a", .node = "b", .sends = input.ConsumeBool()};
    std::vector<std::byte> note = encode(notes == 0 ? Note(manners.identity) : Enrol{party});
    if (notes != 0 && input.ConsumeBool())
      note = input.ConsumeBytes<std::byte>(input.ConsumeIntegral<std::uint8_t>());
    run.append(bytes_of(static_cast<std::uint32_t>(note.size())));
    run.append(note);
  }
  Talk talk(script_of(input, run), false, manners, nullptr);
  Roster roster([](std::uint64_t, const Note& note) { decode_note(encode(note)); });
  try {
    for (std::uint64_t count = 0; const std::optional<Note> note = talk.hear();)
      roster.hear(++count % 3, *note);
  } catch (const Error&) {
    return;
  }
}

}  // namespace
}  // namespace tailrace::fuzz

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace tailrace::fuzz;
  FuzzedDataProvider input(data, size);
  input.PickValueInArray({be_a_sender, be_a_receiver, be_a_caller})(input);
  require(stage().pool->allocated() == 0, "all memory comes back");
  return 0;
}
