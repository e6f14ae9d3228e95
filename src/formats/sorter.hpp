#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <type_traits>
#include <utility>
#include <vector>

#include "os/file.hpp"

namespace tailrace::formats {

/// Sorts any number of items in bounded memory: what does not fit is spilled to a temporary file in
/// sorted stretches, which are then merged. Call add() for each, then finish(), then read them.
template <class T>
  requires std::is_trivially_copyable_v<T>
class Sorter {
 public:
  static constexpr std::size_t usual_capacity = (std::size_t{2} << 20U) / sizeof(T);

  /// About twice `capacity` items are in memory at most.
  explicit Sorter(std::size_t capacity = usual_capacity) : capacity_(capacity) {}

  void add(const T& item) {
    if (held_.size() == capacity_) spill();
    held_.push_back(item);
  }

  void finish() {
    if (stretches_.empty()) {
      sort_held();
      if (!held_.empty()) cursors_.push_back({{}, std::move(held_), 0});
    } else {
      spill();
      while (stretches_.size() > fan_in) merge_some();
      open(stretches_.size());
    }
    held_ = std::vector<T>();
  }

  /// The least item that is left, or nullptr. Valid until pop().
  const T* front() const { return cursors_.empty() ? nullptr : &cursors_.front().item(); }

  void pop() {
    Cursor& least = cursors_.front();
    if (++least.next == least.items.size() && !refill(least)) {
      std::swap(least, cursors_.back());
      cursors_.pop_back();
    }
    sift_down();
  }

 private:
  static constexpr std::size_t fan_in = 128;

  /// Sorted items in the file, counted in items.
  struct Stretch {
    std::uint64_t begin = 0;
    std::uint64_t end = 0;
  };

  struct Cursor {
    const T& item() const { return items[next]; }

    Stretch unread;
    std::vector<T> items;
    std::size_t next = 0;
  };

  void sort_held() {
    if (!std::is_sorted(held_.begin(), held_.end())) std::sort(held_.begin(), held_.end());
  }

  void spill() {
    if (held_.empty()) return;
    if (!file_) file_ = os::File::temporary();
    sort_held();
    // Input that is already in order makes one long stretch.
    if (stretches_.empty() || held_.front() < last_spilled_) {
      stretches_.push_back({written_, written_});
    }
    file_.write(written_ * sizeof(T), std::as_bytes(std::span(held_)));
    written_ += held_.size();
    stretches_.back().end = written_;
    last_spilled_ = held_.back();
    held_.clear();
  }

  /// Replaces the oldest stretches with one at the end of the file.
  void merge_some() {
    open(fan_in);
    stretches_.push_back({written_, written_});
    last_spilled_ = *front();
    for (; front() != nullptr; pop()) add(*front());
    spill();
  }

  /// Moves the first `count` stretches into the heap of cursors.
  void open(std::size_t count) {
    cursors_.resize(count);
    for (std::size_t i = 0; i < count; ++i) {
      cursors_[i].unread = stretches_[i];
      refill(cursors_[i]);
    }
    stretches_.erase(stretches_.begin(), stretches_.begin() + static_cast<std::ptrdiff_t>(count));
    std::sort(cursors_.begin(), cursors_.end(),
              [](const Cursor& a, const Cursor& b) { return a.item() < b.item(); });
  }

  bool refill(Cursor& cursor) {
    Stretch& unread = cursor.unread;
    cursor.items.resize(std::min<std::uint64_t>(capacity_ / fan_in + 1, unread.end - unread.begin));
    cursor.next = 0;
    file_.read(unread.begin * sizeof(T), std::as_writable_bytes(std::span(cursor.items)));
    unread.begin += cursor.items.size();
    return !cursor.items.empty();
  }

  /// Cheaper than popping and pushing, since the front cursor usually stays the least.
  void sift_down() {
    for (std::size_t at = 0, child = 1; child < cursors_.size(); at = child, child = 2 * at + 1) {
      if (child + 1 < cursors_.size() && cursors_[child + 1].item() < cursors_[child].item()) {
        ++child;
      }
      if (!(cursors_[child].item() < cursors_[at].item())) return;
      std::swap(cursors_[at], cursors_[child]);
    }
  }

  std::size_t capacity_;
  std::vector<T> held_;
  os::File file_;
  std::uint64_t written_ = 0;
  T last_spilled_{};
  std::vector<Stretch> stretches_;
  std::vector<Cursor> cursors_;  // A heap, with the least item at the front.
};

}  // namespace tailrace::formats
