#pragma once

// The loans taken over one local link, and the leases that they came under. A loan goes back when
// its last handle does, and the node's own lenders count as handles. It outlives its link, and its
// node too, for as long as any handle does.
//
// apply(), knows(), borrow() and end() belong to the link's owner. Handles go on any thread. One
// lock guards the books, and is a leaf.

#include <deque>
#include <map>
#include <memory>

#include "link/local/ledger.hpp"
#include "link/local/packets.hpp"

namespace tailrace::detail {

class Borrower final : public BlockOwner, public std::enable_shared_from_this<Borrower> {
 public:
  static std::shared_ptr<Borrower> create(std::shared_ptr<Ledger> ledger,
                                          std::shared_ptr<LinkPage> page, Lease lease,
                                          os::Bell returns_bell);

  /// Acts on a grant, a renewal or a retire. Throws Error if it makes no sense.
  void apply(os::Packet& packet);
  bool knows(std::uint32_t grant) noexcept { return grant == recent_id_ || look_up(grant); }
  /// Throws ProtocolError if the loan is not within a known grant.
  Buffer borrow(const SlotLoan& loan, bool writable);
  /// Gives back the loans for which borrow() found a handle of the node's own. Call it once the
  /// message is published as taken.
  void return_unneeded() noexcept {
    if (!unneeded_.empty()) return_all_unneeded();
  }

  /// No more loans will be taken.
  void end() noexcept;

  std::size_t bytes_held();

 private:
  struct Grant;
  struct Held : Block {
    Grant* grant = nullptr;
    Range range{};
    std::uint32_t loan = 0;
    Held* previous = nullptr;
    Held* next = nullptr;
  };
  struct Grant {
    std::uint64_t id = 0;
    std::shared_ptr<Origin> origin;
    std::weak_ptr<Lender> cycle;  ///< Set if these buffers have been through this node before.
    bool cyclic = false;
    bool forwarded = false;  ///< It has leases from further up than this link.
    bool retired = false;
    bool shrunk = true;  ///< Its leases cover more than is held.
    Held* held = nullptr;
  };

  void take_back(Block& block) noexcept override;
  bool can_wait() const noexcept override {
    return page_->returns_can_wait.load(std::memory_order_relaxed) != 0 &&
           !page_->return_wanted.raised();
  }
  bool look_up(std::uint32_t grant) noexcept;
  Leases leases_of(os::Packet& packet, std::size_t first);
  void add_grant(const GrantChange& change, os::Packet& packet);
  void give_back(std::uint32_t loan) noexcept;
  void return_all_unneeded() noexcept;
  void tidy();
  bool narrow(Origin& origin, std::vector<Range> ranges);

  std::shared_ptr<Ledger> ledger_;
  std::shared_ptr<LinkPage> page_;
  std::shared_ptr<const Lease> lease_;
  std::unique_ptr<os::Bell> bell_;
  std::unique_ptr<Task> task_;

  // The link's owner's. The grant last used is never retired, and so never destroyed.
  std::uint64_t recent_id_ = ~std::uint64_t{0};
  Grant* recent_ = nullptr;
  std::vector<std::uint32_t> unneeded_;

  os::SpinLock lock_;
  std::map<std::uint64_t, Grant> grants_;
  std::deque<Held> blocks_;
  Held* spare_ = nullptr;
  std::size_t bytes_held_ = 0;
  std::uint32_t returns_written_ = 0;
  bool tidying_ = false;
  std::shared_ptr<Borrower> self_;  ///< Set from the end of the link until nothing is held.
};

}  // namespace tailrace::detail
