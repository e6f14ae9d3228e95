// Whether a borrower is told that its returns can wait, which lets a forwarder tick less often.

#include "memory/block.hpp"
#include "sandbox.hpp"

namespace tailrace::test {
namespace {

class Urgency : public Sandbox {
 protected:
  struct Hop {
    Node lender, borrower;
    Receiver in = borrower.pull("local://hop");
    Sender out = lender.push("local://hop");

    Message pass(Buffer payload) {
      out.send({{}, std::move(payload)}, ample).value();
      return in.receive(ample).value();
    }
    Message pass() { return pass(lender.allocate(4 * kib).value()); }
  };

  Hop hop_from(std::size_t memory) const { return {make_node({.memory = memory}), make_node()}; }
  static bool can_wait(const Message& message) {
    return detail::BufferAccess::block(message[0].payload)->owner->can_wait();
  }
};

TEST_F(Urgency, ASmallPoolNeverWaits) { EXPECT_FALSE(can_wait(hop_from(64 * mib).pass())); }

TEST_F(Urgency, ALargePoolWaitsOnlyWhileItIsNearlyEmpty) {
  Hop hop = hop_from(1024 * mib);
  const Message early = hop.pass();
  EXPECT_TRUE(can_wait(early));
  {
    const Buffer kept = hop.lender.allocate(512 * mib).value();
    const Message late = hop.pass();
    EXPECT_FALSE(can_wait(early));
  }
  ASSERT_EQ(hop.lender.stats().bytes_lent, 4 * kib);
  EXPECT_TRUE(can_wait(hop.pass()));
}

TEST_F(Urgency, OneLoanOfAnOwnerThatCannotWaitHurriesItsLink) {
  Hop hop = hop_from(1024 * mib);
  Node other = make_node({.memory = mib});
  const Message urgent = hop.pass(other.allocate(4 * kib).value());
  EXPECT_FALSE(can_wait(hop.pass()));
}

}  // namespace
}  // namespace tailrace::test
