#pragma once

#include <list>
#include <string>

#include "os/domain.hpp"
#include "os/events.hpp"
#include "run/replica.hpp"

namespace tailrace::runner {

/// Holds a domain for one run, and answers `tailrace status` there. Connecting is the question; the
/// answer is JSON, cut into packets, and then a hang-up. No call blocks.
class StatusServer {
 public:
  /// Its sockets are watched under `tag`. Throws InputError if a living run has the domain.
  StatusServer(const std::string& domain, Replicas& replicas, const os::EventSet& events,
               std::uint64_t tag);
  StatusServer(const StatusServer&) = delete;
  StatusServer& operator=(const StatusServer&) = delete;
  /// Also clears away what killed devices left in the domain.
  ~StatusServer();

  /// Takes in new questions.
  void accept();
  /// Answers those that can be answered, and returns when to call again at the latest.
  Clock::time_point tick();

 private:
  struct Client {
    os::Fd socket;
    Clock::time_point asked;
    std::string answer{};
    std::size_t sent = 0;
  };

  void claim_domain();
  static bool send_answer(Client& client);

  os::DomainDirectory directory_;
  Replicas& replicas_;
  const os::EventSet& events_;
  std::uint64_t tag_;
  os::Fd listener_;
  std::list<Client> clients_;
};

}  // namespace tailrace::runner
