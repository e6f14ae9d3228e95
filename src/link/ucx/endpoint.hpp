#pragma once

// A stream of bytes over UCX's active messages. Small pieces are gathered into one message. A large
// one is a message of its own, which waits at its sender until it is fetched to where it belongs;
// on an RDMA fabric the adapters do that. Everything here is under the fabric's mutex.

#include <deque>
#include <tailrace/rail.hpp>

#include "link/ucx/fabric.hpp"

namespace tailrace::detail::ucx {

class Endpoint final : public Rail, private Terminal {
 public:
  /// `whom` has an address to dial, or a request to accept. Call it with the mutex held.
  Endpoint(Fabric& fabric, ucp_ep_params_t whom);
  ~Endpoint() override;

  std::size_t write(std::span<const Bytes> pieces) override;
  std::size_t read(std::span<std::byte> room) override;
  int descriptor() const override { return bell_.descriptor().get(); }
  bool arm(std::size_t awaited) override;

 private:
  /// A send or a fetch. Its bytes are reported once, when it has finished.
  struct Transfer {
    void begin(ucs_status_ptr_t outcome, std::size_t bytes);
    bool finished() const;
    /// 0 until it has finished. Throws RailError if it failed.
    std::size_t take();

    void* request = nullptr;
    std::size_t size = 0;
  };
  struct Arrival {
    std::vector<std::byte> bytes;
    void* at_sender = nullptr;  ///< What to fetch it by, in place of the bytes.
    std::size_t size = 0;
  };

  ucs_status_t receive(std::uint64_t sequence, void* data, std::size_t size,
                       bool at_sender) override;
  void look() override;
  bool has_news() const;
  void open_next(std::span<std::byte> room);

  Fabric& fabric_;
  const os::Bell bell_;
  ucp_ep_h endpoint_ = nullptr;
  ucs_status_t failure_ = UCS_OK;
  bool failure_told_ = false;
  bool armed_ = true;
  unsigned polls_ = 0;

  std::vector<std::byte> gathered_;
  Transfer sending_;
  std::uint64_t sent_ = 0;
  std::size_t pushed_ = 0;  ///< Since the last message that had to be fetched.

  std::deque<Arrival> arrivals_;
  std::size_t queued_ = 0;
  std::uint64_t received_ = 0;
  Transfer fetching_;
  std::vector<std::byte> bounce_;
  bool bouncing_ = false;
  Bytes unread_;  ///< In the bounce buffer.
};

}  // namespace tailrace::detail::ucx
