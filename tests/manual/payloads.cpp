#include <sys/mman.h>

#include <cstring>
#include <tailrace/flatbuffers.hpp>
#include <tailrace/pmr.hpp>
#include <tailrace/serialiser.hpp>

#include "flatbuffers_event_generated.h"
#include "setting.hpp"

namespace manual {

template <class T>
struct Hit {
  T energy;
};
struct Track {
  double pt;
};
struct Settings {
  std::string mode;
};

}  // namespace manual

using manual::Hit;
#include "data.2.inc"

namespace manual {
namespace {

TEST_F(Loop, AStructIsReadInPlace) {
#include "data.1.inc"
  EXPECT_EQ(seen.pt, 3);
}

TEST_F(Loop, AVectorIsSentAsItIs) {
  using Hit = Hit<float>;
  const std::size_t most = 100;
  const auto fill = [](std::pmr::vector<Hit>& hits) { hits.push_back({2.5F}); };
#include "data.3.inc"
  const tailrace::Message got = in.receive().value();
  EXPECT_EQ(tailrace::read<Hit[]>(got)[0].energy, 2.5F);
}

TEST_F(Loop, AFlatBufferIsBuiltInThePool) {
  const std::size_t capacity = 4096;
  const std::vector<flatbuffers::Offset<demo::Cluster>> clusters;
#include "data.4.inc"
  EXPECT_EQ(event.number(), 42U);
}

TEST_F(Loop, ABufferGrows) {
  const tailrace::Header header;
  int hits_left = 3;
  const auto next_hit = [&] { return hits_left-- > 0 ? std::optional(1.5F) : std::nullopt; };
  const auto encode_trailer = [](std::span<std::byte>) { return std::size_t{8}; };
#include "memory.1.inc"
  EXPECT_EQ(in.receive().value().payload_bytes(), 20U);
}

TEST_F(Loop, ARegionsSliceComesBack) {
  const std::size_t size = 1 << 20, offset = 4096, length = 8192;
  const int card = memfd_create("card", MFD_CLOEXEC);
  ASSERT_EQ(ftruncate(card, size), 0);
  void* const dma = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, card, 0);
  const tailrace::Header header;
  std::size_t given = 0;
  const auto give_to_card = [&](std::size_t, std::size_t bytes) { given += bytes; };
  const std::jthread reader([&] { in.receive().value(); });
#include "memory.2.inc"
  EXPECT_EQ(given, length);
}

TEST_F(Loop, APersistentBufferIsPublished) {
  const std::vector gains{1.0F, 1.5F};
#include "persistent.1.inc"
  EXPECT_EQ(persistent::get(node, "gains", 10s).value().view().size(), 8U);
}

TEST(Payloads, ADatagramsTimeIsInItsHeader) {
  const std::uint64_t time = 12345;
  tailrace::Part part;
  part.header.user = tailrace::UserBytes(std::as_bytes(std::span(&time, 1)));
#include "live.1.inc"
  EXPECT_EQ(arrived_ns, time);
}

}  // namespace
}  // namespace manual

using manual::Settings;
#include "data.5.inc"

std::size_t tailrace::Serialiser<Settings>::size(const Settings& value) {
  return value.mode.size();
}
std::size_t tailrace::Serialiser<Settings>::write(const Settings& value, std::span<std::byte> to) {
  return value.mode.copy(reinterpret_cast<char*>(to.data()), to.size());
}
Settings tailrace::Serialiser<Settings>::read(std::span<const std::byte> from) {
  return {{reinterpret_cast<const char*>(from.data()), from.size()}};
}

namespace manual {
namespace {

TEST_F(Loop, ASerialiserIsUsedAtBothEnds) {
  const Settings settings{"peak"};
#include "data.6.inc"
  EXPECT_EQ(value.mode, "peak");
}

TEST_F(Loop, ADeviceSerialises) {
  const auto node = [this]() -> tailrace::Node& { return this->node; };
  const Settings settings{"sum"};
  tailrace::Message message;
  const auto send = [&](tailrace::Message sent) { message = std::move(sent); };
#include "data.7.inc"
  EXPECT_EQ(received.mode, "sum");
}

}  // namespace
}  // namespace manual
