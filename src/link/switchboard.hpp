#pragma once

// Links between processes that learn of each other from a directory, and so need no meeting point.
// Nothing is open until it is asked for: a receiver's door, or a sender's call. A call makes a
// local link if the door is on this host, and a network link otherwise.
//
// Thread-safe. No call waits for a peer. Call it with no channel's lock held: adopt_out() and
// adopt_in() run under its locks, on the engine's thread or the caller's.

#include <functional>
#include <memory>
#include <string>

#include "link/door.hpp"
#include "link/rendezvous.hpp"

namespace tailrace::detail {

class Switchboard {
 public:
  /// A call came to nothing, and why. The peer may be dead, restarted or out of reach. It runs on
  /// the engine's thread, with no lock held. The call may first have given a link, which
  /// hung up before it had terms.
  using Missed = std::function<void(const std::string& why)>;

  /// `host.name` is what peers see in ReceiverTerms::name and InLink::sender().
  static std::shared_ptr<Switchboard> create(const LinkHost& host, const Reach& reach);
  virtual ~Switchboard() = default;

  /// The end's address is any text of up to 200 bytes, and names its channel. A switchboard has at
  /// most one sender and one receiver for each. The result keeps the switchboard alive.
  virtual std::shared_ptr<Rendezvous> enrol(EndInfo end) = 0;

  /// Starts to take calls for every receiver, enrolled now or later. A call for an address that has
  /// none is missed. Throws Error if it cannot listen.
  virtual Door open_door() = 0;
  /// Links the sender at `address` to the receiver at the same address behind the door.
  virtual void call(const std::string& address, const Door& door, Missed missed) = 0;
  /// Hangs up the network links with the node of that name, and takes no more from it. Silence
  /// alone never ends one, unless the node's `give_up_after` says so.
  virtual void cut_off(const std::string& peer) = 0;
  /// Once every end has left. Waits for the node's `linger` at most.
  virtual void close() noexcept = 0;
};

}  // namespace tailrace::detail
