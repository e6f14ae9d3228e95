#include <gmock/gmock.h>

#include <algorithm>
#include <set>

#include "device/runtime.hpp"
#include "formats/recording_writer.hpp"
#include "formats/scratch.hpp"
#include "stock/catalogue.hpp"
#include "stock/generated_bytes.hpp"

namespace tailrace::stock {
namespace {

using testing::HasSubstr;
using testing::IsSupersetOf;
using Options = std::map<std::string, std::string>;

Options operator+(const Options& base, Options changes) {
  changes.insert(base.begin(), base.end());
  return changes;
}

class StockDevice : public testing::Test {
 protected:
  StockDevice() {
    plan.name = "device";
    plan.base = scratch.directory();
    plan.memory = 1 << 20;
    scratch.write("in.raw", "some bytes");
  }

  std::variant<detail::Configured, detail::Failed> describe(std::string_view type,
                                                            const Options& options) {
    detail::Plan whole = plan;
    for (const auto& [key, value] : options) whole.options[key] = {{value}};
    const auto entry = std::find_if(catalogue().begin(), catalogue().end(),
                                    [&](const Entry& one) { return one.name == type; });
    if (entry == catalogue().end()) throw std::logic_error("no such stock device");
    return detail::describe_device(entry->type, whole);
  }

  /// "KEY: TEXT", or "" if the options are accepted.
  std::string refusal(std::string_view type, const Options& options = {}) {
    const auto answer = describe(type, options);
    const auto* failed = std::get_if<detail::Failed>(&answer);
    return failed == nullptr ? "" : failed->key + ": " + failed->text;
  }

  detail::Configured accepted(std::string_view type, const Options& options = {}) {
    return std::get<detail::Configured>(describe(type, options));
  }

  static testing::Matcher<std::string> blames(const std::string& key, const std::string& words) {
    return testing::AllOf(testing::StartsWith(key + ": "), HasSubstr(words));
  }

  const formats::Scratch scratch;
  detail::Plan plan;
  const Options rdh{{"path", "in.raw"}, {"format", "rdh"}};
  const Options records = rdh + Options{{"format", "records"},
                                        {"record_size", "16"},
                                        {"frame.offset", "8"},
                                        {"frame.type", "u64be"}};
};

TEST_F(StockDevice, EachAsksForEveryKeyThatCouldApply) {
  EXPECT_THAT(accepted("file-source", rdh).keys,
              IsSupersetOf({"source", "first_frame", "frame_length"}));
  EXPECT_THAT(accepted("file-source", records).keys,
              IsSupersetOf({"source.offset", "source.mask", "frame.shift", "length.type"}));
  EXPECT_THAT(accepted("generator").keys,
              IsSupersetOf({"sources", "frames", "size", "rate", "seed"}));
  EXPECT_THAT(accepted("relay").keys, IsSupersetOf({"delay"}));
  EXPECT_THAT(accepted("builder").keys, IsSupersetOf({"sources", "timeout"}));
  EXPECT_THAT(accepted("compress").keys, IsSupersetOf({"codec", "level"}));
  EXPECT_THAT(accepted("file-sink", {{"path", "out.tlr"}}).keys, IsSupersetOf({"overwrite"}));
}

TEST_F(StockDevice, SourcesRefuseWhatTheyCannotRead) {
  EXPECT_THAT(refusal("file-source", rdh + Options{{"path", "no.raw"}}),
              blames("path", "no.raw: No such file"));
  EXPECT_THAT(refusal("file-source", rdh + Options{{"path", "."}}), blames("path", "directory"));
  EXPECT_THAT(refusal("replay", {{"path", "in.raw"}}), blames("path", "not a Tailrace recording"));
}

TEST_F(StockDevice, AFileSourceRefusesAnImpossibleFormat) {
  const std::vector<std::tuple<Options, std::string, std::string>> mistakes{
      {rdh + Options{{"format", "vdiff"}}, "format", "vdif"},
      {rdh + Options{{"source", "fe"}}, "source", "fee"},
      {rdh + Options{{"frame_length", "0"}}, "frame_length", "at least 1"},
      {rdh + Options{{"first_frame", "4294967296"}}, "first_frame", "orbit"},
      {rdh + Options{{"format", "records"}}, "frame.offset", "offset = 8"},
      {records + Options{{"source", "link"}}, "source", "expected a field"},
      {records + Options{{"frame.type", "u64"}}, "frame.type", "u64"},
      {records + Options{{"frame.shift", "64"}}, "frame.shift", "only 64 bits"},
      {records + Options{{"frame.mask", "0"}}, "frame.mask", "no bits"},
      {records + Options{{"record_size", "15"}}, "record_size", "fields take 16 bytes"},
      {records + Options{{"record_size", "2MiB"}}, "record_size", "`memory` of 1 MiB"},
      {records + Options{{"length.offset", "0"}}, "record_size", "not both"}};
  for (const auto& [options, key, words] : mistakes) {
    EXPECT_THAT(refusal("file-source", options), blames(key, words));
  }
}

TEST_F(StockDevice, NumbersOutOfRangeAreRefused) {
  EXPECT_THAT(refusal("generator", {{"size", "2MiB"}}), blames("size", "`memory` of 1 MiB"));
  EXPECT_THAT(refusal("generator", {{"rate", "0"}}), blames("rate", "over 0"));
  EXPECT_THAT(refusal("generator", {{"sources", "0"}}), blames("sources", "from 1"));
  EXPECT_EQ(refusal("generator", {{"size", "0"}, {"rate", "0.5"}}), "");
  EXPECT_THAT(refusal("compress", {{"codec", "lz4"}, {"level", "13"}}), blames("level", "to 12"));
  EXPECT_EQ(refusal("compress", {{"level", "13"}}), "");
}

TEST_F(StockDevice, ABuilderTakesItsSourcesFromAListOrFromUpstream) {
  EXPECT_TRUE(accepted("builder").needs_sources);
  plan.options["sources"] = {{"4", "2"}, true};
  EXPECT_FALSE(accepted("builder").needs_sources);
  plan.options["sources"] = {{"4", "2", "4"}, true};
  EXPECT_THAT(refusal("builder"), blames("sources", "4 is listed twice"));
}

TEST_F(StockDevice, ASinkHasNoOutputAndTouchesNoFileWhileItIsConfigured) {
  EXPECT_TRUE(accepted("file-sink", {{"path", "out.tlr"}}).outputs.empty());
  EXPECT_FALSE(std::filesystem::exists(scratch.path("out.tlr")));
  EXPECT_EQ(refusal("file-sink", {{"path", "in.raw"}, {"overwrite", "true"}}), "");
  EXPECT_EQ(formats::contents_of(scratch.path("in.raw")), "some bytes");
}

TEST_F(StockDevice, ASinkRefusesAnExistingFileUnlessItIsItsOwnOrHoldsNothing) {
  EXPECT_THAT(refusal("file-sink", {{"path", "in.raw"}}), blames("path", "overwrite = true"));
  EXPECT_THAT(refusal("file-sink", {{"path", "no/out.tlr"}}), blames("path", "no directory"));
  EXPECT_EQ(refusal("file-sink", {{"path", "/dev/null"}}), "");

  formats::RecordingWriter writer(formats::RecordingWriter::claim(scratch.path("out.tlr"), true));
  EXPECT_EQ(refusal("file-sink", {{"path", "out.tlr"}}), "");
  writer.close();
  EXPECT_THAT(refusal("file-sink", {{"path", "out.tlr"}}), blames("path", "already exists"));
  plan.restarted = true;
  EXPECT_EQ(refusal("file-sink", {{"path", "out.tlr"}}), "");
}

TEST_F(StockDevice, ReplicasOfASinkNeedAFileEach) {
  plan.replica = 1;
  plan.replicas = 2;
  EXPECT_THAT(refusal("file-sink", {{"path", "out.tlr"}}), blames("path", "{replica}"));
  EXPECT_EQ(refusal("file-sink", {{"path", "out{replica}.tlr"}}), "");
  scratch.write("out1.tlr", "");
  EXPECT_THAT(refusal("file-sink", {{"path", "out{replica}.tlr"}}), blames("path", "out1.tlr"));
}

TEST(GeneratedBytes, DependOnSeedSourceAndFrameAndOnNothingElse) {
  const auto generated = [](std::size_t size, unsigned seed, unsigned source, unsigned frame) {
    std::string bytes(size, '\0');
    fill_generated(std::as_writable_bytes(std::span(bytes)), seed, source, frame);
    return bytes;
  };
  std::set<std::string> words;
  for (unsigned keys = 0; keys < 512; ++keys) {
    const std::string bytes = generated(16, keys % 8, keys / 8 % 8, keys / 64);
    words.insert({bytes.substr(0, 8), bytes.substr(8)});
  }
  EXPECT_EQ(words.size(), 1024);
  for (std::size_t size = 0; size < 70; ++size) {
    EXPECT_EQ(generated(size, 1, 2, 3), generated(100, 1, 2, 3).substr(0, size));
  }
}

}  // namespace
}  // namespace tailrace::stock
