#include "link/net/network_exchange.hpp"

#include "memory/pool.hpp"
#include "os/identity.hpp"

namespace tailrace::detail::net {
namespace {

/// A caller can work this out from the door alone.
std::uint64_t end_behind(std::uint64_t door, const std::string& address, bool sends) {
  return door ^ os::fingerprint(address) ^ (sends ? 1U : 0U);
}

class NetworkExchange final : public Exchange {
 public:
  NetworkExchange(std::shared_ptr<Venue> venue, LinkHost host, const Reach& reach,
                  std::uint64_t door, Clock::duration linger)
      : venue_(std::move(venue)),
        host_(std::move(host)),
        rails_(reach.rails),
        token_(reach.host),
        door_(door),
        linger_(linger) {}
  ~NetworkExchange() override { venue_->close_door(); }

  void add(const EndInfo& end) override {
    Party party = party_of(host_, end.address, end);
    party.end = end_behind(door_, end.address, end.shape.sends);
    if (party.host != 0) party.host = token_;
    venue_->add(std::move(party), end);
  }

  void remove(const std::string& address, bool sends) noexcept override {
    venue_->remove(end_behind(door_, address, sends));
  }

  void open(detail::Door& door) override { door.places = venue_->open_door(rails_); }

  void call(const std::string& address, const detail::Door& door,
            Switchboard::Missed missed) override {
    venue_->call(end_behind(door_, address, true), end_behind(door.id, address, false), door.places,
                 std::move(missed));
  }

  void cut_off(const std::string& peer) override { venue_->cut_off(peer); }

  void close() noexcept override {
    venue_->close(Clock::now() + (Engine::on_any_thread() ? Clock::duration{} : linger_));
  }

 private:
  const std::shared_ptr<Venue> venue_;
  const LinkHost host_;
  const std::vector<std::string> rails_;
  const std::uint64_t token_;
  const std::uint64_t door_;
  const Clock::duration linger_;
};

}  // namespace

Party party_of(const LinkHost& host, const std::string& channel, const EndInfo& end) {
  constexpr std::size_t name_limit = 128;
  const bool subscribes = end.shape.pattern == Pattern::publish && !end.shape.sends;
  return {
      .end = os::random_id(),
      .channel = channel,
      .node = (end.name.empty() ? host.name : end.name).substr(0, name_limit),
      .pattern = static_cast<std::uint8_t>(end.shape.pattern),
      .receivers = end.shape.receivers,
      .index = end.shape.index,
      .sends = end.shape.sends,
      .window = end.window,
      .at_least_once = end.at_least_once,
      .overflow = static_cast<std::uint8_t>(end.overflow),
      .follows_stalls = end.follows_stalls,
      .memory = host.landing->limit(),
      .host = subscribes && host.landing->shared() ? os::directory_token(host.domain.path()) : 0,
      .filter = end.filter};
}

std::shared_ptr<Exchange> exchange_through(std::shared_ptr<Venue> venue, const LinkHost& host,
                                           const Reach& reach, std::uint64_t door,
                                           Clock::duration linger) {
  return std::make_shared<NetworkExchange>(std::move(venue), host, reach, door, linger);
}

}  // namespace tailrace::detail::net
