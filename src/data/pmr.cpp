#include <fmt/core.h>

#include <optional>
#include <tailrace/pmr.hpp>
#include <unordered_map>

#include "channel/end.hpp"
#include "channel/node_core.hpp"
#include "os/text.hpp"

namespace tailrace {

struct PoolResource::State {
  /// What an allocation takes of the pool's limit.
  static std::size_t room_for(std::size_t size) noexcept {
    constexpr std::size_t grain = detail::Extents::grain;
    return size <= inline_limit ? 0 : (size + grain - 1) / grain * grain;
  }

  std::optional<Buffer> remove(const void* data) noexcept {
    auto found = allocations.extract(data);
    if (!found) return std::nullopt;
    held -= room_for(found.mapped().size());
    return std::move(found.mapped());
  }

  std::shared_ptr<detail::NodeCore> node;
  std::chrono::nanoseconds timeout;
  std::unordered_map<const void*, Buffer> allocations{};
  std::size_t held = 0;
};

PoolResource::PoolResource(Node& node, std::chrono::nanoseconds timeout)
    : state_(std::make_unique<State>(State{detail::ChannelAccess::core(node), timeout})) {}

PoolResource::~PoolResource() {
  if (state_->node->inherited()) detail::abandon(state_->node);
}

void* PoolResource::do_allocate(std::size_t size, std::size_t alignment) {
  constexpr std::size_t widest = 64;
  if (alignment > widest) {
    throw Error(fmt::format("a pool aligns to {} bytes, not to {}", widest, alignment));
  }
  State& state = *state_;
  // Nobody else can free what this resource holds, such as the memory that a vector is outgrowing.
  const std::size_t limit = state.node->memory();
  if (size <= limit && state.held + State::room_for(size) > limit) {
    throw Error(fmt::format(
        "no room for {} in the pool of {}: this resource itself holds {} of its {}; reserve what "
        "is needed at the start, or raise `memory`",
        text::bytes(size), text::quoted(state.node->host().name), text::bytes(state.held),
        text::bytes(limit)));
  }
  Buffer buffer = state.node->allocate(size, state.timeout).value();
  void* data = buffer.bytes().data();
  state.allocations.emplace(data, std::move(buffer));
  state.held += State::room_for(size);
  return data;
}

// An allocation that has become a message is no longer here.
void PoolResource::do_deallocate(void* data, std::size_t /*size*/, std::size_t /*alignment*/) {
  state_->remove(data);
}

Buffer detail::ResourceAccess::take(std::pmr::memory_resource* resource, const void* data,
                                    std::size_t size) {
  auto* pool = dynamic_cast<PoolResource*>(resource);
  if (pool == nullptr) {
    throw Error(
        "this container's memory is not in a pool: construct it with a tailrace::PoolResource, and "
        "remember that a copy of it does not keep the resource");
  }
  PoolResource::State& state = *pool->state_;
  if (state.node->inherited()) {
    throw Error("this container belongs to the parent process: it cannot be used after fork()");
  }
  if (std::optional<Buffer> whole = state.remove(data)) {
    whole->truncate(size);
    return std::move(*whole);
  }
  if (size == 0) return {};
  if (size > inline_limit) throw Error("this container's memory did not come from its resource");
  Buffer small = state.node->allocate(size, Deadline::immediate()).value();
  std::memcpy(small.bytes().data(), data, size);
  return small;
}

void detail::ResourceAccess::count_copy(std::pmr::memory_resource& resource,
                                        std::size_t size) noexcept {
  static_cast<PoolResource&>(resource).state_->node->count_copy(size);
}

}  // namespace tailrace
