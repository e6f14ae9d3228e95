#pragma once

// A reorg at one rank, through all of its connections. Thread-safe: the hub's lock guards it. The
// hub keeps it until it is destroyed, and a buffer that is checked out keeps it longer.

#include "reorg/hub.hpp"
#include "reorg/session.hpp"

namespace tailrace::detail::reorg {

class Core final : public Courier::Listener, public std::enable_shared_from_this<Core> {
 public:
  enum class Stage : std::uint8_t { created, connecting, connected, disconnecting, destroyed };

  /// A pipeline's side has only one of the distributions.
  static std::shared_ptr<Core> create(const Group& group, std::string_view name,
                                      const Element& element, BySide<const Distribution*> given,
                                      const ReorgOptions& options);
  /// `what` this rank did, if it was connected, for its peers to read.
  void destroy(std::string_view what) noexcept;

  const std::string& name() const noexcept { return charter_.name; }
  const std::shared_ptr<Hub>& hub() const noexcept { return hub_; }
  bool inherited() const noexcept { return generation_ != fork_generation; }
  const Share& share(Side side) const;
  ReorgMemory memory() const;
  ReorgStats stats() const;

  // Buffers.

  Result<> get(Side side, Deadline deadline, Checkout& checkout);
  Result<> put(Checkout& checkout);
  void reuse(Checkout& checkout);
  static void resize(Checkout& checkout, std::span<const std::uint64_t> extents);
  static void drop(Checkout& checkout) noexcept;

  // For a Transition. These three need the hub's `setup`, and not its lock.

  /// Takes the memory. Throws Error if a buffer set cannot be shared so.
  Result<> prepare(bool together);
  void open();
  /// Back to the state after create(). Peers that still need this rank read that it did `what`.
  void reset(std::string_view what = "could not connect") noexcept;

  // And these need its lock.

  Stage stage() const noexcept { return stage_; }
  bool together() const noexcept { return together_; }
  Session* session() const noexcept { return session_.get(); }
  void note_connected();
  void begin_disconnecting();

 private:
  struct Half {
    Share share;
    std::shared_ptr<Stock> stock;  ///< Null if this rank is not on the side.
    bool own_stock = false;
    std::uint32_t limit = 0;
    std::uint32_t checked_out = 0;
    bool crosses_hosts = false;  ///< Whether it may.
  };

  void describe(const Group& group, const Element& element, BySide<const Distribution*> given,
                const ReorgOptions& options);
  void open_port(const Group& group);
  void join_stocks(const Element& element, const ReorgOptions& options);
  const Half& half(Side side) const;
  std::size_t staging_size() const noexcept;
  std::size_t scratch_size() const noexcept;
  std::size_t in_transit() const noexcept;
  Result<> gather(Session::Memory& memory);

  std::optional<Status> try_get(Side side, Transfer& transfer);
  Result<> explain(Status status, Side side) const;
  void check_sendable(const Checkout& checkout) const;
  static void let_go(Checkout& checkout, std::shared_ptr<Core>& holder) noexcept;

  template <class Tell>
  void tell_session(Tell tell);
  void hear(int member, Message note) override;
  void reached(int member) override;
  void lost(int member, const std::string& why) override;
  void complain(Status status, const std::string& why) override;

  // Fixed by create().
  const std::uint32_t generation_ = fork_generation;
  Charter charter_;
  std::shared_ptr<NodeCore> node_;
  std::shared_ptr<Hub> hub_;
  std::atomic<bool> ready_{false};  ///< Those are set. The port may call before that.

  std::shared_ptr<Port> port_;  ///< Under `setup`.
  BySide<Half> halves_;
  Stage stage_ = Stage::created;
  bool together_ = false;
  std::shared_ptr<Session> prepared_;  ///< Under `setup`.
  std::shared_ptr<Session> session_;
  ReorgStats stats_;
};

}  // namespace tailrace::detail::reorg
