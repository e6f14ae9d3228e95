#include "memory/segment.hpp"

#include "os/identity.hpp"
#include "os/realtime.hpp"

namespace tailrace::detail {

std::shared_ptr<Segment> Segment::create_shared(std::size_t size) {
  auto segment = std::make_shared<Segment>();
  segment->id_ = os::random_id();
  segment->memory_ = os::create_sealed_memory("tailrace-pool", size);
  segment->own(os::Mapping::shared(segment->memory_, size, true));
  return segment;
}

std::shared_ptr<Segment> Segment::create_heap(std::size_t size) {
  auto segment = std::make_shared<Segment>();
  segment->own(os::Mapping::anonymous(size));
  return segment;
}

std::shared_ptr<Segment> Segment::over_file(os::Fd file, const FileWindow& window) {
  return import(os::random_id(), file, window);
}

std::shared_ptr<Segment> Segment::over_mapping(std::byte* address, os::Fd file,
                                               const FileWindow& window) {
  auto segment = std::make_shared<Segment>();
  segment->id_ = os::random_id();
  segment->base_ = address;
  segment->size_ = window.size;
  segment->memory_ = std::move(file);
  segment->window_ = window;
  return segment;
}

std::shared_ptr<Segment> Segment::import(std::uint64_t id, os::Fd& memory,
                                         const FileWindow& window) {
  auto segment = std::make_shared<Segment>();
  const std::size_t size = window.size == 0 ? os::sealed_size(memory) : window.size;
  if (window.size != 0) os::check_holds(memory, window.offset, size);
  segment->id_ = id;
  if (window.size != 0) segment->window_ = window;
  const std::uint64_t offset = segment->window_.offset;
  segment->own(os::Mapping::shared(memory, size, segment->writable(), offset));
  if (segment->writable()) segment->read_only_ = os::Mapping::shared(memory, size, false, offset);
  if (window.size == 0) {
    os::map_existing_pages(memory, {segment->base(true), size});
    os::map_existing_pages(memory, {segment->base(false), size});
  }
  segment->memory_ = std::move(memory);
  return segment;
}

void Segment::own(os::Mapping mapping) noexcept {
  base_ = mapping.data();
  size_ = mapping.size();
  primary_ = std::move(mapping);
}

}  // namespace tailrace::detail
