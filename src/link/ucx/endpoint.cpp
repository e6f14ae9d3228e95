#include "link/ucx/endpoint.hpp"

#include <algorithm>

namespace tailrace::detail::ucx {
namespace {

/// Below this, a round trip costs more than a copy.
constexpr std::size_t large_piece = std::size_t{64} << 10U;
constexpr std::size_t most_gathered = 2 * large_piece;
/// A fetch shows no sign of life until it ends, so it has to take less than a silence.
constexpr std::size_t largest_message = std::size_t{1} << 20U;
/// After this much, even a small message waits to be fetched, which bounds the receiver's queue.
constexpr std::size_t most_pushed = std::size_t{1} << 20U;
constexpr std::size_t cost_of_a_message = 64;

}  // namespace

void Endpoint::Transfer::begin(ucs_status_ptr_t outcome, std::size_t bytes) {
  if (UCS_PTR_IS_ERR(outcome)) check(UCS_PTR_RAW_STATUS(outcome), "lost its peer");
  request = outcome;
  size = bytes;
}

bool Endpoint::Transfer::finished() const {
  return size != 0 &&
         (request == nullptr || library().ucp_request_check_status(request) != UCS_INPROGRESS);
}

std::size_t Endpoint::Transfer::take() {
  if (!finished()) return 0;
  const std::size_t bytes = std::exchange(size, 0);
  if (request == nullptr) return bytes;
  const ucs_status_t status = library().ucp_request_check_status(request);
  library().ucp_request_free(std::exchange(request, nullptr));
  check(status, "lost its peer");
  return bytes;
}

Endpoint::Endpoint(Fabric& fabric, ucp_ep_params_t whom) : fabric_(fabric) {
  whom.field_mask |= UCP_EP_PARAM_FIELD_ERR_HANDLER | UCP_EP_PARAM_FIELD_ERR_HANDLING_MODE;
  whom.err_mode = UCP_ERR_HANDLING_MODE_PEER;
  whom.err_handler = {[](void* self, ucp_ep_h, ucs_status_t status) {
                        static_cast<Endpoint*>(self)->failure_ = status;
                        static_cast<Endpoint*>(self)->look();
                      },
                      this};
  check(library().ucp_ep_create(fabric_.worker(), &whom, &endpoint_), "cannot connect");
  fabric_.terminals[endpoint_] = this;
}

Endpoint::~Endpoint() {
  const Library& ucx = library();
  const std::lock_guard lock(fabric_.mutex);
  fabric_.terminals.erase(endpoint_);
  for (const Arrival& arrival : arrivals_) {
    if (arrival.at_sender != nullptr) ucx.ucp_am_data_release(fabric_.worker(), arrival.at_sender);
  }
  ucp_request_param_t forced{};
  forced.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
  forced.flags = UCP_EP_CLOSE_FLAG_FORCE;
  void* const closing = ucx.ucp_ep_close_nbx(endpoint_, &forced);
  // A forced close waits for no peer, but UCX finishes it only as it is driven.
  constexpr unsigned least_rounds = 10000;
  const Deadline deadline(std::chrono::milliseconds(100));
  for (void* const request : {closing, sending_.request, fetching_.request}) {
    if (!UCS_PTR_IS_PTR(request)) continue;
    for (unsigned rounds = 0; ucx.ucp_request_check_status(request) == UCS_INPROGRESS &&
                              (rounds < least_rounds || !deadline.passed());
         ++rounds) {
      fabric_.progress();
    }
    ucx.ucp_request_free(request);
  }
}

std::size_t Endpoint::write(std::span<const Bytes> pieces) {
  const std::lock_guard lock(fabric_.mutex);
  if (sending_.size == 0) {
    check(failure_, "lost its peer");
    Bytes message = pieces[0].first(std::min(pieces[0].size(), largest_message));
    const bool large = message.size() >= large_piece;
    if (!large && pieces.size() > 1) {
      gathered_.clear();
      for (const Bytes piece : pieces) {
        if (piece.size() >= large_piece || gathered_.size() + piece.size() > most_gathered) break;
        gathered_.insert(gathered_.end(), piece.begin(), piece.end());
      }
      message = gathered_;
    }
    pushed_ = large || pushed_ >= most_pushed ? 0 : pushed_ + message.size() + cost_of_a_message;
    ucp_request_param_t how{};
    how.op_attr_mask = UCP_OP_ATTR_FIELD_FLAGS;
    how.flags =
        UCP_AM_SEND_FLAG_REPLY | (pushed_ == 0 ? UCP_AM_SEND_FLAG_RNDV : UCP_AM_SEND_FLAG_EAGER);
    ++sent_;
    sending_.begin(library().ucp_am_send_nbx(endpoint_, Fabric::message_id, &sent_, sizeof sent_,
                                             message.data(), message.size(), &how),
                   message.size());
  }
  if (!sending_.finished()) fabric_.progress();
  return sending_.take();
}

// UCX does not promise order. A rail that breaks it has failed, and its link resumes on another.
ucs_status_t Endpoint::receive(std::uint64_t sequence, void* data, std::size_t size,
                               bool at_sender) {
  queued_ += cost_of_a_message + (at_sender ? 0 : size);
  if (sequence != ++received_ || size == 0 || size > largest_message || queued_ > 2 * most_pushed) {
    failure_ = UCS_ERR_IO_ERROR;
    received_ = ~std::uint64_t{0} / 2;
    return UCS_OK;
  }
  const auto* const bytes = static_cast<const std::byte*>(data);
  arrivals_.push_back(at_sender ? Arrival{{}, data, size}
                                : Arrival{{bytes, bytes + size}, nullptr, size});
  look();
  return at_sender ? UCS_INPROGRESS : UCS_OK;
}

void Endpoint::open_next(std::span<std::byte> room) {
  Arrival arrival = std::move(arrivals_.front());
  arrivals_.pop_front();
  queued_ -= cost_of_a_message + arrival.bytes.size();
  if (arrival.at_sender == nullptr) {
    bounce_ = std::move(arrival.bytes);
    unread_ = bounce_;
    return;
  }
  bouncing_ = arrival.size > room.size();
  if (bouncing_) bounce_.resize(arrival.size);
  const ucp_request_param_t plain{};
  fetching_.begin(library().ucp_am_recv_data_nbx(fabric_.worker(), arrival.at_sender,
                                                 bouncing_ ? bounce_.data() : room.data(),
                                                 arrival.size, &plain),
                  arrival.size);
}

std::size_t Endpoint::read(std::span<std::byte> room) {
  const std::lock_guard lock(fabric_.mutex);
  if (unread_.empty() && fetching_.size == 0) {
    if (arrivals_.empty()) {
      ++polls_;
      fabric_.progress();
    }
    if (!arrivals_.empty() && (failure_ == UCS_OK || arrivals_.front().at_sender == nullptr))
      open_next(room);
  }
  if (fetching_.size != 0) {
    if (!fetching_.finished()) {
      ++polls_;
      fabric_.progress();
    }
    const std::size_t count = fetching_.take();
    if (count != 0 && !bouncing_) return count;
    unread_ = Bytes(bounce_).first(count);
  }
  failure_told_ = unread_.empty() && failure_ != UCS_OK;
  if (failure_told_) check(failure_, "lost its peer");
  const std::size_t count = std::min(room.size(), unread_.size());
  std::copy_n(unread_.begin(), count, room.begin());
  unread_ = unread_.subspan(count);
  return count;
}

bool Endpoint::has_news() const {
  if (failure_ != UCS_OK) return !failure_told_;
  return !unread_.empty() || sending_.finished() || fetching_.finished() ||
         (fetching_.size == 0 && !arrivals_.empty());
}

void Endpoint::look() {
  if (armed_ && has_news()) {
    armed_ = false;
    bell_.ring();
  }
}

bool Endpoint::arm(std::size_t /*awaited*/) {
  constexpr unsigned polling = 8;
  const std::lock_guard lock(fabric_.mutex);
  armed_ = fabric_.arm(std::exchange(polls_, 0) > polling) && !has_news();
  return armed_;
}

}  // namespace tailrace::detail::ucx
