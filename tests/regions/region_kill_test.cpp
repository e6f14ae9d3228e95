// Real processes hold a region's slices, and are killed. The owner scribbles on each slice that is
// called back, so a holder would notice a callback that came too soon.

#include <map>

#include "regions/card.hpp"

namespace tailrace::test {
namespace {

/// What the owner asks of a process, in a header's `kind`. The frame id is that of a page.
enum Order : std::uint16_t { take, forward, forward_and_keep, drop, check };

Message next_despite_deaths(Receiver& in) {
  for (;;) {
    Result<Message> message = in.receive(ample);
    if (message.status() != Status::peer_lost) return std::move(message).value();
  }
}

/// owner -> "a" -> "b" -> "c". Each process does as it is told, and answers.
class RegionKills : public Sandbox {
 protected:
  using Tags = Returns::Tags;

  RegionKills() {
    for (const char* name : {"a", "b", "c"}) {
      children_[name].emplace([&] { obey(name); });
    }
    node = make_node();
    for (const auto& [name, child] : children_) {
      orders_.emplace(name, node->push("local://orders-" + name));
      answers_.emplace(name, node->pull("local://answers-" + name));
    }
    out = node->push("local://to-a");
    region.emplace(card.options(), [&, record = returns.callback()](const RegionSlice& slice) {
      std::memset(card.bytes.data() + slice.offset, 0, slice.size);
      record(slice);
    });
  }
  ~RegionKills() override {
    children_.clear();
    out.reset();
    EXPECT_EQ(region->wait_for_slices(ample).status(), Status::ok);
  }

  /// Throws unless all that the process then holds is intact, and it has copied nothing.
  void tell(const std::string& name, Order order, std::initializer_list<std::uint64_t> pages) {
    for (const std::uint64_t page : pages) {
      orders_.at(name).send({{.frame = page, .kind = order}, {}}, ample).value();
      answers_.at(name).receive(ample).value();
    }
  }
  void give_to_a(std::initializer_list<std::uint64_t> pages) {
    for (const std::uint64_t page : pages) out->send(card.page(*region, page), ample).value();
    EXPECT_EQ(node->stats().bytes_copied, 0U);
  }
  void kill(const std::string& name) { children_.erase(name); }

  Card card{mib};
  Returns returns;
  std::optional<Node> node;
  std::optional<Sender> out;
  std::optional<Region> region;

 private:
  void obey(const std::string& name) const {
    Node own = make_node();
    Receiver orders = own.pull("local://orders-" + name);
    Sender answers = own.push("local://answers-" + name);
    Receiver in = own.pull("local://to-" + name);
    Sender on = own.push("local://to-" + std::string(1, static_cast<char>(name[0] + 1)));
    for (std::map<std::uint64_t, Message> held;;) {
      Result<Message> given = orders.receive();
      while (!given)
        ::pause();  // The owner's node has gone. It keeps what it has until it is killed.
      const Message order = std::move(*given);
      const std::uint16_t kind = order[0].header.kind;
      const std::uint64_t page = order[0].header.frame;
      if (kind == take) held[page] = next_despite_deaths(in);
      if (kind == forward || kind == forward_and_keep) on.send(held.at(page).share()).value();
      if (kind == forward || kind == drop) held.erase(page);
      for (const auto& [number, message] : held) ASSERT_EQ(number_of(message), number);
      ASSERT_EQ(own.stats().bytes_copied, 0U);
      answers.send({{}, {}}).value();
    }
  }

  std::map<std::string, std::optional<Child>> children_;
  std::map<std::string, Sender> orders_;
  std::map<std::string, Receiver> answers_;
};

TEST_F(RegionKills, AKilledReadersSlicesComeBackAndTheRegionGoesOn) {
  give_to_a({0, 1, 2});
  tell("a", take, {0, 1, 2});
  tell("a", drop, {1});
  EXPECT_EQ(returns.first(1), Tags{1});
  kill("a");
  EXPECT_EQ(returns.first(3), (Tags{0, 1, 2}));

  Sender to_b = node->push("local://to-b");
  to_b.send(card.page(*region, 0), ample).value();
  tell("b", take, {0});
  tell("b", drop, {0});
  region->wait_for_slices(ample).value();
  EXPECT_EQ(returns.tags(), (Tags{0, 0, 1, 2}));
}

TEST_F(RegionKills, WhatAKilledReaderHadNotTakenWaitsForAnotherOrForTheChannelsEnd) {
  give_to_a({0, 1});
  tell("a", take, {0});
  kill("a");
  EXPECT_EQ(returns.first(1), Tags{0});
  EXPECT_THAT(region->wait_for_slices(1ms).reason(), HasSubstr("1 slices out"));
  out.reset();
  EXPECT_EQ(returns.first(2), (Tags{0, 1}));
}

TEST_F(RegionKills, AKilledForwarderGivesUpAllButWhatIsHeldDownstream) {
  give_to_a({0, 1, 2, 3, 4});
  tell("a", take, {0, 1, 2, 3, 4});
  tell("a", forward, {1, 2});
  tell("a", forward_and_keep, {3});
  tell("b", take, {1, 2, 3});
  kill("a");
  EXPECT_EQ(returns.first(2), (Tags{0, 4}));
  tell("b", drop, {2});
  EXPECT_EQ(returns.first(3), (Tags{0, 2, 4}));
  tell("b", check, {0});
  kill("b");
  region->wait_for_slices(ample).value();
  EXPECT_EQ(returns.tags(), (Tags{0, 1, 2, 3, 4}));
}

TEST_F(RegionKills, ASliceOutlivesTwoKilledForwardersAndItsOwnersNode) {
  give_to_a({0, 1, 2});
  tell("a", take, {0, 1, 2});
  tell("a", forward, {1, 2});
  tell("b", take, {1, 2});
  tell("b", forward, {2});
  tell("c", take, {2});
  kill("b");
  EXPECT_EQ(returns.first(1), Tags{1});
  kill("a");
  EXPECT_EQ(returns.first(2), (Tags{0, 1}));
  tell("c", check, {0});
  node.reset();
  EXPECT_EQ(returns.tags(), (Tags{0, 1}));
  kill("c");
  region->wait_for_slices(ample).value();
  EXPECT_EQ(returns.tags(), (Tags{0, 1, 2}));
}

}  // namespace
}  // namespace tailrace::test
