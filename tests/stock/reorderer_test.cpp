#include "stock/live/reorderer.hpp"

#include <gmock/gmock.h>

#include <array>
#include <map>
#include <random>
#include <set>
#include <vector>

#include "stock/live/packets.hpp"

namespace tailrace::stock::live {
namespace {

struct Witness final : Outlet {
  void pass_on(Header header, Buffer /*payload*/) override {
    if (header.user.empty()) return;
    const auto serial = formats::load<std::size_t>(header.user.view());
    EXPECT_TRUE(passed.emplace(serial, std::move(header)).second);
  }
  void note(Mishap mishap, std::uint32_t /*source*/, std::uint64_t /*stamp*/,
            std::uint64_t count) override {
    if (mishap == Mishap::repeated || mishap == Mishap::stray) discarded += count;
  }

  std::map<std::size_t, Header> passed;  // By order of arrival.
  std::size_t discarded = 0;
};

constexpr std::uint32_t unit_size = 3;

/// Units of three records, of which some are lost, repeated, delayed or given a wild stamp.
std::multimap<Time, std::pair<std::uint64_t, std::uint32_t>> maltreated(std::mt19937_64& random) {
  std::multimap<Time, std::pair<std::uint64_t, std::uint32_t>> arrivals;
  for (std::uint32_t at = 0; at < 200; ++at) {
    for (int copies = std::array{0, 2, 1}[std::min<std::size_t>(random() % 20, 2)]; copies-- > 0;) {
      const std::uint64_t stamp = random() % 40 == 0 ? random() >> random() % 64 : 90000 + at / 3;
      const std::chrono::milliseconds time(at + random() % (random() % 10 == 0 ? 40 : 4));
      arrivals.insert({time, {stamp, at % unit_size}});
    }
  }
  return arrivals;
}

TEST(Reordering, PassesOrCountsEveryRecordAndCompletesNoShareThatLacksOne) {
  for (unsigned seed = 0; seed < 192; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const formats::Layout layout{.frame_length = 1 + (seed & 1U)};
    Numbering numbering{.count = (seed & 2U) != 0 ? unit_size : 0};
    if ((seed & 4U) != 0) numbering.sequence.emplace();
    if ((seed & 8U) != 0) numbering.last.emplace();
    Witness witness;
    Reorderer reorderer(layout, numbering,
                        {.time = std::chrono::milliseconds(10), .bytes = 500 + random() % 9000},
                        witness);
    Reorderer::Track& track = reorderer.add_source(0);
    const auto arrivals = maltreated(random);
    std::vector<std::pair<std::uint64_t, std::uint32_t>> sent;
    for (const auto& [time, id] : arrivals) {
      const bool says_end = numbering.last || (numbering.sequence && numbering.count != 0);
      reorderer.add(
          track,
          {id.first, numbering.sequence ? id.second : 0, says_end && id.second + 1 == unit_size,
           UserBytes(formats::bytes_of(sent.size()))},
          time);
      sent.push_back(id);
      random() % 100 == 0 ? reorderer.spill() : reorderer.expire(time);
    }
    reorderer.flush();
    ASSERT_EQ(witness.passed.size() + witness.discarded, sent.size());
    ASSERT_GT(witness.passed.size(), 150U);
    ASSERT_EQ(reorderer.next_due(), no_time);
    if (!numbering.sequence || !numbering.ends_known()) continue;

    std::map<std::uint64_t, std::set<std::uint32_t>> indexes;
    for (const auto& [serial, header] : witness.passed) indexes[header.frame].insert(header.index);
    for (const auto& [serial, header] : witness.passed) {
      const std::set<std::uint32_t>& share = indexes[header.frame];
      const auto before = std::distance(share.begin(), share.find(header.index));
      if (!header.last || before != header.index) continue;
      ASSERT_EQ(header.index + 1, unit_size * layout.frame_length);
    }
  }
}

TEST(Fragments, ThatAreNeverCompletedTakeBoundedMemory) {
  PacketReader reader(LinkType::raw);
  // The first of an IPv4 datagram's fragments, with a UDP header.
  std::vector<std::uint8_t> packet{0x45, 0, 0xea, 0x64, 0, 0, 0x20, 0, 64, 17};
  packet.resize(60004, 0xff);
  std::size_t held = 0;
  for (unsigned id = 0; id < 400; ++id) {
    packet[4] = static_cast<std::uint8_t>(id >> 8U);
    packet[5] = static_cast<std::uint8_t>(id);
    ASSERT_FALSE(reader.read(std::as_bytes(std::span(packet)), {}));
    for (++held; reader.give_up({});) --held;
    ASSERT_LE(held * packet.size(), PacketReader::memory_limit);
  }
  EXPECT_GT(held, 250U);
}

}  // namespace
}  // namespace tailrace::stock::live
