#include "link/net/talk.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "link/net/tls.hpp"
#include "link/net/wire.hpp"
#include "link/protocol_error.hpp"
#include "os/text.hpp"

namespace tailrace::detail::net {

Talk::Talk(std::unique_ptr<Rail> rail, bool dialled, const Manners& manners,
           const std::shared_ptr<const Task>& keeper)
    : dialled_(dialled),
      manners_(manners),
      alert_(std::make_shared<Alert>()),
      task_(manners.engine, alert_,
            [](Alert& alert) {
              alert.raised = true;
              if (const auto alive = alert.keeper.lock()) alive->schedule();
            }),
      heartbeat_(manners.identity.heartbeat_ns),
      rail_(std::move(rail)) {
  alert_->keeper = keeper;
  alert_->raised = true;
  Greeting& own = greetings_[dialled ? 0 : 1];
  own.version = wire_version;
  own.flags = (dialled ? Greeting::dialled : 0U) | (manners.key ? Greeting::keyed : 0U) |
              (manners.encrypt ? Greeting::encrypts : 0U);
  own.nonce = random_digest();
  if (dialled) send(bytes_of(own));
  expect(Stage::greeting, sizeof own);
  say(manners.identity);
  task_.watch(rail_->descriptor(), true);
}

Talk::~Talk() { release(); }

std::unique_ptr<Rail> Talk::release() {
  if (rail_) task_.unwatch(rail_->descriptor());
  return std::move(rail_);
}

void Talk::send(std::span<const std::byte> bytes) {
  outgoing_.emplace_back(bytes.begin(), bytes.end());
}

void Talk::say(const Note& note) {
  std::vector<std::byte> bytes = encode(note);
  const auto length = static_cast<std::uint32_t>(bytes.size());
  bytes.insert(bytes.begin(), bytes_of(length).begin(), bytes_of(length).end());
  if (stage_ < Stage::length) return held_back_.push_back(std::move(bytes));
  outgoing_.push_back(std::move(bytes));
  task_.schedule();
}

bool Talk::flush() {
  while (!outgoing_.empty()) {
    const Rail::Bytes rest = std::span(outgoing_.front()).subspan(written_);
    const std::size_t count = rail_->write({&rest, 1});
    if (count == 0) {
      if (!rail_->arm(1)) task_.schedule();
      return false;
    }
    written_ = count == rest.size() ? 0 : written_ + count;
    if (written_ == 0) outgoing_.pop_front();
  }
  return true;
}

void Talk::expect(Stage stage, std::size_t size) {
  stage_ = stage;
  incoming_.resize(size);
  filled_ = 0;
}

bool Talk::fill() {
  while (filled_ < incoming_.size()) {
    const std::size_t count = rail_->read(std::span(incoming_).subspan(filled_));
    if (count == 0) return false;
    filled_ += count;
    const auto magic = Greeting().magic;
    if (stage_ == Stage::greeting &&
        std::memcmp(incoming_.data(), magic.data(), std::min(filled_, magic.size())) != 0) {
      throw Mismatch("the port is taken by something that is not Tailrace");
    }
  }
  return true;
}

std::optional<Note> Talk::hear() {
  // Only the engine's thread raises and lowers it.
  if (!alert_->raised) return std::nullopt;
  constexpr std::size_t most_unsent = 65536;
  if (outgoing_.size() > most_unsent) throw ProtocolError("it has stopped reading");
  for (;;) {
    // What a side said before it hung up explains more than the failure to write to it does.
    const bool filled = fill();
    if (filled && stage_ != Stage::turning) {
      if (std::optional<Note> note = step()) return note;
      continue;
    }
    if (!flush() || stage_ != Stage::turning) break;
    turn_to_notes();
  }
  alert_->raised = false;
  if (!rail_->arm(1)) task_.schedule();
  return std::nullopt;
}

/// Acts on what has been read.
std::optional<Note> Talk::step() {
  if (stage_ == Stage::greeting) {
    check_greeting();
  } else if (stage_ == Stage::proof) {
    check_proof();
  } else if (stage_ == Stage::length) {
    const auto length = record_at<std::uint32_t>(incoming_.data());
    if (length > note_limit) throw ProtocolError("it sent an overlong note");
    expect(Stage::note, length);
  } else {
    Note note = decode_note(incoming_);
    expect(Stage::length, sizeof(std::uint32_t));
    if (std::exchange(identified_, true)) return note;
    const auto* const identity = std::get_if<Identity>(&note);
    if (identity == nullptr) throw ProtocolError("it did not say who it is");
    if (identity->domain != manners_.identity.domain) {
      flush();
      throw Mismatch(fmt::format("it is in domain {}, and this node in {}",
                                 text::quoted(identity->domain),
                                 text::quoted(manners_.identity.domain)));
    }
    constexpr std::uint64_t shortest_ns = 1'000'000;
    heartbeat_ = std::chrono::nanoseconds(
        std::min(std::max(identity->heartbeat_ns, shortest_ns), manners_.identity.heartbeat_ns));
  }
  return std::nullopt;
}

void Talk::check_greeting() {
  const Greeting& own = greetings_[dialled_ ? 0 : 1];
  const Greeting& peers = greetings_[dialled_ ? 1 : 0] = record_at<Greeting>(incoming_.data());
  if (!dialled_) {
    send(bytes_of(own));
    flush();
  }
  const std::uint32_t differences = own.flags ^ peers.flags;
  if (peers.version != wire_version) {
    throw Mismatch(fmt::format("it speaks version {} of the wire format, and this node version {}",
                               peers.version, wire_version));
  }
  if ((differences & Greeting::dialled) == 0)
    throw Mismatch("the port is taken by something that echoes");
  if ((differences & Greeting::keyed) != 0) {
    throw Mismatch(manners_.key ? "it has no key, and this node has one"
                                : "it needs the domain's key: set TAILRACE_KEY_FILE");
  }
  if ((differences & Greeting::encrypts) != 0) {
    throw Mismatch(manners_.encrypt ? "it does not have `encrypt` set, and this node does"
                                    : "it has `encrypt` set, and this node does not");
  }
  if (!manners_.key) return expect(Stage::turning, 0);
  if (dialled_) send(signature("dialler"));
  expect(Stage::proof, sizeof(Digest));
}

// The dialler goes first, so a stranger gets nothing to guess the key from.
void Talk::check_proof() {
  const bool right = same_digest(record_at<Digest>(incoming_.data()),
                                 signature(dialled_ ? "listener" : "dialler"));
  if (!dialled_) send(right ? signature("listener") : Digest{});
  if (right) return expect(Stage::turning, 0);
  flush();
  throw Mismatch("its key is not the same as this node's");
}

void Talk::turn_to_notes() {
  if (manners_.encrypt) rail_ = encrypted(std::move(rail_), signature("tls"), dialled_);
  for (auto& note : std::exchange(held_back_, {})) outgoing_.push_back(std::move(note));
  expect(Stage::length, sizeof(std::uint32_t));
}

Digest Talk::signature(std::string_view label) const {
  return manners_.key.sign(label, bytes_of(greetings_));
}

}  // namespace tailrace::detail::net
