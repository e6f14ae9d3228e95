#include "memory/extents.hpp"

#include <bit>

namespace tailrace::detail {
namespace {

/// Sizes double from row to row, and each row is cut into sixteen equal steps.
struct SizeClass {
  std::size_t row;
  std::size_t column;
};

SizeClass class_of(std::size_t size) {
  const std::size_t grains = size / Extents::grain;
  if (grains < 16) return {0, grains};
  const auto shift = static_cast<std::size_t>(std::bit_width(grains)) - 5;
  return {shift + 1, (grains >> shift) - 16};
}

}  // namespace

void Extents::add(Arena* arena, std::size_t size) {
  Extent& whole = new_node();
  whole.arena = arena;
  whole.offset = 0;
  whole.size = size;
  whole.before = whole.after = nullptr;
  link(whole);
}

Extent& Extents::add_with_marker(Arena* arena, std::size_t offset, std::size_t size) {
  Extent& marker = nodes_.emplace_back();
  Extent& whole = nodes_.emplace_back();
  whole.arena = arena;
  whole.offset = offset;
  whole.size = size;
  whole.after = &marker;
  marker.before = &whole;
  link(whole);
  return marker;
}

Extent* Extents::find(std::size_t size) const noexcept {
  const auto [row, column] = class_of(size);
  // Equal sizes are the rule, so the hole that the last one left is worth a look.
  Extent* alike = lists_[row][column];
  if (alike != nullptr && alike->size >= size) return alike;
  if (const std::uint32_t larger = filled_columns_[row] & (~1U << column); larger != 0) {
    return lists_[row][std::countr_zero(larger)];
  }
  const std::uint64_t higher = filled_rows_ & (~std::uint64_t{1} << row);
  if (higher == 0) return nullptr;
  const int found = std::countr_zero(higher);
  return lists_[found][std::countr_zero(filled_columns_[found])];
}

void Extents::claim(Extent& extent, std::size_t size) {
  if (spare_ == nullptr) spare_ = &nodes_.emplace_back();  // So that nothing below can throw.
  unlink(extent);
  shorten(extent, size);
}

void Extents::shorten(Extent& extent, std::size_t size) {
  if (size >= extent.size) return;
  Extent& rest = new_node();
  rest.arena = extent.arena;
  rest.offset = extent.offset + size;
  rest.size = extent.size - size;
  rest.before = &extent;
  rest.after = extent.after;
  if (rest.after != nullptr) rest.after->before = &rest;
  extent.after = &rest;
  extent.size = size;
  give_back(rest);
}

void Extents::extend(Extent& extent, std::size_t size) noexcept {
  Extent& rest = *extent.after;
  unlink(rest);
  rest.offset += size - extent.size;
  rest.size -= size - extent.size;
  extent.size = size;
  link(rest);
}

void Extents::give_back(Extent& extent) noexcept {
  if (extent.after != nullptr && extent.after->free) {
    unlink(*extent.after);
    absorb_after(extent);
  }
  Extent* merged = &extent;
  if (extent.before != nullptr && extent.before->free) {
    merged = extent.before;
    unlink(*merged);
    absorb_after(*merged);
  }
  link(*merged);
}

Extent& Extents::new_node() {
  if (spare_ == nullptr) return nodes_.emplace_back();
  return *std::exchange(spare_, spare_->next);
}

void Extents::link(Extent& extent) noexcept {
  const auto [row, column] = class_of(extent.size);
  extent.free = true;
  extent.previous = nullptr;
  extent.next = std::exchange(lists_[row][column], &extent);
  if (extent.next != nullptr) extent.next->previous = &extent;
  filled_columns_[row] |= 1U << column;
  filled_rows_ |= std::uint64_t{1} << row;
}

void Extents::unlink(Extent& extent) noexcept {
  extent.free = false;
  if (extent.next != nullptr) extent.next->previous = extent.previous;
  if (extent.previous != nullptr) {
    extent.previous->next = extent.next;
    return;
  }
  const auto [row, column] = class_of(extent.size);
  lists_[row][column] = extent.next;
  if (extent.next != nullptr) return;
  filled_columns_[row] &= ~(1U << column);
  if (filled_columns_[row] == 0) filled_rows_ &= ~(std::uint64_t{1} << row);
}

void Extents::absorb_after(Extent& extent) noexcept {
  Extent& gone = *extent.after;
  extent.size += gone.size;
  extent.after = gone.after;
  if (extent.after != nullptr) extent.after->before = &extent;
  gone.next = std::exchange(spare_, &gone);
}

}  // namespace tailrace::detail
