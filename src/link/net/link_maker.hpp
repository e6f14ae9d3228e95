#pragma once

#include <mutex>
#include <vector>

#include "link/local/ledger.hpp"
#include "link/net/notes.hpp"
#include "link/net/session.hpp"
#include "link/rendezvous.hpp"

namespace tailrace::detail::net {

class Outbound;

/// Makes a node's network links, and knows which of them send. Thread-safe; a session's lock is
/// taken under its own.
class LinkMaker {
 public:
  LinkMaker(LinkHost host, Clock::duration give_up_after)
      : host_(std::move(host)), give_up_after_(give_up_after) {}

  /// Completes the terms, starts a session with no rail, and gives its link to `owner`. With none,
  /// the link just ends its stream.
  std::shared_ptr<Session> make(SessionTerms terms, const Party& own, const Party& peer,
                                const EndInfo* owner);

  /// As the calls of Outbound, on each.
  void flush();
  void collect(bool arm);
  void add_debtors(const BlockOwner* pool, std::vector<Ledger::Debtor>& debtors);

 private:
  template <class Visit>
  void for_each_sender(Visit visit);

  const LinkHost host_;
  const Clock::duration give_up_after_;
  std::mutex mutex_;
  std::vector<std::weak_ptr<Outbound>> senders_;
};

}  // namespace tailrace::detail::net
