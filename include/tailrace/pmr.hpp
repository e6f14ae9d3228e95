#pragma once

// Standard containers that live in the pool, and become messages as they are.
//
//     tailrace::PoolResource pool(node);
//     std::pmr::vector<Hit> hits(&pool);
//     hits.push_back(hit);
//     out.send(tailrace::to_message({.frame = 7}, std::move(hits))).value();

#include <chrono>
#include <cstddef>
#include <memory>
#include <memory_resource>
#include <string>
#include <tailrace/typed.hpp>
#include <vector>

#pragma GCC visibility push(default)
namespace tailrace {

namespace detail {
struct ResourceAccess {
  /// The first `size` bytes of the allocation at `data`, which its container must then let go of.
  /// Bytes that a container keeps within itself are copied, if they can travel inline.
  /// Throws Error unless the resource is a PoolResource.
  static Buffer take(std::pmr::memory_resource* resource, const void* data, std::size_t size);
  /// Adds to the node's bytes_copied. The resource must be a PoolResource.
  static void count_copy(std::pmr::memory_resource& resource, std::size_t size) noexcept;
};
}  // namespace detail

/// A memory resource over a node's pool. It must outlive its containers, but not the messages made
/// of them. It is for one thread at a time, with all its containers; make one for each thread.
class PoolResource final : public std::pmr::memory_resource {
 public:
  /// While the pool is full, each allocation waits for up to `timeout`, and then throws Error with
  /// the pool's reason. It throws at once if what this resource itself holds leaves no room.
  explicit PoolResource(Node& node,
                        std::chrono::nanoseconds timeout = std::chrono::nanoseconds::max());
  PoolResource(const PoolResource&) = delete;
  PoolResource& operator=(const PoolResource&) = delete;
  ~PoolResource() override;

 private:
  friend struct detail::ResourceAccess;

  void* do_allocate(std::size_t size, std::size_t alignment) override;
  void do_deallocate(void* data, std::size_t size, std::size_t alignment) override;
  bool do_is_equal(const std::pmr::memory_resource& other) const noexcept override {
    return this == &other;
  }

  struct State;
  std::unique_ptr<State> state_;
};

namespace detail {

template <class Container>
Message container_message(Header&& header, Container& container) {
  using Element = typename Container::value_type;
  check_name<Element>();  // While a failure still leaves the container alone.
  Buffer payload = ResourceAccess::take(container.get_allocator().resource(), container.data(),
                                        container.size() * sizeof(Element));
  Container(container.get_allocator()).swap(container);
  return labelled<Element[]>(std::move(header), std::move(payload));
}

}  // namespace detail

/// The vector's own memory, as a span to be read with read<T[]>(). Its unused capacity goes back to
/// the pool, and it is left empty, to be filled again. Throws Error, leaving it alone, unless its
/// resource is a PoolResource.
template <class T>
Message to_message(Header header, std::pmr::vector<T>&& elements) {
  static_assert(!std::is_same_v<T, bool>, "a vector<bool> holds no array of bool: use uint8_t");
  return detail::container_message(std::move(header), elements);
}

/// Likewise, to be read with read<char[]>(). No terminating zero is sent.
inline Message to_message(Header header, std::pmr::string&& text) {
  return detail::container_message(std::move(header), text);
}

}  // namespace tailrace
#pragma GCC visibility pop
