#pragma once

// A publication crosses to each host once. The subscriber whose link brings a body lends it, over
// local links, to the other subscribers that the sender named. Nothing depends on that: the sender
// keeps the body, and sends it again to any of them that does not say that it came.
//
// lend() is thread-safe, and takes only a leaf lock. All else runs on the engine.

#include <deque>
#include <functional>
#include <list>
#include <map>
#include <mutex>

#include "link/net/wire.hpp"
#include "link/rendezvous.hpp"

namespace tailrace::detail::net {

class Siblings : public std::enable_shared_from_this<Siblings> {
 public:
  using Deliver = std::function<void(std::uint64_t number, Buffer body)>;

  /// Bodies for the network link `link` go to `deliver`. Null if this node cannot have local links.
  static std::shared_ptr<Siblings> create(const LinkHost& host, std::uint64_t link,
                                          Deliver deliver);
  Siblings(LinkHost host, Deliver deliver) : host_(std::move(host)), deliver_(std::move(deliver)) {}

  void lend(const Rider& rider, Buffer body);

 private:
  struct Neighbour {
    std::unique_ptr<OutLink> link;
    std::deque<Message> bodies;
    Clock::time_point give_up_at;
  };

  EndInfo end_for(std::uint64_t link, bool sends) const;
  void service();
  void call_on(std::uint64_t link, Neighbour& neighbour);
  bool pass_on(Neighbour& neighbour);
  bool take_from(InLink& link);

  const LinkHost host_;
  const Deliver deliver_;
  const std::shared_ptr<const os::Bell> bell_ = std::make_shared<const os::Bell>();
  std::shared_ptr<Task> task_;
  std::shared_ptr<Rendezvous> door_;
  std::list<std::unique_ptr<InLink>> lenders_;
  std::map<std::uint64_t, Neighbour> neighbours_;

  std::mutex mutex_;
  std::vector<std::pair<Rider, Buffer>> to_lend_;
};

}  // namespace tailrace::detail::net
