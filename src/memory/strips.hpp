#pragma once

#include <cstddef>
#include <vector>

#include "memory/extents.hpp"

namespace tailrace::detail {

/// The address space in which a pool's buffers grow. Not thread-safe.
///
/// A strip is a run of a segment in which one buffer at a time grows, at the top: after the last
/// finished buffer that is still in use. All above it is free, and is neither charged nor
/// committed. The top falls only as the buffers below it go, so a stream of them would climb for
/// ever through fresh pages; strips therefore take turns, and drain while they rest.
class Strips {
 public:
  /// No segment can be larger than `largest_segment`.
  Strips(std::size_t pool_limit, std::size_t largest_segment) noexcept;

  /// The most that a buffer can grow to.
  std::size_t reach() const noexcept { return reach_; }

  /// Whether open() needs another strip, or would do better with one.
  bool wants_more() const noexcept { return choose() == none; }
  /// The size to make the next segment. They double, so that many strips take few descriptors.
  std::size_t next_segment_size() const noexcept;
  /// One strip's worth, for when the system refuses more.
  std::size_t least_segment_size() const noexcept { return length_; }
  void add(Arena& arena, std::size_t size);

  /// Starts a buffer of `size` bytes in a strip that is then its own. Needs !wants_more().
  Extent& open(std::size_t size);
  void extend(Extent& growing, std::size_t size) noexcept;
  /// The buffer grows no more, and its strip is for others.
  void close(const Extent& growing) noexcept;

  void shorten(Extent& extent, std::size_t size);
  void give_back(Extent& extent) noexcept;
  const Extents& extents() const noexcept { return extents_; }

 private:
  static constexpr std::size_t none = ~std::size_t{0};

  struct Strip {
    std::size_t start;
    Extent* end;             ///< A marker, which always has the free top before it.
    std::size_t entered_at;  ///< Its height when its turn began.
    const Extent* growing = nullptr;

    Extent& top() const noexcept { return *end->before; }
    std::size_t height() const noexcept { return top().offset - start; }
  };

  std::size_t choose() const noexcept;
  bool has_room(const Strip& strip) const noexcept { return strip.top().size > reach_; }
  bool is_warm(const Strip& strip) const noexcept;
  bool is_spent(const Strip& strip) const noexcept;

  std::size_t reach_;
  std::size_t length_;
  std::size_t most_in_a_segment_;

  std::vector<Strip> strips_;  ///< The one whose buffer was finished last comes last.
  std::size_t growing_ = 0;
  std::size_t bytes_ = 0;
  std::size_t last_size_ = 1;  ///< The best guess at the next buffer's.
  Extents extents_;
};

}  // namespace tailrace::detail
