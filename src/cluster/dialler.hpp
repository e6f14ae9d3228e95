#pragma once

// A process's side of the directory: it looks peers up, calls them, and keeps calling until they
// answer or have gone. Thread-safe. Its lock is a leaf, so an end may ask under its own; the work
// is done on the engine.

#include <functional>
#include <map>
#include <mutex>
#include <set>

#include "cluster/protocol.hpp"
#include "link/switchboard.hpp"

namespace tailrace::detail {

class Dialler : public std::enable_shared_from_this<Dialler> {
 public:
  /// To the supervisor. It is called on the engine's thread.
  using Say = std::function<void(const Answer& answer)>;

  static std::shared_ptr<Dialler> create(const std::shared_ptr<Engine>& engine,
                                         std::shared_ptr<Switchboard> switchboard, Say say);
  Dialler(std::shared_ptr<Switchboard> switchboard, Say say)
      : switchboard_(std::move(switchboard)), say_(std::move(say)) {}

  /// The sender at `address` wants a link to that receiver.
  void call(const std::string& address, const std::string& peer);
  /// Some receiver of this process wants a link from that sender.
  void summon(const std::string& peer);

  void hear(const Found& found);
  /// The peer will not come back, so it is never called again.
  void forget(const std::string& peer);

 private:
  struct Peer {
    Door door{};
    bool stale = false;                 ///< The door has missed a call since it was found.
    std::set<std::string> addresses{};  ///< Whose calls are still to be made.
    Clock::time_point due{};
    unsigned misses = 0;
    bool gone = false;
  };

  void service();
  void note_miss(const std::string& address, const std::string& name, std::uint64_t door,
                 const std::string& why);

  const std::shared_ptr<Switchboard> switchboard_;
  const Say say_;
  std::unique_ptr<Task> task_;
  std::mutex mutex_;
  std::map<std::string, Peer> peers_;
  std::set<std::string> wanted_;  ///< The peers that have calls to be made.
  std::set<std::string> summons_;
};

}  // namespace tailrace::detail
