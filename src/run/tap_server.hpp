#pragma once

#include <list>
#include <optional>

#include "os/domain.hpp"
#include "os/events.hpp"
#include "run/replica.hpp"
#include "run/tap_protocol.hpp"

namespace tailrace::runner {

/// The supervisor's side of `tailrace tap`: it keeps the replicas told of who is tapping them. The
/// samples do not pass through it, and no call blocks.
class TapServer {
 public:
  /// It serves this host's replicas, unless another rank that shares the directory does.
  /// The root always does. Its sockets are watched under `tag`.
  TapServer(const std::string& domain, bool is_root, const Topology& topology,
            const RunState& state, Replicas& replicas, const os::EventSet& events,
            std::uint64_t tag);
  TapServer(const TapServer&) = delete;
  TapServer& operator=(const TapServer&) = delete;
  /// Tells the taps that are left how much they missed.
  ~TapServer();

  /// Takes in new taps, and what the others have said.
  void listen();
  /// Answers requests once the ports are known, and ends the taps whose replicas have ended.
  void tick(bool configured);

 private:
  struct Client {
    os::Fd socket;
    std::optional<TapRequest> request{};
    std::vector<Replica*> tapped{};  ///< Empty until the request is granted.
    std::uint64_t missed_before = 0;
  };

  /// Each returns false when the client is done with.
  static bool hear(Client& client);
  bool grant(Client& client);

  std::vector<Replica*> find_replicas(const std::string& name) const;
  std::uint32_t free_slot();
  static std::uint64_t missed_in_slot(const Client& client);
  static void withdraw(Client& client);

  os::DomainDirectory directory_;
  const Topology& topology_;
  const RunState& state_;
  Replicas& replicas_;
  const os::EventSet& events_;
  std::uint64_t tag_;
  os::Fd listener_;
  std::list<Client> clients_;
  std::uint32_t last_slot_ = 0;
};

}  // namespace tailrace::runner
