#pragma once

#include <map>
#include <string>

#include "cluster/line.hpp"
#include "cluster/tree.hpp"
#include "os/domain.hpp"
#include "os/events.hpp"
#include "run/control.hpp"

namespace tailrace::runner {

/// The root's socket in its domain's directory, and how those of other ranks start.
inline constexpr std::string_view root_desk = "supervisor";
inline constexpr std::string_view other_desks = "supervisor-host-";

/// Where `tailrace status` and `tailrace ctl` reach a run. A client sends one Request, which goes
/// to the root, and gets one Reply. The root's desk also holds the domain for its run. No call
/// blocks.
class Desk {
 public:
  /// Its sockets are watched under `tag`. Throws InputError if a living run has the domain.
  Desk(const std::string& domain, detail::Tree& tree, const os::EventSet& events,
       std::uint64_t tag);
  Desk(const Desk&) = delete;
  Desk& operator=(const Desk&) = delete;
  /// Also clears away what killed devices left in the domain.
  ~Desk();

  /// Takes in new clients, and what they have said.
  void listen();
  void answer(const Reply& reply);

 private:
  void claim_domain();
  bool serve(std::uint64_t number, detail::Line& client);

  os::DomainDirectory directory_;
  detail::Tree& tree_;
  const os::EventSet& events_;
  std::uint64_t tag_;
  std::string entry_;
  os::Fd listener_;
  std::map<std::uint64_t, detail::Line> clients_;
  std::uint64_t last_client_ = 0;
};

}  // namespace tailrace::runner
