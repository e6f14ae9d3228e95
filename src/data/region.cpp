#include <fmt/core.h>

#include <limits>
#include <tailrace/region.hpp>

#include "channel/end.hpp"
#include "data/region_core.hpp"
#include "os/mapped_file.hpp"

namespace tailrace {
namespace {

using detail::Segment;

struct RegionPlace {
  std::shared_ptr<Segment> segment;
  std::span<std::byte> memory;
};

/// Nothing is written through it unless the options say `writable`.
std::byte* region_address(const RegionOptions& options) {
  return static_cast<std::byte*>(const_cast<void*>(options.address));
}

RegionPlace place_in_private_memory(const RegionOptions& options) {
  if (options.address == nullptr) throw Error("it needs an address, a descriptor or both");
  if (options.size == 0) throw Error("its size is 0");
  if (options.offset != 0) throw Error("it has an offset, but no descriptor");
  std::byte* address = region_address(options);
  return {Segment::over_mapping(address, {}, {0, options.size, options.writable ? 1U : 0U}),
          {address, options.size}};
}

std::size_t region_size_in(const os::MappedFile& file, const RegionOptions& options) {
  if (options.size == 0 && !file.size) throw Error("its descriptor has no end, so give a size");
  if (options.size == 0 && options.offset >= *file.size) {
    throw Error(fmt::format("there is nothing at offset {} of a file of {} bytes", options.offset,
                            *file.size));
  }
  const std::size_t size = options.size != 0 ? options.size : *file.size - options.offset;
  os::check_holds(file.fd, options.offset, size);
  return size;
}

RegionPlace place_in_file(const RegionOptions& options) {
  os::MappedFile file = os::examine_for_mapping(options.descriptor, options.writable);
  const std::size_t size = region_size_in(file, options);
  if (size > std::numeric_limits<std::size_t>::max() / 2) {
    throw Error(fmt::format("{} bytes cannot be mapped", size));
  }
  const std::size_t lead = options.offset % file.page_size;
  detail::FileWindow window{options.offset - lead, lead + size, options.writable ? 1U : 0U};
  // Only whole huge pages can be unmapped, and such a file always ends with one.
  if (file.page_size >= os::huge_page_size) window.size += -window.size % file.page_size;

  if (options.address == nullptr) {
    auto segment = Segment::over_file(std::move(file.fd), window);
    std::byte* address = segment->base(options.writable) + lead;
    return {std::move(segment), {address, size}};
  }
  os::check_is_mapping_of(file, options.offset, options.address, size, options.writable);
  // A receiver that could not map it would break its link off, far from the cause.
  os::Mapping::shared(file.fd, window.size, options.writable, window.offset);
  std::byte* address = region_address(options);
  return {Segment::over_mapping(address - lead, std::move(file.fd), window), {address, size}};
}

}  // namespace

Region::Region(const RegionOptions& options, Callback on_return) {
  try {
    RegionPlace place =
        options.descriptor == -1 ? place_in_private_memory(options) : place_in_file(options);
    core_ = detail::RegionCore::start(std::move(place.segment), place.memory, std::move(on_return));
  } catch (const Error& error) {
    throw Error(fmt::format("cannot make a region: {}", error.what()));
  }
}

Region& Region::operator=(Region&& other) noexcept {
  Region old(std::move(other));
  core_.swap(old.core_);
  return *this;
}

Region::~Region() {
  if (core_ && core_->inherited()) detail::abandon(core_);
  if (core_) core_->close();
}

detail::RegionCore& Region::core() const {
  if (!core_) throw Error("this region has been moved from");
  if (core_->inherited()) {
    throw Error("this region belongs to the parent process: make a new one after fork()");
  }
  return *core_;
}

std::size_t Region::size() const noexcept { return core_ ? core_->memory().size() : 0; }

std::span<const std::byte> Region::view() const { return core().memory(); }

std::span<std::byte> Region::bytes() {
  if (!core().writable()) throw Error("this region is read-only: read it through view()");
  return core_->memory();
}

Buffer Region::slice(std::size_t offset, std::size_t size, std::uint64_t tag) {
  return core().lend({offset, size, tag});
}

Result<> Region::wait_for_slices(Deadline deadline) {
  if (!core_ || core_->inherited()) return Status::closed;
  return core_->wait(deadline);
}

}  // namespace tailrace
