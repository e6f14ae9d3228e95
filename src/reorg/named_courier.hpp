#pragma once

// The two sides of a pipeline share only a name. Each member takes links on a channel named after
// it: on its host, and at the network address if there is one. Until a member knows the other side,
// and so its own peers, it also waits in a *lobby*, where senders greet receivers. Whoever has been
// greeted greets its peers, so every member is found, and none is needed but by its peers.
//
// Whoever holds `driving_` reads the links, calls the listener and the rendezvous, and alone erases
// wires. `mutex_` guards all else. The order is `driving_`, then the hub's lock or a rendezvous's,
// then `mutex_`. The engine has always either armed the links or set itself a timer.

#include <deque>
#include <map>
#include <mutex>

#include "link/rendezvous.hpp"
#include "progress/wait.hpp"
#include "reorg/courier.hpp"

namespace tailrace::detail::reorg {

class NamedCourier final : public Courier, public std::enable_shared_from_this<NamedCourier> {
 public:
  NamedCourier(std::shared_ptr<NodeCore> node, std::string address, std::string name, int self,
               Listener& listener);
  void open();

  void begin() override;
  Result<> reach(int member) override;
  void keep(int member) override;
  void stop_searching() override;
  void send(int member, Message note) override;
  bool near(int member) override;

  void look() override;
  void hand_over() override;
  void close() noexcept override;

 private:
  /// A link, in or out.
  struct Wire {
    std::unique_ptr<InLink> in{};
    std::unique_ptr<OutLink> out{};
    std::shared_ptr<Task> task{};
    int member = stranger;
    bool network = false;
    bool lobby = false;
    bool opened = false;  ///< Its terms have been seen.
    bool hung_up = false;
    bool unsettled = false;  ///< It may have bytes that only a call will write.
  };
  /// The way to one member. Wires are known by their numbers, which start at 1.
  struct Lane {
    std::uint64_t out = 0;
    std::uint64_t kept_in = 0;
    bool network = false;
    std::deque<Message> queue{};
  };
  using Lock = std::unique_lock<std::mutex>;

  std::shared_ptr<Rendezvous> join(bool network, int member, bool sends);
  void adopt(Wire wire);
  void service(std::uint64_t number);
  void run();
  void make_calls();

  void drive(bool arm);
  bool tend_in(Lock& lock, std::uint64_t number, Wire& wire, bool arm);
  bool tend_out(Lock& lock, std::uint64_t number, Wire& wire, bool arm);
  static bool put(Wire& wire, Message& note);

  const std::shared_ptr<NodeCore> node_;
  const std::string address_;
  const std::string name_;
  const int self_;
  const std::uint32_t host_;
  Listener& listener_;
  const std::shared_ptr<const os::Bell> bell_ = std::make_shared<const os::Bell>();
  std::unique_ptr<Task> task_;
  Hint looked_;

  std::mutex driving_;
  std::vector<std::shared_ptr<Rendezvous>> rendezvous_;
  std::shared_ptr<Rendezvous> lobby_;
  std::uint64_t hearing_ = 0;  ///< The wire whose note the listener has in hand.

  std::mutex mutex_;
  bool begun_ = false;
  bool closed_ = false;
  bool searching_ = true;
  std::uint64_t last_number_ = 0;
  std::map<std::uint64_t, Wire> wires_;
  std::map<int, Lane> lanes_;
  std::vector<int> to_call_;
  std::vector<std::pair<Status, std::string>> complaints_;
};

}  // namespace tailrace::detail::reorg
