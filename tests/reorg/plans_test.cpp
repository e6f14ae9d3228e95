// Distributions, plans and kernels, with no group.

#include "group/job.hpp"
#include "reorg/piece.hpp"
#include "reorg/reference.hpp"

namespace tailrace::test {
namespace {

using detail::reorg::Piece;
using detail::reorg::Shape;
using detail::reorg::Spread;
using detail::reorg::Tiling;
using Bytes = std::vector<std::byte>;

constexpr std::byte untouched{0x5a};

/// Moves an array as ranks would, by both routes, and compares every byte with the reference.
void move_by_plan(Dice& dice, const Extents& planned, const Spread& from, const Spread& to,
                  bool varying, bool streams) {
  const std::size_t element = from.element_size();
  const Extents extents = varying ? dice.within(planned) : planned;
  Shape shape{};
  std::copy(extents.begin(), extents.end(), shape.begin());
  std::vector<Bytes> sources;
  for (std::size_t rank = 0; rank < from.ranks(); ++rank) {
    const Reference reference(from.distribution(), rank, from.ranks(), element, extents);
    reference.fill(sources.emplace_back(reference.bytes()).data(), 0);
  }
  static Bytes scratch(Tiling::scratch_size);
  for (std::size_t rank = 0; rank < to.ranks(); ++rank) {
    const Reference reference(to.distribution(), rank, to.ranks(), element, extents);
    Share share = to.share(rank);
    detail::ShareAccess::reshape(share, shape);
    reference.check_share(share);
    Bytes target(reference.bytes(), untouched);
    const auto move = [&](Piece piece, const std::byte* source) {
      const std::size_t budget = dice.one_in(2) ? mib : element * dice.roll(16, 2000);
      if (dice.one_in(2)) piece.plan(detail::ShareAccess::shape(to.share(rank)), budget);
      piece.plan(shape, budget);
      const std::size_t assumed = mib << dice.roll(0, 4);
      const Tiling tiling = Tiling::choose(piece.pitch(Piece::Route::direct), assumed,
                                           streams ? scratch.data() : nullptr);
      const bool packed = source != nullptr && dice.one_in(2);
      for (std::uint64_t window = 0; window < piece.windows(); ++window) {
        Bytes chunk(packed ? piece.bytes_in(window) : 0);
        require(piece.bytes_in(window) <= budget);
        if (packed) {
          piece.copy(window, Piece::Route::pack, source, chunk.data(),
                     Tiling::choose(piece.pitch(Piece::Route::pack), assumed, nullptr));
        }
        piece.copy(window, packed ? Piece::Route::unpack : Piece::Route::direct,
                   packed ? chunk.data() : source, target.data(), tiling);
      }
    };
    for (std::size_t i = 0; i < planned.size(); ++i) move(Piece::zeros(to, rank, i), nullptr);
    bool tied = false;
    for (std::size_t sender = 0; sender < from.ranks(); ++sender) {
      const auto tie = tie_between(from, sender, to, rank, varying);
      tied = tied || tie != detail::reorg::Tie::none;
      if (tie == detail::reorg::Tie::data) move({from, sender, to, rank}, sources[sender].data());
    }
    require(tied);
    reference.check(target.data(), 0);
    reference.paint(target.data(), untouched);
    require(target == Bytes(target.size(), untouched));
  }
}

TEST(Plans, MatchTheReferenceForRandomArrays) {
  for (std::uint64_t seed = 0; seed < 400; ++seed) {
    SCOPED_TRACE(seed);
    Dice dice(seed);
    const std::size_t element = dice.element_size();
    const Extents extents = dice.extents(dice.one_in(3) ? 12 : 3000 / (element + 3));
    const std::size_t senders = dice.roll(1, 8);
    const std::size_t receivers = dice.roll(1, 8);
    const Spread from(dice.distribution(extents, senders), senders, element);
    const Spread to(dice.distribution(extents, receivers), receivers, element);
    ASSERT_NO_THROW(move_by_plan(dice, extents, from, to, seed % 2 == 0, false));
  }
}

TEST(Plans, TurnCornersOfSeveralTilesWithEveryKernel) {
  Dice dice(1);
  for (const std::size_t element : {1, 2, 4, 8, 12, 16, 300}) {
    for (const std::size_t kind : {0, 1, 2}) {
      SCOPED_TRACE(std::to_string(element) + " " + std::to_string(kind));
      // One dimension is longer than a tile, and the other ends in the middle of a vector.
      Extents extents{1100 / element + 3, 40 / element + 3};
      if (kind == 2) extents = {260 / element + 2, element < 12 ? 275 : 2100 / element + 3};
      const Distribution rows({{extents[0]}, {extents[1], Split::block}});
      const Distribution columns({{extents[0]}, {extents[1]}}, {{1, 0}, kind == 1 ? 64U : 1U});
      for (const bool streams : {false, true}) {
        ASSERT_NO_THROW(
            move_by_plan(dice, extents, {rows, 1, element}, {columns, 1, element}, false, streams));
      }
    }
  }
}

Extents lengths_of(const Dimension& dimension, std::size_t ranks) {
  Extents lengths;
  for (std::size_t rank = 0; rank < ranks; ++rank) {
    lengths.push_back(Distribution({dimension}).share<float>(rank, ranks).extent(0));
  }
  return lengths;
}

TEST(Distributions, ShareIndicesOutAsTheirDimensionsSay) {
  require(lengths_of({10, Split::block}, 4) == Extents{3, 3, 2, 2});
  require(lengths_of({2, Split::block}, 4) == Extents{1, 1, 0, 0});
  require(lengths_of({.extent = 10, .split = Split::block, .minimum = 4}, 4) ==
          Extents{5, 5, 0, 0});
  require(lengths_of({.extent = 21, .split = Split::block, .multiple = 4}, 3) == Extents{8, 8, 5});
  require(lengths_of({.extent = 11, .split = Split::cyclic, .block = 2}, 4) == Extents{4, 3, 2, 2});
  require(lengths_of({.extent = 9, .split = Split::block, .before = {2}, .after = {1, Edge::wrap}},
                     3) == Extents{4, 6, 6});
  require(lengths_of({5}, 2) == Extents{5, 5});
}

TEST(Distributions, ChooseAGridThatKeepsSharesCompact) {
  using Grid = std::vector<std::uint32_t>;
  const Dimension split{1000, Split::block};
  require(Distribution({split, split}).grid(12) == Grid{3, 4});
  require(Distribution({{8, Split::block}, {1000}, split}).grid(6) == Grid{1, 1, 6});
  require(Distribution({{1000, Split::block, 2}, split}).grid(14) == Grid{2, 7});
  require_error([&] { Distribution({{9, Split::block, 4}, split}).grid(6); },
                "a process grid of 4 x any does not fit 6 ranks");
  require_error([&] { Distribution({{9, Split::block, 2}, {9}}).grid(4); }, "2 x 1 does not fit");
}

TEST(Distributions, AnswerAtOnceForArraysOfAnySize) {
  constexpr std::uint64_t huge = std::uint64_t{1} << 58U;
  const Share share =
      Distribution({{.extent = huge, .split = Split::cyclic, .block = 4, .after = {1}}})
          .share<char>(1023, 1024);
  require(share.blocks(0) == huge / 4096 && share.extent(0) == huge / 4096 * 5 - 1);
  require(share.global(0, share.extent(0) - 1) == huge - 1);
  require(share.global(0, 5 * (std::uint64_t{1} << 40U) + 4) == (std::uint64_t{1} << 52U) + 4096);
  require_error([] { Distribution({{huge}, {huge}}).share<char>(0, 1); }, "over 2^62 bytes");
}

TEST(Distributions, RefuseWhatMakesNoSense) {
  require_error([] { Distribution(std::vector<Dimension>(7)); }, "1 to 6 dimensions, not 7");
  require_error([] { Distribution({{4}, {.extent = 4, .block = 2}}); },
                "dimension 1 makes no sense: `block` is only for Split::cyclic");
  require_error([] { Distribution({{4, Split::block, 0, 0, 0}}); }, "at least 1");
  require_error([] { Distribution({{~std::uint64_t{0}}, {1}}); }, "over 2^60");
  require_error([] { Distribution({{4}, {4}}, {{0, 0}}); }, "each dimension from 0 to 1 once");
  require_error([] { Distribution({{4}, {4}}, {{}, 48}); }, "power of two");
  const Distribution plain({{4, Split::block}});
  require_error([&] { plain.share<int>(2, 2); }, "no rank 2 among 2");
  require_error([&] { plain.share<int>(0, 2).extent(1); }, "no dimension 1 among 1");
  require_error([&] { plain.share<int>(0, 2).global(0, 2); }, "no index 2 among the 2");
}

// The pages that the last window leaves alone are never made.
TEST(Plans, ReachPastTwoToThe32Elements) {
  constexpr std::uint64_t side = 70000;
  const Spread from(Distribution({{side}, {side}}), 1, 1);
  const Spread to(Distribution({{side}, {side}}, {{1, 0}}), 1, 1);
  void* const mapped = ::mmap(nullptr, 2 * side * side, PROT_READ | PROT_WRITE,
                              MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  ASSERT_NE(mapped, MAP_FAILED);
  auto* const source = static_cast<std::byte*>(mapped);
  std::byte* const target = source + side * side;
  source[(side - 2) * side + side - 1] = untouched;
  Piece piece(from, 0, to, 0);
  piece.plan({side, side}, 64 * kib);
  std::uint64_t bytes = 0;
  for (std::uint64_t window = 0; window < piece.windows(); ++window)
    bytes += piece.bytes_in(window);
  EXPECT_EQ(bytes, side * side);
  piece.copy(piece.windows() - 1, Piece::Route::direct, source, target, {});
  EXPECT_EQ(target[(side - 1) * side + side - 2], untouched);
  ::munmap(mapped, 2 * side * side);
}

}  // namespace
}  // namespace tailrace::test
