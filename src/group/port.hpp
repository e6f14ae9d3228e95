#pragma once

// A private line between a group's ranks, for what is built on groups. Ranks that open the same
// name on the same group are joined; opening sends nothing and waits for nobody. Messages that come
// before a port is opened, or between one opening and the next, wait for it. A port keeps its rank
// in the job, so it may outlive its Group. Thread-safe.
//
// Messages are whole, in order between each pair, and not copied on one host. There is no credit:
// whoever uses a port bounds its own traffic.
//
// Handlers run one at a time for each port, in order, with no lock held, and must neither block nor
// throw. They run on whichever thread is driving the links: one that waits in any call of this
// rank's groups or ports, or else the engine's. They never run inside open() or send(). While
// threads keep waiting, the engine only looks in every 0.5 to 4 ms; see hurry().

#include <functional>
#include <memory>
#include <string_view>
#include <tailrace/group.hpp>

namespace tailrace::detail {

class NodeCore;

class Port {
 public:
  /// Only the first is needed. All are destroyed once the port has closed.
  struct Handlers {
    std::function<void(int from, Message message)> message{};
    /// Once, after the last message from that rank; also for one that ended before the port opened.
    /// It comes for every rank that has been watched or sent to, or has sent, and may for others.
    /// `why` is Status::peer_lost, and names it. `died` is false if it left in order, or may have.
    std::function<void(int rank, bool died, const Result<>& why)> ended{};
    /// A message that send() had queued can never go, since it does not fit the pool that it would
    /// have to be copied to. Those for a rank that has ended are just dropped.
    std::function<void(int to, Message message, const Result<>& why)> unsent{};
    /// The node has closed. Nothing comes after this.
    std::function<void()> closed{};
    /// What comes after it has closed is dropped, not kept for the next opening.
    bool drops_late = false;
  };

  /// Throws Error if this rank has that name open already, or if the handle holds no group.
  static std::shared_ptr<Port> open(const Group& group, std::string_view name, Handlers handlers);
  /// Closes it. What has been queued still goes.
  virtual ~Port() = default;
  /// Afterwards no handler is running, unless this is called from one, and none will run again.
  virtual void close() noexcept = 0;

  virtual int rank() const noexcept = 0;
  virtual int size() const noexcept = 0;
  /// As Group::host_of(). Ranks of one host lend each other their buffers.
  virtual int host_of(int rank) const noexcept = 0;
  bool on_this_host(int other) const noexcept { return host_of(other) == host_of(rank()); }
  virtual const std::shared_ptr<NodeCore>& node() const noexcept = 0;

  /// Never waits: what the link cannot take yet is queued. `to` may be this rank. The first part's
  /// `source`, `type` and `kind` are the port's own, and arrive as 0; all else arrives as sent.
  /// Fails with Status::peer_lost or Status::closed, and then leaves the message as it was.
  virtual Result<> send(int to, Message&& message) = 0;
  /// Makes sure that the rank's end will be noticed, which may open a link. Fails if it has ended.
  virtual Result<> watch(int rank) = 0;

  /// Drives the links on this thread until `done()`, and returns false at the deadline or once the
  /// node has closed. `done` is called with no lock held: at first, and after any handler has run
  /// on any thread. An immediate deadline looks at the links once. Not for handlers.
  virtual bool wait(Deadline deadline, const std::function<bool()>& done) = 0;
  /// Something is awaited, but by no thread in wait(): the engine takes the links over at once.
  virtual void hurry() = 0;
};

}  // namespace tailrace::detail
