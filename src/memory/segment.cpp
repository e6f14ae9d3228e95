#include "memory/segment.hpp"

#include "os/identity.hpp"

namespace tailrace::detail {

std::shared_ptr<Segment> Segment::create_shared(std::size_t size) {
  auto segment = std::make_shared<Segment>();
  segment->id_ = os::random_id();
  segment->memory_ = os::create_sealed_memory("tailrace-pool", size);
  segment->writable_ = os::Mapping::shared(segment->memory_, size, true);
  return segment;
}

std::shared_ptr<Segment> Segment::create_heap(std::size_t size) {
  auto segment = std::make_shared<Segment>();
  segment->writable_ = os::Mapping::anonymous(size);
  return segment;
}

std::shared_ptr<Segment> Segment::import(std::uint64_t id, os::Fd& memory) {
  auto segment = std::make_shared<Segment>();
  const std::size_t size = os::sealed_size(memory);
  segment->id_ = id;
  segment->writable_ = os::Mapping::shared(memory, size, true);
  segment->read_only_ = os::Mapping::shared(memory, size, false);
  segment->memory_ = std::move(memory);
  return segment;
}

}  // namespace tailrace::detail
