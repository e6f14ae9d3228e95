#pragma once

// What the tests of regions share: memory as a user would have it, and a record of callbacks.

#include <sys/mman.h>

#include <mutex>
#include <set>
#include <tailrace/region.hpp>

#include "sandbox.hpp"

namespace tailrace::test {

/// A memory file, mapped.
struct Card {
  static constexpr const char* name = "test-card";

  explicit Card(std::size_t size) : descriptor(::memfd_create(name, MFD_CLOEXEC)) {
    if (::ftruncate(descriptor, static_cast<off_t>(size)) != 0) throw Error("no memory file");
    void* address = ::mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    bytes = {static_cast<std::byte*>(address), size};
  }
  Card(const Card&) = delete;
  Card& operator=(const Card&) = delete;
  ~Card() {
    ::munmap(bytes.data(), bytes.size());
    ::close(descriptor);
  }

  RegionOptions options() const { return {bytes.data(), bytes.size(), descriptor}; }

  /// Marks the page of that number, and makes a message of it that number_of() can check.
  Message page(Region& region, std::uint64_t number, std::size_t size = 8 * kib) const {
    mark(bytes.subspan(number * size, size), number);
    return {{.frame = number}, region.slice(number * size, size, number)};
  }

  int descriptor;
  std::span<std::byte> bytes;
};

/// The tags that have been called back, each as often as it was.
class Returns {
 public:
  using Tags = std::multiset<std::uint64_t>;

  Region::Callback callback() {
    return [this](const RegionSlice& slice) {
      const std::lock_guard lock(mutex_);
      tags_.insert(slice.tag);
    };
  }
  Tags tags() {
    const std::lock_guard lock(mutex_);
    return tags_;
  }
  /// Waits for that many, making no call to the library.
  Tags first(std::size_t count) {
    EXPECT_TRUE(eventually([&] { return tags().size() >= count; }));
    return tags();
  }

 private:
  std::mutex mutex_;
  Tags tags_;
};

}  // namespace tailrace::test
