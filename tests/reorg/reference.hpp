#pragma once

// Random arrays, and what each rank should hold of them, worked out an index at a time.

#include <functional>
#include <random>
#include <string>
#include <tailrace/reorg.hpp>

namespace tailrace::test {

using Extents = std::vector<std::uint64_t>;

class Dice {
 public:
  explicit Dice(std::uint64_t seed) : engine_(seed) {}

  /// From `least` to `most`.
  std::uint64_t roll(std::uint64_t least, std::uint64_t most) {
    return least + engine_() % (most - least + 1);
  }
  bool one_in(std::uint64_t count) { return roll(1, count) == 1; }
  template <class T>
  void shuffle(std::vector<T>& items) {
    for (std::size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[roll(0, i - 1)]);
  }

  std::size_t element_size();
  /// Of about `elements` at most.
  Extents extents(std::uint64_t elements);
  Extents within(Extents planned);
  Distribution distribution(const Extents& extents, std::size_t ranks);

 private:
  std::mt19937_64 engine_;
};

/// One rank's share of one transfer.
class Reference {
 public:
  Reference(const Distribution& distribution, std::size_t rank, std::size_t ranks,
            std::size_t element, const Extents& extents);

  /// Each throws Error at the first difference.
  void check_share(const Share& share) const;
  void check(const std::byte* buffer, std::uint64_t transfer) const;
  /// Only what the rank owns. Its overlaps get rubbish.
  void fill(std::byte* buffer, std::uint64_t transfer) const;
  /// Sets every element's bytes, and so leaves only the padding.
  void paint(std::byte* buffer, std::byte colour) const;
  std::size_t bytes() const { return bytes_; }

 private:
  struct Index {
    std::optional<std::uint64_t> global;
    bool owned = false;
  };
  /// Gets where an element is, in bytes, its number in the array, and whether the rank owns it.
  using Visit = std::function<void(std::size_t, std::optional<std::uint64_t>, bool)>;

  static std::vector<Index> indices(const Dimension& dimension, std::size_t place,
                                    std::size_t ranks, std::uint64_t extent);
  void each(const Visit& visit, std::size_t dimension = 0, std::size_t at = 0,
            std::optional<std::uint64_t> number = 0, bool owned = true) const;

  std::size_t element_;
  Extents extents_;
  std::vector<std::vector<Index>> indices_;
  std::vector<std::size_t> strides_;
  std::size_t bytes_ = 0;
};

/// Runs the random reorgs with these seeds: cliques, parts of the group, and pipelines between
/// subgroups. Every rank calls it.
void play_random_reorgs(Group& group, std::uint64_t first_seed, std::uint64_t count,
                        const std::string& address = "");

}  // namespace tailrace::test
