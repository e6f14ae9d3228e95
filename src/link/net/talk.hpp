#pragma once

// A rail before it joins a link, or one to a meeting point: greetings, proofs of the key, TLS if it
// is wanted, and then notes. It never reads past what it needs, and a stranger costs it a few
// hundred bytes. Not thread-safe: it is under its venue's lock.

#include <deque>
#include <optional>
#include <tailrace/rail.hpp>

#include "link/net/key.hpp"
#include "link/net/notes.hpp"
#include "progress/engine.hpp"
#include "progress/wait.hpp"

namespace tailrace::detail::net {

/// The far side is not one that this node can talk to, and trying again will not help by itself.
class Mismatch : public Error {
 public:
  using Error::Error;
};

/// What a node's talks have in common.
struct Manners {
  Key key;
  bool encrypt = false;
  Identity identity;
  std::shared_ptr<Engine> engine;
};

/// The same in every version, so that two can tell each other theirs.
struct Greeting {
  enum Flag : std::uint32_t { dialled = 1, keyed = 2, encrypts = 4 };

  std::array<char, 8> magic{'T', 'A', 'I', 'L', 'R', 'A', 'C', 'E'};
  std::uint32_t version = 0;
  std::uint32_t flags = 0;
  Digest nonce{};
};

class Talk {
 public:
  /// The longest that a caller has to prove itself and say what it wants, or a callee to answer.
  static constexpr auto patience = std::chrono::seconds(5);

  /// `keeper` is scheduled whenever hear() may have news.
  Talk(std::unique_ptr<Rail> rail, bool dialled, const Manners& manners,
       const std::shared_ptr<const Task>& keeper);
  Talk(const Talk&) = delete;
  Talk& operator=(const Talk&) = delete;
  ~Talk();

  /// Goes once the far side has proved itself. A failure is left for hear() to report.
  void say(const Note& note);
  /// Goes on with the handshake and with writing. Call it until it gives nothing. Throws RailError,
  /// Mismatch or ProtocolError.
  std::optional<Note> hear();
  /// Goes on with writing alone, and returns whether all has gone. Throws RailError.
  bool flush();

  bool greeted() const noexcept { return stage_ != Stage::greeting; }
  bool proven() const noexcept { return stage_ > Stage::proof; }
  /// The shorter of the two sides' intervals, once a note has been heard.
  Clock::duration heartbeat() const noexcept { return heartbeat_; }
  std::unique_ptr<Rail> release();

  const Clock::time_point begun = Clock::now();

 private:
  enum class Stage : std::uint8_t { greeting, proof, turning, length, note };
  struct Alert {
    std::weak_ptr<const Task> keeper;
    Hint raised;
  };

  void send(std::span<const std::byte> bytes);
  void expect(Stage stage, std::size_t size);
  bool fill();
  std::optional<Note> step();
  void check_greeting();
  void check_proof();
  void turn_to_notes();
  Digest signature(std::string_view label) const;

  const bool dialled_;
  const Manners& manners_;
  const std::shared_ptr<Alert> alert_;
  const Task task_;
  Stage stage_ = Stage::greeting;
  std::array<Greeting, 2> greetings_;  ///< The dialler's first.
  bool identified_ = false;
  Clock::duration heartbeat_;

  std::vector<std::vector<std::byte>> held_back_;
  std::deque<std::vector<std::byte>> outgoing_;
  std::size_t written_ = 0;
  std::vector<std::byte> incoming_;
  std::size_t filled_ = 0;
  std::unique_ptr<Rail> rail_;  // Last, so that it goes before the memory that it may be using.
};

}  // namespace tailrace::detail::net
