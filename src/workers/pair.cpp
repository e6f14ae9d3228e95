#include "workers/pair.hpp"

#include <fmt/core.h>

namespace tailrace::detail {
namespace {

std::string pair_domain(WorkerTicket ticket) { return fmt::format("worker-{:016x}", ticket); }

Enlistment pair_terms(WorkerTicket ticket, int rank, Reach reach, std::uint64_t other_host) {
  if (other_host == reach.host) reach.rails.clear();
  std::vector hosts(2, other_host);
  hosts[rank] = reach.host;
  // A master's pool may be full of arguments, which only the results can free.
  return {rank, std::move(hosts), pair_domain(ticket), std::move(reach),
          rank == WorkerPair::master};
}

}  // namespace

WorkerPair::WorkerPair(const std::shared_ptr<NodeCore>& node, WorkerTicket ticket, int rank,
                       Reach reach, std::uint64_t other_host)
    : group_(join_group(node, pair_terms(ticket, rank, std::move(reach), other_host), contact_)),
      calls_(group_) {}

void WorkerPair::clear(const os::DomainDirectory& own, WorkerTicket ticket) noexcept {
  try {
    const os::DomainDirectory domain = domain_beside(own, pair_domain(ticket));
    for (const std::string& entry : domain.list("")) domain.remove(entry);
    domain.sweep();  // It may have been empty.
  } catch (const std::exception&) {
    return;  // What is left is harmless.
  }
}

}  // namespace tailrace::detail
