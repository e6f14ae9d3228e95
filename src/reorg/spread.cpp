#include "reorg/spread.hpp"

#include "reorg/runs.hpp"

namespace tailrace::detail::reorg {
namespace {

Distribution on_grid(const Distribution& distribution, const std::vector<std::uint32_t>& grid) {
  std::vector<Dimension> dimensions(distribution.dimensions().begin(),
                                    distribution.dimensions().end());
  for (std::size_t i = 0; i < grid.size(); ++i) dimensions[i].ranks = grid[i];
  return Distribution(std::move(dimensions), distribution.layout());
}

}  // namespace

Spread::Spread(const Distribution& distribution, std::size_t ranks, std::size_t element_size)
    : grid_(distribution.grid(ranks)),
      distribution_(on_grid(distribution, grid_)),
      ranks_(ranks),
      element_size_(element_size) {}

std::size_t Spread::place(std::size_t rank, std::size_t dimension) const noexcept {
  for (std::size_t i = dimension + 1; i < grid_.size(); ++i) rank /= grid_[i];
  return rank % grid_[dimension];
}

bool Spread::repeats(std::size_t dimension) const noexcept {
  return grid_[dimension] > 1 && distribution_.dimensions()[dimension].split == Split::whole;
}

Tie tie_between(const Spread& from, std::size_t sender, const Spread& to, std::size_t receiver,
                bool varying) {
  const Share given = from.share(sender);
  const Share taken = to.share(receiver);
  // Of several copies a receiver takes that of its namesake, which in a clique is itself.
  const std::size_t namesake = receiver % from.ranks();
  bool carries = !given.empty() && !taken.empty();
  bool may_be_idle = given.empty();
  for (std::size_t i = 0; i < given.dimensions(); ++i) {
    may_be_idle = may_be_idle || from.repeats(i);
    carries = carries && (!from.repeats(i) || from.place(sender, i) == from.place(namesake, i)) &&
              has_runs(ShareAccess::cut(given, i), ShareAccess::cut(taken, i), varying);
  }
  if (carries) return Tie::data;
  const bool paired =
      (taken.empty() && sender == namesake) || (may_be_idle && receiver == sender % to.ranks());
  return paired ? Tie::word : Tie::none;
}

}  // namespace tailrace::detail::reorg
