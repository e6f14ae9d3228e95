#pragma once

// Planned moves of an array from one distribution to another, such as a corner turn.
//
//     tailrace::Reorg<float> turn(world, "turn", by_rows, by_columns);
//     turn.connect().value();
//     auto rows = turn.get(Side::sending).value();
//     fill(rows.data(), rows.share());
//     turn.put(std::move(rows)).value();
//     auto columns = turn.get(Side::receiving).value();

#include <concepts>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <tailrace/distribution.hpp>
#include <tailrace/group.hpp>
#include <tailrace/type_id.hpp>

namespace tailrace::detail::reorg {
class Core;
class Stock;
struct Slot;
}  // namespace tailrace::detail::reorg

#pragma GCC visibility push(default)
namespace tailrace {

class Region;

namespace detail::reorg {
struct Element {
  std::string_view name;  ///< Empty if compilers do not agree on one.
  std::size_t size = 0;
  std::size_t alignment = 0;
};
template <class T>
inline constexpr Element element_of{name_of<T>.view(), sizeof(T), alignof(T)};

/// A ReorgBuffer without its type.
class Checkout {
 public:
  Checkout() noexcept = default;
  Checkout(Checkout&& other) noexcept
      : slot_(std::move(other.slot_)),
        data_(std::exchange(other.data_, nullptr)),
        share_(other.share_) {}
  Checkout& operator=(Checkout&& other) noexcept;
  ~Checkout();

  std::byte* data() const noexcept { return data_; }
  const Share& share() const noexcept { return share_; }
  const Slot& slot() const noexcept { return *slot_; }
  void resize(std::span<const std::uint64_t> extents);

 private:
  friend class Core;

  std::shared_ptr<Slot> slot_;
  std::byte* data_ = nullptr;
  Share share_;
};
}  // namespace detail::reorg

enum class Side : std::uint8_t { sending, receiving };

/// Buffers that several reorgs of one node draw on: as many, and as large, as any of them wants.
/// They stay until the set and those reorgs have gone. Thread-safe.
class BufferSet {
 public:
  explicit BufferSet(Node& node);
  BufferSet(BufferSet&& other) noexcept = default;
  BufferSet& operator=(BufferSet&& other) noexcept;
  ~BufferSet();

  /// The bytes that it needs, for the reorgs that have been created on it.
  std::size_t size() const;
  /// Puts the buffers in the user's own memory, in place of the node's pool: once, before any of
  /// its reorgs connects. Throws Error unless the region is writable, aligned to 64 bytes and at
  /// least size() long. Region::wait_for_slices() says when the memory is no longer in use.
  void bind(Region& region);

 private:
  friend class detail::reorg::Core;

  std::shared_ptr<detail::reorg::Stock> stock_;
};

struct SideOptions {
  /// How many buffers the side has, and may have checked out at once: 1 to 1,024.
  std::uint32_t num_buffers = 2;
  /// Null gives the side buffers of its own. The reorg does not keep the pointer.
  const BufferSet* buffers = nullptr;
  /// For a reorg that is given both distributions: the ranks of the group that are on this side, in
  /// order. Empty means all.
  std::vector<int> ranks{};
};

struct ReorgOptions {
  SideOptions sending{};
  SideOptions receiving{};
  /// Every transfer has the planned extents. All ranks must agree.
  bool static_only = false;
  /// Where the sides of a pipeline meet, as in "tcp://HOST:PORT". Empty means on this host.
  std::string address{};
  /// The bytes that each side may use for what has to be packed.
  std::size_t staging = std::size_t{4} << 20U;
};

/// What one rank needs, in bytes.
struct ReorgMemory {
  std::size_t visible = 0;     ///< The buffers that get() gives. A shared set counts whole.
  std::size_t hidden = 0;      ///< The reorg's private memory, from the pool while it is connected.
  std::size_t in_transit = 0;  ///< The most that comes from other hosts, and waits in the pool.
};

/// Transfers, since the reorg was created.
struct ReorgStats {
  std::uint64_t sent = 0;
  std::uint64_t received = 0;   ///< Given by get().
  std::uint64_t discarded = 0;  ///< Begun by a sender, and not got before this rank disconnected.
};

/// A buffer that has been checked out. Dropping it hands it back, unsent. It stays valid after its
/// reorg has gone. One thread at a time.
template <class T>
class ReorgBuffer {
 public:
  /// Aligned to 64 bytes, or as the distribution asks. Until it is written, a sending buffer holds
  /// whatever it last did.
  T* data() const noexcept { return reinterpret_cast<T*>(checkout_.data()); }
  /// What it holds in this transfer.
  const Share& share() const noexcept { return checkout_.share(); }

  /// The element with these local indices, one for each dimension. They are not checked.
  template <std::integral... Index>
  T& operator()(Index... index) const noexcept {
    const std::uint64_t local[] = {static_cast<std::uint64_t>(index)...};
    return data()[share().offset(local)];
  }

  /// Gives this transfer smaller global extents than planned, which every sender must do alike.
  /// Indices keep their owners and strides. Throws Error for a receiving or static-only buffer.
  void resize(std::span<const std::uint64_t> extents) { checkout_.resize(extents); }
  void resize(std::initializer_list<std::uint64_t> extents) { checkout_.resize(extents); }

 private:
  template <class>
  friend class Reorg;

  detail::reorg::Checkout checkout_;
};

/// What reorgs of every element have in common. Thread-safe.
///
/// A rank's peers are those that it exchanges data with. A failure names the rank that caused it,
/// reaches every rank that is connected through peers, and lasts until disconnect().
class AnyReorg {
 public:
  AnyReorg(AnyReorg&& other) noexcept = default;
  AnyReorg& operator=(AnyReorg&& other) noexcept;
  /// Never waits for a peer. If it is still connected, its peers get Status::peer_lost.
  ~AnyReorg();

  /// This rank's, as planned. Throws Error if it is not on that side.
  const Share& share(Side side) const;
  /// Exact, and known before connecting.
  ReorgMemory memory() const;
  ReorgStats stats() const;

  /// Takes the memory, and waits until this rank's peers have begun to connect too. After a failure
  /// it is as it was before. Throws Error if it is connected, or on its way there or back.
  Result<> connect(Deadline deadline = Deadline::never());
  /// Waits until what was put here has reached its receivers, and until this rank's senders have
  /// begun to disconnect too. Whatever the result, the reorg is then as it was when created.
  Result<> disconnect(Deadline deadline = Deadline::never());
  /// Each goes on if its future is dropped, and gives up if it is cancelled.
  Future<> async_connect(Deadline deadline = Deadline::never());
  Future<> async_disconnect(Deadline deadline = Deadline::never());

 protected:
  // For the library's use.
  using Checkout = detail::reorg::Checkout;

  AnyReorg(const Group& group, std::string_view name, const detail::reorg::Element& element,
           const Distribution* from, const Distribution* to, const ReorgOptions& options);
  Result<> check_out(Side side, Deadline deadline, Checkout& checkout);
  Result<> hand_back(Checkout& checkout);
  void take_over(Checkout& checkout);

 private:
  const std::shared_ptr<detail::reorg::Core>& core() const;

  std::shared_ptr<detail::reorg::Core> core_;
};

/// Creating one sends nothing, waits for nobody and takes no memory from the pool. It throws Error
/// for what makes no sense, and for a name that this rank is using already.
template <class T>
class Reorg : public AnyReorg {
  static_assert(std::is_trivially_copyable_v<T> && !std::is_const_v<T> && alignof(T) <= 4096,
                "the elements of a reorg are moved as bytes, so they must be trivially copyable");

 public:
  /// A clique, whose group is both sides; or, with SideOptions::ranks, any two parts of the group.
  Reorg(const Group& group, std::string_view name, const Distribution& from, const Distribution& to,
        const ReorgOptions& options = {})
      : AnyReorg(group, name, detail::reorg::element_of<T>, &from, &to, options) {}
  /// One side of a pipeline. The other is whichever group in the node's domain gives the same name.
  Reorg(const Group& group, std::string_view name, Side side, const Distribution& distribution,
        const ReorgOptions& options = {})
      : AnyReorg(group, name, detail::reorg::element_of<T>,
                 side == Side::sending ? &distribution : nullptr,
                 side == Side::sending ? nullptr : &distribution, options) {}

  /// A free buffer to fill, or the next transfer. Once every sender has disconnected, and all that
  /// they put has been got, that gives Status::end_of_stream.
  Result<ReorgBuffer<T>> get(Side side, Deadline deadline = Deadline::never()) {
    Result<ReorgBuffer<T>> got;
    static_cast<Result<>&>(got) = check_out(side, deadline, got->checkout_);
    return got;
  }
  /// Sends a sending buffer, or frees a receiving one. It never waits, and moves from the buffer
  /// only on success. It also sends what another reorg has received, if the two share the buffer's
  /// set and lay it out alike. Throws Error for any other.
  Result<> put(ReorgBuffer<T>&& buffer) { return hand_back(buffer.checkout_); }

  /// Makes a buffer that is checked out of this reorg's sending set, by whichever reorg, a sending
  /// buffer of this one. The bytes stay as they are. Throws Error if it is of another set.
  template <class Other>
  ReorgBuffer<T> reuse(ReorgBuffer<Other>&& buffer) {
    take_over(buffer.checkout_);
    ReorgBuffer<T> own;
    own.checkout_ = std::move(buffer.checkout_);
    return own;
  }
};

/// The same for all of a node's reorgs at once, so that their order cannot matter. Connecting
/// passes over those that are connected, and connects all of the others or none. Each throws Error
/// while a reorg of the node is connected by itself, and so does the converse.
Result<> connect_reorgs(Node& node, Deadline deadline = Deadline::never());
Result<> disconnect_reorgs(Node& node, Deadline deadline = Deadline::never());
Future<> async_connect_reorgs(Node& node, Deadline deadline = Deadline::never());
Future<> async_disconnect_reorgs(Node& node, Deadline deadline = Deadline::never());

}  // namespace tailrace
#pragma GCC visibility pop
