#include "os/domain.hpp"

#include <gmock/gmock.h>

#include <filesystem>

#include "os/identity.hpp"

namespace tailrace::test {
namespace {

TEST(Domain, ASweepRemovesEveryDeadSocketEvenOneThatWasNeverNamed) {
  const std::string root = testing::TempDir() + "tailrace-" + std::to_string(os::random_id());
  const os::DomainDirectory domain("swept", root);
  os::Fd living = domain.listen("living");
  domain.listen("dead");
  domain.listen(".new-0123456789abcdef");

  domain.sweep();
  EXPECT_THAT(domain.list(""), testing::ElementsAre("living"));
  living.close();
  domain.sweep();
  EXPECT_TRUE(std::filesystem::remove(root));
}

}  // namespace
}  // namespace tailrace::test
