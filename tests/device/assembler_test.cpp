#include "device/assembler.hpp"

#include <rapidcheck.h>

#include <algorithm>
#include <random>
#include <tuple>

#include "sandbox.hpp"

namespace tailrace::test {
namespace {

using detail::Assembler;

/// A part's frame, source, index and flags.
using Label = std::tuple<std::uint64_t, std::uint32_t, std::uint32_t, std::uint32_t>;
using Labels = std::vector<Label>;

constexpr std::uint32_t unlisted_source = 7;

/// The rules of assembly, with no thought for speed or memory.
struct PlainAssembler {
  void add(const std::vector<Header>& message) {
    Labels late;
    std::vector<std::uint64_t> touched;
    for (const Header& header : message) {
      if (const auto gone = complete.find(header.frame); gone != complete.end()) {
        if (may_repeat && gone->second && header.source != unlisted_source) {
          ++stats.repeats;
        } else {
          late.emplace_back(header.frame, header.source, header.index, flag::late);
        }
        continue;
      }
      touched.push_back(header.frame);
      const bool known = find(header.frame, header.source, header.index) != nullptr;
      stats.unexpected_parts += !known && header.source == unlisted_source ? 1 : 0;
      stats.repeats += known && may_repeat ? 1 : 0;
      if (!known || !may_repeat) open[header.frame].push_back(header);
    }
    for (const std::uint64_t frame : touched) {
      if (open.contains(frame) && awaited(frame).empty()) close(frame);
    }
    stats.late_parts += late.size();
    if (!late.empty()) output.push_back(late);
  }

  const Header* find(std::uint64_t frame, std::uint32_t source, std::uint32_t index) {
    for (const Header& header : open[frame]) {
      if (header.source == source && header.index == index) return &header;
    }
    return nullptr;
  }

  std::vector<std::uint32_t> awaited(std::uint64_t frame) {
    std::vector<std::uint32_t> lacking;
    for (const std::uint32_t source : sources) {
      const Header* part = find(frame, source, 0);
      while (part != nullptr && !part->last) part = find(frame, source, part->index + 1);
      if (part == nullptr) lacking.push_back(source);
    }
    return lacking;
  }

  void close(std::uint64_t frame) {
    Labels whole;
    for (const Header& part : open[frame]) {
      whole.emplace_back(frame, part.source, part.index, flag::built);
    }
    for (const std::uint32_t source : awaited(frame)) {
      whole.emplace_back(frame, source, 0, flag::built | flag::missing);
    }
    const auto key = [](const Label& l) { return std::tuple(get<1>(l), get<3>(l), get<2>(l)); };
    std::sort(whole.begin(), whole.end(), [&](auto& a, auto& b) { return key(a) < key(b); });
    complete[frame] = awaited(frame).empty();
    ++(complete[frame] ? stats.complete : stats.incomplete);
    output.push_back(whole);
    open.erase(frame);
  }

  std::vector<std::uint32_t> sources;
  bool may_repeat = false;
  std::map<std::uint64_t, std::vector<Header>> open{};
  std::map<std::uint64_t, bool> complete{};
  std::vector<Labels> output{};
  FrameStats stats{};
};

auto counts_of(const FrameStats& stats) {
  return std::tuple(stats.complete, stats.incomplete, stats.late_parts, stats.unexpected_parts,
                    stats.repeats);
}

std::uint64_t seed_of(const Header& header) {
  return header.frame * 1000 + std::uint64_t{header.source} * 10 + header.index;
}

/// Shares of one to three parts, of which some go missing and some come twice, in any order.
std::vector<Header> any_traffic(std::vector<std::uint32_t> sources, std::mt19937& random) {
  if (random() % 2 == 0) sources.push_back(unlisted_source);
  const bool faulty = random() % 3 != 0;
  std::vector<Header> parts;
  for (std::uint64_t frame = random() % 10; frame > 0; --frame) {
    for (const std::uint32_t source : sources) {
      const std::uint64_t length = 1 + random() % 3;
      for (std::uint32_t index = 0; index < length; ++index) {
        const std::size_t copies = faulty && random() % 5 == 0 ? random() % 2 * 2 : 1;
        parts.insert(
            parts.end(), copies,
            {.source = source, .frame = frame, .index = index, .last = index + 1 == length});
      }
    }
  }
  std::shuffle(parts.begin(), parts.end(), random);
  return parts;
}

class Assembly : public Sandbox {
 protected:
  Message message_of(const std::vector<Header>& headers) {
    Message message;
    for (const Header& h : headers) message.add(h, marked_buffer(node, 100, seed_of(h)));
    return message;
  }

  void add(Assembler& assembler, const std::vector<Header>& headers, bool may_repeat = false) {
    assembler.add(message_of(headers), may_repeat, [](std::uint64_t) {});
  }

  static std::vector<Labels> drain(Assembler& assembler) {
    std::vector<Labels> output;
    while (assembler.has_output()) {
      Labels& labels = output.emplace_back();
      for (const auto& [header, payload] : assembler.pop()) {
        EXPECT_EQ(payload.empty(), (header.flags & flag::missing) != 0);
        EXPECT_TRUE(is_marked(payload.view(), seed_of(header)));
        labels.emplace_back(header.frame, header.source, header.index, header.flags);
      }
    }
    return output;
  }

  Node node = make_node();
};

TEST_F(Assembly, AgreesWithAPlainReferenceOnAnyTrafficAndEndsWithEmptyBooks) {
  EXPECT_TRUE(rc::check([&] {
    std::mt19937 random(*rc::gen::resize(100, rc::gen::arbitrary<std::uint32_t>()));
    PlainAssembler plain{{2, 5, 9, 40}, *rc::gen::arbitrary<bool>()};
    plain.sources.resize(1 + random() % 4);
    Assembler assembler({plain.sources.rbegin(), plain.sources.rend()});
    const auto time_out = [&](std::uint64_t frame) {
      std::vector<std::uint32_t> awaited;
      assembler.awaited(frame, awaited);
      RC_ASSERT(awaited == plain.awaited(frame));
      assembler.close(frame);
      plain.close(frame);
    };
    for (auto traffic = any_traffic(plain.sources, random); !traffic.empty();) {
      const std::size_t left = traffic.size() - std::min(traffic.size(), 1 + random() % 4);
      const std::vector<Header> message(traffic.begin() + static_cast<long>(left), traffic.end());
      traffic.resize(left);
      std::set<std::uint64_t> open;
      for (const auto& [frame, parts] : plain.open) open.insert(frame);
      assembler.add(message_of(message), plain.may_repeat,
                    [&](std::uint64_t frame) { RC_ASSERT(open.insert(frame).second); });
      plain.add(message);
      for (const auto& [frame, parts] : plain.open) RC_ASSERT(open.contains(frame));
      if (!plain.open.empty() && random() % 10 == 0) time_out(plain.open.rbegin()->first);
      RC_ASSERT(drain(assembler) == std::exchange(plain.output, {}));
    }
    while (!assembler.empty()) time_out(assembler.lowest());
    RC_ASSERT(plain.open.empty());
    RC_ASSERT(drain(assembler) == plain.output);
    RC_ASSERT(counts_of(assembler.stats()) == counts_of(plain.stats));
    RC_ASSERT(assembler.held_bytes() + assembler.held_messages() == 0U);
    RC_ASSERT(node.stats().bytes_allocated == 0U);
  }));
}

TEST_F(Assembly, DoesNotWaitForASourceThatABuilderUpstreamFoundMissing) {
  Assembler assembler({1, 2});
  for (int sent = 0; sent < 2; ++sent) {
    assembler.add({{.source = 2, .flags = flag::missing}, {}}, true, [](std::uint64_t) {});
  }
  add(assembler, {{.source = 1}}, true);
  ASSERT_TRUE(assembler.has_output());
  EXPECT_THAT(assembler.pop().missing_sources(), ElementsAre(2));
  EXPECT_EQ(assembler.stats().incomplete, 1U);
}

TEST_F(Assembly, PassesOnAPartThatWasAlreadyLateWithoutOpeningItsFrame) {
  Assembler assembler({1, 2});
  add(assembler, {{.source = 1, .frame = 3, .flags = flag::late}});
  EXPECT_THAT(drain(assembler), ElementsAre(Labels{{3, 1, 0, flag::late}}));
  EXPECT_TRUE(assembler.empty());
}

TEST_F(Assembly, TakesAPartForLateOnceItsFrameIsTooOldToBeRemembered) {
  Assembler assembler({1});
  for (std::uint64_t frame = 0; frame <= Assembler::remembered_frames; ++frame) {
    assembler.add({{.source = 1, .frame = frame}, {}}, true, [](std::uint64_t) {});
    assembler.pop();
  }
  add(assembler, {{.source = 1, .frame = 0}, {.source = 1, .frame = 1}}, true);
  EXPECT_THAT(drain(assembler), ElementsAre(Labels{{0, 1, 0, flag::late}}));
  EXPECT_EQ(assembler.stats().repeats, 1U);
}

}  // namespace
}  // namespace tailrace::test
