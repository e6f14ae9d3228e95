#pragma once

#include "run/root/runs.hpp"
#include "run/root/shutdown.hpp"
#include "run/watch/watch.hpp"

namespace tailrace::runner {

/// Answers `tailrace status` and `tailrace ctl`, from whichever host they ask.
class Requests {
 public:
  Requests(const Topology& topology, std::string domain, const Census& census, Herald& herald,
           const StartUp& start_up, Shutdown& shutdown, Scaler& scaler, Runs& runs,
           detail::Tree& tree, const Watch& watch)
      : topology_(topology),
        domain_(std::move(domain)),
        census_(census),
        herald_(herald),
        start_up_(start_up),
        shutdown_(shutdown),
        scaler_(scaler),
        runs_(runs),
        tree_(tree),
        watch_(watch) {}

  void hear(Rank from, const Asked& asked);
  /// As JSON, from what the census has now.
  std::string status() const;
  /// Returns when to call again at the latest.
  Clock::time_point tick();

 private:
  struct Client {
    Rank host = 0;
    std::uint64_t number = 0;
    Clock::time_point late_at{};
    std::function<Reply()> if_late{};
  };

  void act(std::uint64_t ticket, const Request& request);
  void start_or_stop(std::uint64_t ticket, const Request& request);
  void set_option(std::uint64_t ticket, const Request& request);
  /// Throws InputError unless the name is a device's or a replica's, and data is flowing.
  ReplicaId find_running(const std::string& name) const;
  /// Does nothing if that request has been answered already.
  void answer(std::uint64_t ticket, int exit_status, std::string text, std::string output = {});
  void answer_by(std::uint64_t ticket, Clock::duration patience, int exit_status, std::string text);

  const Topology& topology_;
  const std::string domain_;
  const Census& census_;
  Herald& herald_;
  const StartUp& start_up_;
  Shutdown& shutdown_;
  Scaler& scaler_;
  Runs& runs_;
  detail::Tree& tree_;
  const Watch& watch_;
  std::map<std::uint64_t, Client> clients_;  ///< By ticket.
  std::uint64_t last_ticket_ = 0;
};

}  // namespace tailrace::runner
