#include "link/net/network.hpp"

#include <algorithm>

#include "link/net/link_maker.hpp"
#include "link/net/network_exchange.hpp"
#include "link/net/outbound.hpp"
#include "link/net/venue.hpp"
#include "link/ucx/ucx.hpp"
#include "os/tcp.hpp"

namespace tailrace::detail {
namespace {

class Enrolment final : public Rendezvous {
 public:
  Enrolment(std::shared_ptr<net::Venue> venue, std::uint64_t end, Clock::duration linger)
      : venue_(std::move(venue)), end_(end), linger_(linger) {}
  ~Enrolment() override { leave(); }

  void leave() noexcept override { venue_->remove(end_); }
  void retire() noexcept override { venue_->retire(end_, Clock::now() + linger_); }

 private:
  const std::shared_ptr<net::Venue> venue_;
  const std::uint64_t end_;
  const Clock::duration linger_;
};

}  // namespace

Network::Network(const LinkHost& host, NetworkOptions options)
    : host_(host),
      options_(std::move(options)),
      maker_(std::make_shared<net::LinkMaker>(host, options_.give_up_after)) {
  if (options_.heartbeat < std::chrono::milliseconds(1) ||
      options_.heartbeat > std::chrono::hours(1)) {
    throw Error("a node's `heartbeat` must be from a millisecond to an hour");
  }
  options_.linger = std::clamp<Clock::duration>(options_.linger, {}, std::chrono::hours(24 * 365));
  options_.rails.push_back(os::tcp_rails());
  options_.rails.push_back(ucx_rails());
}

bool Network::has_scheme(std::string_view scheme) const {
  return net::kind_named(options_.rails, scheme) != nullptr;
}

std::shared_ptr<Rendezvous> Network::meet(const std::string& rails, const std::string& name,
                                          EndInfo end) {
  std::vector<net::Route> routes = net::resolve_routes(options_.rails, rails);
  net::Party party = net::party_of(host_, name, end);
  party.on_loopback = true;
  std::string places;
  for (const net::Route& route : routes) {
    party.on_loopback = party.on_loopback && route.loopback();
    for (const RailPlace& place : route.places)
      places += route.kind->scheme() + "://" + place.text + ",";
  }

  std::unique_lock lock(mutex_);
  if (!manners_) manners_ = manners(net::Key(options_.key_file), options_.encrypt);
  if (!manners_->key && (!party.on_loopback || options_.encrypt)) {
    throw Error(std::string(options_.encrypt ? "`encrypt`" : "any address but loopback") +
                " needs the domain's key: put the same 32 random bytes in a private file on each "
                "host, and name it in TAILRACE_KEY_FILE");
  }
  std::shared_ptr<net::Venue>& known = venues_[places];
  if (!known) known = net::Venue::create({manners_, options_.rails, {}}, std::move(routes), maker_);
  const auto venue = known;
  used_ = true;
  lock.unlock();

  auto enrolment = std::make_shared<Enrolment>(venue, party.end, options_.linger);
  venue->add(std::move(party), std::move(end));
  return enrolment;
}

std::shared_ptr<const net::Manners> Network::manners(net::Key key, bool encrypt) const {
  const net::Identity identity{host_.domain.name(),
                               static_cast<std::uint64_t>(options_.heartbeat.count())};
  return std::make_shared<const net::Manners>(
      net::Manners{std::move(key), encrypt, identity, host_.engine});
}

std::shared_ptr<Exchange> Network::exchange(const Reach& reach, std::uint64_t door) {
  const auto venue = net::Venue::create(
      {manners(net::Key::of(reach.key), reach.encrypt), options_.rails, {}}, {}, maker_);
  const std::lock_guard lock(mutex_);
  std::erase_if(
      venues_, [](const auto& old) { return old.second.use_count() == 1 && old.second->unused(); });
  venues_[std::to_string(door)] = venue;
  used_ = true;
  return net::exchange_through(venue, host_, reach, door, options_.linger);
}

void Network::end_burst() {
  if (used_ && net::Outbound::end_burst()) maker_->flush();
}

void Network::collect(bool arm) {
  if (used_) maker_->collect(arm);
}

void Network::add_debtors(const BlockOwner* pool, std::vector<Ledger::Debtor>& debtors) {
  maker_->add_debtors(pool, debtors);
}

void Network::close() noexcept {
  std::unique_lock lock(mutex_);
  const auto venues = std::exchange(venues_, {});
  lock.unlock();
  // The engine cannot wait for itself.
  const Clock::time_point deadline =
      Clock::now() + (Engine::on_any_thread() ? Clock::duration{} : options_.linger);
  for (const auto& [places, venue] : venues) venue->close(deadline);
}

}  // namespace tailrace::detail
