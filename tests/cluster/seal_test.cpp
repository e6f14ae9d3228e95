#include "cluster/seal.hpp"

#include <gtest/gtest.h>

#include <vector>

namespace tailrace::test {
namespace {

using detail::Seal;

TEST(Seal, OpensOnlyWhatIsWholeAndTheRunsOwn) {
  const std::string message = "stop the run";
  for (const bool encrypt : {false, true}) {
    Seal sender("key", 7, encrypt);
    Seal receiver("key", 7, encrypt);
    const std::string sealed = sender.close(message);
    EXPECT_EQ(sealed.find(message) == std::string::npos, encrypt);
    for (std::size_t at = 0; at < sealed.size(); ++at) {
      std::string changed = sealed;
      changed[at] ^= 1;
      EXPECT_FALSE(receiver.open(changed)) << at;
      EXPECT_FALSE(receiver.open(sealed.substr(0, at))) << at;
    }
    EXPECT_FALSE(Seal("other", 7, encrypt).open(sealed));
    EXPECT_FALSE(Seal("key", 8, encrypt).open(sealed));
    EXPECT_FALSE(Seal("key", 7, !encrypt).open(sealed));
    EXPECT_EQ(receiver.open(sealed), message);
    EXPECT_EQ(receiver.open(sender.close("")), "");
  }
}

TEST(Seal, TakesMessagesOutOfOrderButNeverTwice) {
  Seal sender("key", 7, false);
  Seal receiver("key", 7, false);
  std::vector<std::string> sealed(Seal::window + 2);
  for (std::string& each : sealed) each = sender.close("same");
  for (const std::size_t index : {2UL, 0UL, Seal::window, 1UL, Seal::window + 1}) {
    EXPECT_TRUE(receiver.open(sealed[index])) << index;
    EXPECT_FALSE(receiver.open(sealed[index])) << index;
  }
  // These have left the window, and are no longer remembered one by one.
  EXPECT_FALSE(receiver.open(sealed[0]));
  EXPECT_FALSE(receiver.open(sealed[1]));
}

}  // namespace
}  // namespace tailrace::test
