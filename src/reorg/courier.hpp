#pragma once

// Carries one connection's notes between members, whole and in order between each pair.
// Thread-safe.
//
// reach(), keep(), stop_searching(), send() and near() never wait, never call the listener, and may
// be called under the hub's lock. The others may not.

#include <memory>
#include <string>
#include <tailrace/message.hpp>
#include <tailrace/reorg.hpp>

namespace tailrace::detail {
class NodeCore;
class Port;
}  // namespace tailrace::detail

namespace tailrace::detail::reorg {

class Courier {
 public:
  /// Stands for whoever of the other side is searching too.
  static constexpr int stranger = -1;

  /// Its calls come one at a time, with no lock held, on the engine's thread or inside look().
  class Listener {
   public:
    virtual void hear(int member, Message note) = 0;
    /// What is sent to the member from now on takes a new way, and what was sent may be lost.
    virtual void reached(int member) = 0;
    /// After its last note. `why` may be empty.
    virtual void lost(int member, const std::string& why) = 0;
    virtual void complain(Status status, const std::string& why) = 0;

   protected:
    ~Listener() = default;
  };

  /// Within a group, whose port the listener hears by itself.
  static std::shared_ptr<Courier> over(std::shared_ptr<Port> port);
  /// Between the sides of a pipeline. Throws Error if it cannot listen at the address.
  static std::shared_ptr<Courier> by_name(const std::shared_ptr<NodeCore>& node,
                                          const std::string& address, const std::string& name,
                                          int self, Listener& listener);
  virtual ~Courier() = default;

  /// The listener is ready.
  virtual void begin() {}
  /// Begins to make a way to the member. Fails if it is known to have ended.
  virtual Result<> reach(int member) = 0;
  /// From within hear(): this note's sender is the member from now on, and no successor of it.
  virtual void keep(int /*member*/) {}
  /// The other side has been found.
  virtual void stop_searching() {}
  /// A note that has no way to go is dropped.
  virtual void send(int member, Message note) = 0;
  /// Whether a member that is kept can be lent shared memory.
  virtual bool near(int member) = 0;

  /// Passes on what has come, on this thread. While such calls keep coming, the engine only looks
  /// in now and then.
  virtual void look() = 0;
  /// The caller of look() is going to sleep.
  virtual void hand_over() = 0;
  /// Notes that have been sent still arrive.
  virtual void close() noexcept {}
};

}  // namespace tailrace::detail::reorg
