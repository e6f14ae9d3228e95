#include "formats/file_window.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tailrace::formats {
namespace {

/// Reading through a gap of up to this size is cheaper than another system call.
constexpr std::size_t cheap_gap = 4096;

}  // namespace

Bytes FileWindow::refill(std::uint64_t offset, std::size_t length) {
  if (offset >= size_) return {};
  const bool close_by = offset >= begin_ && offset <= last_ + cheap_gap;
  ahead_ = close_by ? std::clamp<std::size_t>(2 * ahead_, 512, stride) : 0;
  const std::size_t count = std::min<std::uint64_t>(std::max(length, ahead_), size_ - offset);
  if (buffer_.size() < count) buffer_.resize(count);
  begin_ = end_ = offset;
  file_.read(offset, std::span(buffer_).first(count));
  end_ = offset + count;
  last_ = offset + std::min(length, count);
  return Bytes(buffer_).first(std::min(length, count));
}

void ScatterReader::add(std::uint64_t offset, std::span<std::byte> place) {
  if (!place.empty()) requests_.push_back({offset, place});
}

void ScatterReader::read(const os::File& file) {
  gap_.resize(cheap_gap);
  const auto earlier = [](const Request& a, const Request& b) { return a.offset < b.offset; };
  if (!std::is_sorted(requests_.begin(), requests_.end(), earlier)) {
    std::sort(requests_.begin(), requests_.end(), earlier);
  }
  for (auto next = requests_.begin(); next != requests_.end();) {
    const std::uint64_t begin = next->offset;
    pieces_.clear();
    for (std::uint64_t end = begin; next != requests_.end() && next->offset - end <= cheap_gap;
         ++next) {
      if (next->offset != end) pieces_.push_back(std::span(gap_).first(next->offset - end));
      pieces_.push_back(next->place);
      end = next->offset + next->place.size();
    }
    file.read(begin, pieces_);
  }
  requests_.clear();
}

std::string fault_at(const os::File& file, std::uint64_t offset, std::string_view cause) {
  return fmt::format("{}: offset {}: {}", file.name(), offset, cause);
}

}  // namespace tailrace::formats
