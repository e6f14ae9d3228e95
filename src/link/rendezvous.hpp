#pragma once

// How the ends of a channel find each other, whichever starts first.

#include <functional>
#include <map>
#include <memory>
#include <string>

#include "link/link.hpp"
#include "link/terms.hpp"
#include "os/domain.hpp"
#include "os/events.hpp"

namespace tailrace::detail {

class BlockOwner;
class Ledger;
class Network;
class Pool;
class Switchboard;
struct ChannelCounters;

/// What all of a node's links share.
struct LinkHost {
  os::DomainDirectory domain;
  std::string name;
  std::shared_ptr<Engine> engine;
  std::shared_ptr<Ledger> ledger;
  const BlockOwner* pool = nullptr;  ///< Only ever compared, to tell the node's own buffers.
  std::shared_ptr<Pool> landing{};   ///< Where payloads from other hosts go.
  std::shared_ptr<Network> network{};
};

/// What every end of a channel must agree on, and which of its receivers this end is.
struct ChannelShape {
  Pattern pattern = Pattern::push;
  std::uint32_t receivers = 0;  ///< By-frame only, as is the index.
  std::uint32_t index = 0;
  bool sends = false;

  /// Why the two ends cannot share a channel, or "".
  std::string disagreement(const ChannelShape& other) const;
  /// An end of a request or a pair channel is two halves, one each way, whose index is its side.
  bool links_with(const ChannelShape& other) const noexcept {
    return sends != other.sends && (pattern < Pattern::request || index != other.index);
  }
  /// Why this end is one too many beside those that agree with it, or "".
  std::string crowding(const std::vector<ChannelShape>& others) const;
};

/// One end of a channel. The callbacks run on any thread, possibly before meet() has returned.
struct EndInfo {
  std::string address;
  ChannelShape shape;
  bool at_least_once = false;  ///< A sender's choice.
  std::size_t window = 0;      ///< A receiver's overrides its sender's, unless it is 0.
  Overflow overflow = Overflow::block;
  bool follows_stalls = false;
  std::shared_ptr<const os::Bell> bell{};

  std::function<void(std::unique_ptr<OutLink>)> adopt_out{};
  std::function<void(std::unique_ptr<InLink>)> adopt_in{};
  /// A peer came, but no link could be made.
  std::function<void(Status, std::string)> complain{};

  Filter filter{};            ///< A subscriber's, for its terms.
  Compression compression{};  ///< A sender's. Links know nothing of it.
  std::string name{};         ///< What peers call this end, if not by its node's name.
  /// A receiver's stream does not end while what this returns is alive. It is for links that let
  /// their sender go ahead before they are adopted.
  std::function<std::shared_ptr<void>()> hold_open{};

  // For an end of a topology, whose links are made only when they are needed.

  /// Takes the place of the address's scheme.
  std::shared_ptr<Switchboard> switchboard{};
  /// The end needs a link with that peer. It is called under the end's lock.
  std::function<void(const std::string& peer)> call{};
  /// A sender closes a link that has been idle for this long, unless it is 0.
  Clock::duration idle_timeout{};
  /// A sender keeps all its streams open until none has anything to hand over to another, or until
  /// none has been silent, or had anything acknowledged, for this long. With 0 it ends each as soon
  /// as it can.
  Clock::duration takeover_patience{};
  /// A receiver takes a sender whose heartbeats have stopped for held back, for this long.
  Clock::duration silence_excused{};
  /// A receiver lets what comes from another host pass the limit of its pool.
  bool overdraws = false;
  /// Where the end counts what passes between it and a peer. The counters outlive its links.
  std::function<ChannelCounters*(const std::string& peer)> counters_of{};
};

/// An end can be found, and is given links, until it leaves.
class Rendezvous {
 public:
  virtual ~Rendezvous() = default;
  virtual void leave() noexcept = 0;
  /// Before leave(), for a sender that is ending its stream: links that are still being made for it
  /// are to end theirs too.
  virtual void retire() noexcept {}
};

/// Picks the kind of link by the address. Throws Error if the address is malformed, or if a living
/// end disagrees with this one.
std::shared_ptr<Rendezvous> meet(const LinkHost& host, EndInfo end);

}  // namespace tailrace::detail
