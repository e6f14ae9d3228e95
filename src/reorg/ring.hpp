#pragma once

#include <cstddef>
#include <utility>
#include <vector>

namespace tailrace::detail::reorg {

/// A queue that never allocates once it is made.
template <class T>
class Ring {
 public:
  explicit Ring(std::size_t capacity = 0) : items_(capacity) {}

  std::size_t size() const noexcept { return size_; }
  bool empty() const noexcept { return size_ == 0; }
  bool full() const noexcept { return size_ == items_.size(); }
  /// Counted from the front. An item stays in place until it is popped.
  T& operator[](std::size_t index) noexcept { return items_[(front_ + index) % items_.size()]; }
  const T& operator[](std::size_t index) const noexcept {
    return items_[(front_ + index) % items_.size()];
  }

  void push(T item) noexcept { (*this)[size_++] = std::move(item); }
  T pop() noexcept {
    T item = std::exchange(items_[front_], T());
    front_ = (front_ + 1) % items_.size();
    --size_;
    return item;
  }
  void clear() noexcept {
    while (!empty()) pop();
  }

 private:
  std::vector<T> items_;
  std::size_t front_ = 0;
  std::size_t size_ = 0;
};

}  // namespace tailrace::detail::reorg
