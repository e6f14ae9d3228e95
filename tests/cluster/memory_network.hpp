#pragma once

// Hosts with the real tree and directory, on a network and a clock that the test owns.

#include <random>

#include "cluster/directory.hpp"

namespace tailrace::test {

using detail::Rank;
using detail::Tree;
using detail::WireId;

class MemoryNetwork {
 public:
  static constexpr std::chrono::seconds grace{5};

  /// A process is called "RANK/NUMBER".
  struct Host final : detail::Wires, detail::Multicast {
    Host(MemoryNetwork& owner, Rank own) : network(owner), rank(own) {}

    WireId dial(const detail::Contact& contact) override {
      const WireId wire = ++network.last_wire_;
      const auto far = static_cast<Rank>(contact.token);
      if (network[far].dead) network.post(rank, wire, nullptr);
      if (!network[far].dead && !network[far].cut && !cut && !dials_in_vain)
        network.wires_[wire] = {rank, far};
      return wire;
    }
    void send(WireId wire, Bytes message) override {
      const auto ends = network.wires_.find(wire);
      if (ends != network.wires_.end())
        network.post(ends->second.first ^ ends->second.second ^ rank, wire, std::move(message));
    }
    void close(WireId wire) override {
      send(wire, nullptr);
      network.wires_.erase(wire);
      closed.insert(wire);
    }

    int descriptor() const noexcept override { return -1; }
    bool send(const std::string& message) override {
      for (Host& host : network.hosts_) {
        if (host.rank != 0 && network.random() % 100 >= host.percent_lost)
          network.post(host.rank, 0, std::make_shared<std::string>(message));
      }
      return true;
    }
    std::optional<std::string> receive() override { return std::nullopt; }

    MemoryNetwork& network;
    Rank rank;
    std::optional<Tree> tree;
    std::optional<detail::ProcessDirectory> directory;
    std::vector<std::string> broadcasts, reports;
    std::vector<Rank> lost;
    std::set<WireId> closed;
    unsigned percent_lost = 0;
    bool stranded = false, dead = false, cut = false, dials_in_vain = false;
  };

  explicit MemoryNetwork(std::uint32_t hosts, std::uint32_t fan_out = 16) : fan_out_(fan_out) {
    add(hosts);
  }

  Host& operator[](Rank rank) { return hosts_.at(rank); }
  std::deque<Host>& hosts() { return hosts_; }
  Tree& root() { return hosts_[0].tree.value(); }
  std::size_t wires_of(Rank rank) const {
    return std::ranges::count_if(wires_, [&](const auto& wire) {
      return wire.second.first == rank || wire.second.second == rank;
    });
  }

  void add(std::uint32_t count) {
    for (; count > 0; --count) {
      Host& host = hosts_.emplace_back(*this, static_cast<Rank>(hosts_.size()));
      Tree::Terms terms{7, host.rank, {}, grace, host.rank == 0 ? 0 : root().received()};
      for (Rank above = host.rank; above != 0;)
        terms.ancestors.push_back({above = Tree::parent_of(above, fan_out_)});
      host.directory.emplace(
          host.tree.emplace(terms, host, now),
          [](const std::string& name) { return std::optional<Rank>(std::stoul(name)); },
          [this](const std::string& name, const detail::Order& order) {
            orders.emplace_back(name, order);
          });
      if (host.rank != 0) root().expect(host.rank);
    }
    settle();
  }

  /// Its wires fail, and what was on them is lost. A host that is `cut` is silent from then on.
  void sever(Rank rank) {
    std::erase_if(wires_, [&](const auto& wire) {
      const auto [one, other] = wire.second;
      if (one != rank && other != rank) return false;
      std::erase_if(packets_, [&](const Packet& packet) { return packet.wire == wire.first; });
      for (const Rank end : {one, other}) post(end, wire.first, nullptr);
      return true;
    });
  }
  void kill(Rank rank) {
    hosts_[rank].dead = true;
    sever(rank);
  }

  /// Delivers that many packets at most, with no time passing.
  void settle(std::size_t most = SIZE_MAX) {
    for (Host& host : hosts_) tick(host);
    for (; most > 0 && !packets_.empty(); --most) {
      const Packet packet = std::move(packets_.front());
      packets_.pop_front();
      Host& host = hosts_[packet.to];
      if (host.dead || host.closed.contains(packet.wire)) continue;
      Tree& tree = host.tree.value();
      if (!packet.bytes) {
        tree.note_failure(packet.wire);
      } else {
        packet.wire == 0 ? tree.hear_multicast(*packet.bytes)
                         : tree.hear(packet.wire, *packet.bytes);
      }
      tick(host);
    }
  }
  void pass(Clock::duration time) {
    for (const Clock::time_point end = now + time; settle(), now < end;)
      now += Tree::multicast_head_start;
  }

  Clock::time_point now = Clock::time_point() + std::chrono::hours(1);
  std::minstd_rand random{1};
  std::deque<std::pair<std::string, detail::Order>> orders;  ///< To processes, by name.

 private:
  struct Packet {
    Rank to;
    WireId wire;                 ///< 0 for multicast.
    detail::Wires::Bytes bytes;  ///< Null for a failure.
  };

  void post(Rank to, WireId wire, detail::Wires::Bytes bytes) {
    packets_.push_back({to, wire, std::move(bytes)});
  }

  void tick(Host& host) const {
    if (host.dead) return;
    Tree& tree = host.tree.value();
    tree.tick(now);
    while (const std::optional<Tree::News> news = tree.take_news()) {
      if (news->kind == Tree::News::broadcast) host.broadcasts.push_back(news->payload);
      if (news->kind == Tree::News::report) host.reports.push_back(news->payload);
      if (news->kind == Tree::News::lost) host.lost.push_back(news->from);
      if (news->kind == Tree::News::note)
        host.directory.value().hear(news->wire, news->payload, now);
      host.stranded = host.stranded || news->kind == Tree::News::stranded;
    }
  }

  std::uint32_t fan_out_;
  std::deque<Host> hosts_;
  std::map<WireId, std::pair<Rank, Rank>> wires_;
  WireId last_wire_ = 0;
  std::deque<Packet> packets_;
};

}  // namespace tailrace::test
