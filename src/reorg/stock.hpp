#pragma once

// The buffers of a BufferSet, or of one side of a reorg that has its own. The hub's lock guards it,
// and every copy of a pointer to a slot is made and dropped under that lock: a slot is free exactly
// when the stock's is the only one.

#include <memory>
#include <string>
#include <tailrace/buffer.hpp>
#include <tailrace/reorg.hpp>
#include <vector>

namespace tailrace::detail {
class NodeCore;
}  // namespace tailrace::detail

namespace tailrace::detail::reorg {

class Hub;

struct Slot {
  Buffer memory;  ///< For lending. It is written through `data`.
  std::byte* data = nullptr;
  /// It was lent when a connection failed, so only its handles can say when the readers are done.
  bool in_doubt = false;
  /// While it is checked out.
  std::shared_ptr<Core> holder{};
  Side side = Side::sending;
};
using Slots = std::vector<std::shared_ptr<Slot>>;

class Stock {
 public:
  struct Size {
    std::size_t bytes = 0;  ///< Of each buffer.
    std::size_t alignment = 64;
    std::uint32_t count = 0;

    /// What each takes of memory that is aligned to 64 bytes.
    std::size_t room() const noexcept;
    /// The most that a size_t holds, if it is more.
    std::size_t total() const noexcept;
    bool covers(const Size& other) const noexcept {
      return bytes >= other.bytes && alignment >= other.alignment && count >= other.count;
    }
  };
  struct User {
    const Core* core = nullptr;
    std::string name;
    Side side = Side::sending;
    Size wants;
    bool connected = false;
  };

  explicit Stock(std::shared_ptr<NodeCore> node);

  const std::shared_ptr<NodeCore>& node() const noexcept { return node_; }
  Hub& hub() const noexcept { return *hub_; }

  void join(User user) { users_.push_back(std::move(user)); }
  void leave(const Core& core) noexcept;
  /// Throws Error, and changes nothing, if the stock cannot serve that user now.
  void check_connect(const Core& core) const;
  void note_connected(const Core& core, bool connected) noexcept;

  /// What it has, if that will do, and otherwise what it is to have.
  Size size() const noexcept;
  /// Whether its buffers are too few or too small for that user.
  bool lacks_memory(const Core& core) const noexcept;
  /// Whether it is to be given size() now, as that user connects.
  bool is_to_grow(const Core& core) const noexcept;
  /// Needs no lock.
  Result<Slots> allocate(const Size& size) const;
  void fill(const Size& size, Slots slots) noexcept;
  /// Throws Error if the region will not do.
  void bind(Region& region);
  /// Whether other processes can map it.
  bool lendable() const noexcept { return lendable_; }

  std::size_t count() const noexcept { return slots_.size(); }
  bool has(const Slot& slot) const noexcept;
  /// Null if none is free.
  std::shared_ptr<Slot> take();

 private:
  const User& user(const Core& core) const noexcept;

  const std::shared_ptr<NodeCore> node_;
  const std::shared_ptr<Hub> hub_;
  std::vector<User> users_;
  Size size_;
  Slots slots_;
  bool bound_ = false;
  bool lendable_ = true;
};

}  // namespace tailrace::detail::reorg
