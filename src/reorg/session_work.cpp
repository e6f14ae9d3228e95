// A session's copying, a window at a time, so that whoever does it is soon free for other things.

#include <fmt/core.h>

#include "channel/node_core.hpp"
#include "reorg/session.hpp"

namespace tailrace::detail::reorg {
namespace {

/// Lets the hub's lock go, and keeps other workers away.
class Copying {
 public:
  Copying(Session::Lock& lock, bool& busy) : lock_(lock), busy_(busy) {
    busy_ = true;
    lock_.unlock();
  }
  Copying(const Copying&) = delete;
  Copying& operator=(const Copying&) = delete;
  ~Copying() {
    lock_.lock();
    busy_ = false;
  }

 private:
  Session::Lock& lock_;
  bool& busy_;
};

}  // namespace

bool Session::work(Lock& lock) {
  if (busy_ || closed_ || !refusal_.empty()) return false;
  if (disconnecting_ && discard()) return true;
  for (std::size_t left = 2 * peers_.size(); left != 0; --left) {
    turn_ = (turn_ + 1) % (2 * peers_.size());
    Peer& peer = peers_[turn_ / 2];
    try {
      if (turn_ % 2 == 0 ? pack(lock, peer) : unpack(lock, peer)) return true;
      continue;
    } catch (const Error& error) {
      fail(Status::refused, fmt::format("{} is at fault: {}", label(peer), error.what()));
    } catch (const std::bad_alloc&) {
      fail(Status::exhausted, own_label() + " ran out of memory");
    }
    peer.gone = true;
    if (peer.in) peer.in->notes.clear();
    return true;
  }
  return false;
}

bool Session::pack(Lock& lock, Peer& peer) {
  if (!peer.out) return false;
  Outflow& out = *peer.out;
  if (out.chunk == 0 || out.transfers.empty() || out.notes - out.credited == chunks_ahead) {
    return false;
  }
  const Transfer transfer = out.transfers[0];
  const std::size_t at = out.staging_at + out.notes % chunks_ahead * out.chunk;
  {
    const Copying copying(lock, busy_);
    out.piece.plan(transfer.shape, out.chunk);
    out.piece.copy(out.window, Piece::Route::pack, transfer.slot->data, staging_ + at, out.tiling);
  }
  if (closed_ || status_ != Status::ok) return true;
  const std::size_t bytes = out.piece.bytes_in(out.window);
  node_->count_copy(bytes);
  ++out.notes;
  post(peer, note_of(Note::chunk, out, transfer.shape, memory_.staging.slice(at, bytes)));
  if (++out.window < out.piece.windows()) return true;
  out.window = 0;
  ++out.transfer;
  out.transfers.pop();
  wind_up(peer);
  return true;
}

bool Session::unpack(Lock& lock, Peer& peer) {
  if (!peer.in || peer.in->notes.empty()) return false;
  Inflow& in = *peer.in;
  const Shape shape = shape_in(in.notes[0]);
  if (in.notes[0][0].header.frame != in.transfer) throw Error("it skipped a transfer");
  const std::size_t place = in.transfer - taken_;
  const bool is_new = place == arrivals_.size();
  if (is_new) {
    std::shared_ptr<Slot> slot = memory_.stocks[Side::receiving]->take();
    if (!slot) return false;
    arrivals_.push({{std::move(slot), shape}, flows_[Side::receiving], peer.member});
    check_counts();
  }
  // It cannot be taken while this piece is missing, so it stays where it is.
  Arrival& arrival = arrivals_[place];
  if (shape != arrival.transfer.shape) {
    const auto dimensions = charter_.terms.spreads[Side::sending]->distribution().dimensions();
    throw Error(fmt::format("it gave transfer {} the extents {}, but {} gave it {}", in.transfer,
                            describe(shape, dimensions.size()), label(*find(arrival.first_sender)),
                            describe(arrival.transfer.shape, dimensions.size())));
  }
  const bool packed = unpack_window(lock, in, Transfer(arrival.transfer), is_new);
  if (closed_ || in.notes.empty()) return true;

  const bool whole = ++in.window >= in.piece.windows();
  if (whole || packed) {
    in.notes.pop();
    ++in.done;
  }
  if (whole) {
    in.window = 0;
    ++in.transfer;
    --arrival.missing;
  }
  if (whole || in.done - in.credited >= chunks_ahead / 2) {
    post(peer, plain_note(Note::credit, in.credited = in.done));
  }
  if (whole) wind_up(peer);
  return true;
}

/// Returns whether it came from a chunk.
bool Session::unpack_window(Lock& lock, Inflow& in, const Transfer& transfer, bool is_new) {
  Part& part = in.notes[0][0];
  const bool packed = static_cast<Note>(part.header.index) == Note::chunk;
  const Buffer source = part.payload.share();
  const Copying copying(lock, busy_);
  in.piece.plan(transfer.shape, packed ? std::max<std::size_t>(in.chunk, 1) : in.stretch);
  if (in.window >= std::max<std::uint64_t>(in.piece.windows(), 1) ||
      (packed ? source.size() != in.piece.bytes_in(in.window) : source.size() < in.bytes)) {
    throw Error("it sent a buffer of the wrong size");
  }
  for (Piece& zeros : std::span(zeros_).first(is_new ? zeros_.size() : 0)) {
    zeros.plan(transfer.shape, direct_window);
    for (std::uint64_t window = 0; window < zeros.windows(); ++window) {
      zeros.copy(window, Piece::Route::direct, nullptr, transfer.slot->data, {});
    }
  }
  in.piece.copy(in.window, packed ? Piece::Route::unpack : Piece::Route::direct,
                source.view().data(), transfer.slot->data, in.tiling);
  return packed;
}

/// Drops all that has come, so that the senders can finish. Returns whether there was any.
bool Session::discard() {
  bool any = !arrivals_.empty();
  arrivals_.clear();
  for (Peer& peer : peers_) {
    if (!peer.in || peer.in->notes.empty()) continue;
    any = true;
    Inflow& in = *peer.in;
    in.done += in.notes.size();
    in.notes.clear();
    post(peer, plain_note(Note::credit, in.credited = in.done));
    wind_up(peer);
  }
  return any;
}

}  // namespace tailrace::detail::reorg
