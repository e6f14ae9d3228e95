#include <filesystem>

#include "run/harness.hpp"

namespace tailrace::test {
namespace {

using TypedRun = RunTest;

std::string typed_device(const std::string& kind) {
  const auto program =
      std::filesystem::read_symlink("/proc/self/exe").parent_path() / "typed_device";
  return "[device." + kind + "]\ncommand = ['" + program.string() + "', '" + kind + "']\n";
}

TEST_F(TypedRun, TypesOutlastCompressionRecordingAndReplay) {
  const Ended recorded = run(typed_device("camera") + stock("pack", "compress") + store() +
                             channel("camera", "pack") + channel("pack", "store"));
  ASSERT_EXIT_STATUS(recorded, 0);
  EXPECT_EQ(report().device("camera").number("bytes_copied"), 0U);

  const std::string ends = stock("again", "replay", "path = 'out.tlr'") + typed_device("viewer");
  const Ended viewed = run(ends + stock("unpack", "decompress") + channel("again", "unpack") +
                           channel("unpack", "viewer"));
  ASSERT_EXIT_STATUS(viewed, 0);
  EXPECT_THAT(viewed.out, testing::HasSubstr("shot 0: 1200 pixels of 0"));
  EXPECT_THAT(viewed.out, testing::HasSubstr("shot 2: 1200 pixels of 2"));

  const Ended packed = run(ends + channel("again", "viewer"));
  ASSERT_EXIT_STATUS(packed, 1);
  EXPECT_THAT(packed.err, testing::HasSubstr("as Array<u32, 2>: it is still compressed with zstd"));
}

}  // namespace
}  // namespace tailrace::test
