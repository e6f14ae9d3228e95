#include <set>
#include <tailrace/async.hpp>
#include <tailrace/request.hpp>
#include <tailrace/when.hpp>

#include "setting.hpp"

namespace manual {
namespace {

#include "async.1.inc"

TEST(Channels, TheReadmeSendsAFragment) {
  struct {
    static void read_into(std::span<std::byte> bytes) { bytes[0] = std::byte{9}; }
  } digitiser;
  const std::uint64_t orbit = 77;
  tailrace::Node other;
  tailrace::Receiver in = other.pull("local://fragments");
#include "README.2.inc"
  const tailrace::Message got = in.receive().value();
  EXPECT_EQ(got[0].header.frame, orbit);
  EXPECT_EQ(got[0].payload.view()[0], std::byte{9});
}

TEST_F(Loop, ACoroutineRelays) {
  tailrace::Receiver last = node.pull("local://last");
  auto relayed = relay(std::move(in), node.push("local://last"));
  out.send(message_of(node, {.frame = 3})).value();
  EXPECT_EQ(last.receive().value()[0].header.frame, 3U);
  out.close(10s).value();
  relayed.get().value();
}

TEST_F(Loop, ResultsAreTakenAsTheyCome) {
  std::vector<tailrace::Future<tailrace::Message>> receives;
  for (int count = 0; count < 2; ++count) {
    receives.push_back(async_receive(in));
    out.send(message_of(node, {})).value();
  }
  int used = 0;
  const auto use = [&](const tailrace::Result<tailrace::Message>& got) { used += got ? 1 : 0; };
#include "async.2.inc"
  EXPECT_EQ(used, 2);
}

TEST(Channels, FramesAreBuilt) {
  tailrace::Node node;
  std::jthread sources([&] {
    for (const std::uint32_t source : {0U, 1U, 2U}) {
      tailrace::Sender out = node.push("local://fragments");
      if (source != 1) out.send(message_of(node, {.source = source})).value();
      out.wait_for_receivers(1).value();
      out.close(10s).value();
    }
  });
  std::set<std::uint32_t> lacking;
  const auto use = [&](const tailrace::Message&, const std::vector<std::uint32_t>& missing) {
    lacking.insert(missing.begin(), missing.end());
  };
#include "library.1.inc"
  EXPECT_TRUE(lacking.contains(1));
}

TEST(Channels, AnAddressNamesAHost) {
  tailrace::Node node;
#include "network.1.inc"
  out.send(message_of(node, {.frame = 3})).value();
  EXPECT_EQ(in.receive().value()[0].header.frame, 3U);
}

TEST(Channels, ZeromqAddressesOpen) {
  tailrace::Node node;
#include "zeromq.1.inc"
  EXPECT_EQ(in.try_receive().status(), tailrace::Status::would_block);
}

TEST(Channels, AServerAnswers) {
  tailrace::Node node;
  std::jthread serving([&] {
    const auto look_up = [&](const tailrace::Message& question) {
      return message_of(node, {.frame = question[0].header.frame + 1});
    };
#include "requests.1.inc"
  });
  // A client of the manual gives up soon, and this host may be slow.
  tailrace::Requester patient(node, "tcp://db1:7600/calibration");
  EXPECT_EQ(patient.request(message_of(node, {.frame = 1}), 60s).value()[0].header.frame, 2U);
  try {
    tailrace::Message question = message_of(node, {.frame = 5});
#include "requests.2.inc"
    EXPECT_EQ(constants[0].header.frame, 6U);
    question = message_of(node, {});
    const auto answer =
#include "requests.3.inc"
        EXPECT_TRUE(answer || answer.status() == tailrace::Status::timeout);
  } catch (const tailrace::Error& error) {
    EXPECT_NE(std::string(error.what()).find("time"), std::string::npos) << error.what();
  }
  node.close();
}

TEST(Channels, APairGoesBothWays) {
  tailrace::Node node;
  tailrace::Node other;
  auto far = tailrace::open_pair(other, "local://control");
#include "requests.4.inc"
  auto& [far_out, far_in] = far;
  out.send(message_of(node, {.frame = 3})).value();
  far_out.send(far_in.receive().value()).value();
  EXPECT_EQ(in.receive().value()[0].header.frame, 3U);
}

TEST(Channels, AFilterAndACodecAreUnseen) {
  using namespace tailrace;
  Node node;
  {
    Sender out = node.publish("local://raw");
    const Header header{.source = 2};
    const auto compute = [](const Header&) -> Buffer { throw Error("it is not wanted"); };
#include "routing.1.inc"
  }
  Receiver in = node.pull("local://raw");
  Message message = message_of(node, {});
  Sender earlier = node.push("local://raw", {.compression = {Encoding::zstd, 3}});
  earlier.send(message_of(node, {})).value();
#include "routing.2.inc"
  EXPECT_EQ(plain.payload_bytes(), 1000U);
  EXPECT_LT(message.payload_bytes(), 1000U);
}

}  // namespace
}  // namespace manual
