#pragma once

// A node's way to other hosts. It does nothing, and reads no key, until an address needs it.
// Thread-safe.

#include <map>
#include <mutex>
#include <tailrace/network.hpp>

#include "link/exchange.hpp"
#include "link/local/ledger.hpp"
#include "link/rendezvous.hpp"
#include "progress/wait.hpp"

namespace tailrace::detail {

namespace net {
class Key;
class LinkMaker;
class Venue;
struct Manners;
}  // namespace net

class Network {
 public:
  /// Throws Error if the options make no sense.
  Network(const LinkHost& host, NetworkOptions options);

  bool encrypts() const noexcept { return options_.encrypt; }
  bool has_scheme(std::string_view scheme) const;
  /// `rails` is the address without the channel's name.
  std::shared_ptr<Rendezvous> meet(const std::string& rails, const std::string& name, EndInfo end);
  /// For a switchboard, whose door will have that id.
  std::shared_ptr<Exchange> exchange(const Reach& reach, std::uint64_t door);

  /// The calling thread is about to wait, so what it has left to be packed goes now.
  void end_burst();
  /// Frees the buffers that receivers have taken. With `arm`, that goes on in the background.
  void collect(bool arm);
  /// Who has yet to take how much: of the pool's buffers, or of all if it is null.
  void add_debtors(const BlockOwner* pool, std::vector<Ledger::Debtor>& debtors);

  /// Once every end has closed. Waits for `linger` at most.
  void close() noexcept;

 private:
  std::shared_ptr<const net::Manners> manners(net::Key key, bool encrypt) const;

  const LinkHost host_;
  NetworkOptions options_;
  const std::shared_ptr<net::LinkMaker> maker_;
  Hint used_;

  std::mutex mutex_;
  std::shared_ptr<const net::Manners> manners_;
  std::map<std::string, std::shared_ptr<net::Venue>> venues_;
};

}  // namespace tailrace::detail
