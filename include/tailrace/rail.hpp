#pragma once

// How to carry network links over a medium of your own: implement RailKind, and name it in
// NetworkOptions::rails. The library adds framing, credit, striping, heartbeats, resumption, proof
// of the key and encryption.
//
// No call but resolve() may block. A rail or a listener gets one call at a time, from any thread. A
// RailKind may get several at once.

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <tailrace/error.hpp>
#include <vector>

#pragma GCC visibility push(default)
namespace tailrace {

/// A rail has ended, or could not be made.
class RailError : public Error {
 public:
  /// `hung_up` says that the far side closed or refused it, as opposed to being out of reach.
  RailError(const std::string& text, bool hung_up) : Error(text), hung_up_(hung_up) {}
  bool hung_up() const noexcept { return hung_up_; }

 private:
  bool hung_up_;
};

/// A reliable, ordered stream of bytes both ways. Destroying it hangs up.
///
/// After write() or read() has returned 0, the next such call starts with the same bytes at the
/// same address, and they stay in place until then or until the rail is destroyed. A rail may
/// therefore work on them in the background, and report them when it has finished.
class Rail {
 public:
  using Bytes = std::span<const std::byte>;

  virtual ~Rail() = default;

  /// Takes bytes from the front of the pieces, none of which is empty, and returns how many.
  /// Throws RailError if the rail has failed.
  virtual std::size_t write(std::span<const Bytes> pieces) = 0;
  /// Fills the front of `room`, and returns how many bytes it put there. Throws RailError once the
  /// rail has ended and all that had arrived has been read.
  virtual std::size_t read(std::span<std::byte> room) = 0;

  /// Watched for edges, of reading and of writing. One must come when a call that returned 0 could
  /// do more.
  virtual int descriptor() const = 0;
  /// Called before sleeping on the descriptor. Returning false has the calls made again first. No
  /// edge for reading is needed before `awaited` bytes, at least 1, have come.
  virtual bool arm(std::size_t /*awaited*/) { return true; }

  /// Other rails share the load, so what this one cannot send soon it should not take.
  virtual void keep_queue_short() {}
};

/// Takes the rails that others dial to one place.
class RailListener {
 public:
  virtual ~RailListener() = default;

  /// The next caller, or null. In that case an edge on the descriptor must announce the next.
  virtual std::unique_ptr<Rail> accept() = 0;
  virtual int descriptor() const = 0;
  /// What to dial in order to reach it.
  virtual std::string place() const = 0;
};

/// One of the things that an address's HOST:PORT, or its like, stands for.
struct RailPlace {
  std::string text;       ///< For listen() and dial().
  bool here = false;      ///< This host could listen there.
  bool loopback = false;  ///< No other host can reach it, so it needs no key.
};

/// A medium, and the scheme by which addresses name it.
class RailKind {
 public:
  virtual ~RailKind() = default;

  /// What its addresses start with, such as "tcp". They go on "://", its own text, in which there
  /// is no '/' or ',', and then optionally "/NAME".
  virtual std::string scheme() const = 0;
  /// At least one place, in the order to try them. Throws Error if the text names none.
  virtual std::vector<RailPlace> resolve(const std::string& text) = 0;
  /// Null if the place is taken. Throws Error for any other failure.
  virtual std::unique_ptr<RailListener> listen(const std::string& place) = 0;
  /// The rail may still be connecting: its calls then return 0. Throws Error on failure.
  virtual std::unique_ptr<Rail> dial(const std::string& place) = 0;

  /// A free place to listen at, on the path that leads to `place`. Without one, two ends can be
  /// linked only if one of them listens at the channel's own address.
  virtual std::string place_towards(const std::string& /*place*/) { return ""; }
};

}  // namespace tailrace
#pragma GCC visibility pop
