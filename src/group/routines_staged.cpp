// Collectives on the user's memory. It goes through the pool in pieces that stay in cache, and a
// roll call now and then keeps any rank from running far ahead, so any size needs little memory.

#include <algorithm>

#include "group/routines.hpp"

namespace tailrace::detail {
namespace {

constexpr std::size_t staged_piece = std::size_t{256} << 10U;
constexpr std::size_t pieces_between_roll_calls = 32;

template <class Byte>
std::span<Byte> piece_of(std::span<Byte> bytes, std::size_t round,
                         std::size_t piece = staged_piece) noexcept {
  const std::size_t at = std::min(bytes.size(), round * piece);
  return bytes.subspan(at, std::min(piece, bytes.size() - at));
}

}  // namespace

Routine Routines::broadcast_in_pieces() const {
  const std::span<std::byte> all = call_.out.bytes();
  for (std::size_t round = 0; round * staged_piece < all.size(); ++round) {
    if (round != 0 && round % pieces_between_roll_calls == 0) co_await roll_call();
    const std::span<std::byte> piece = piece_of(all, round);
    Buffer buffer;
    if (rank_ == call_.root) {
      buffer = co_await allocate(piece.size());
      copy(bytes_of(buffer), piece);
    }
    co_await run(broadcast(buffer));
    if (!expect(call_.root, buffer.size(), piece.size())) co_return;
    if (rank_ != call_.root) copy(piece, bytes_of(buffer));
  }
}

Routine Routines::reduce_in_pieces() const {
  // Nothing overlaps here, so over a network the pieces have to be worth the round trips.
  const std::size_t pieces = hosts_.members.size() == 1 ? 2 : 16;
  const std::size_t element = call_.reduction.element_size;
  const std::size_t step = std::max<std::size_t>(1, pieces * staged_piece / element) * element;
  for (std::size_t round = 0; round * step < call_.in.bytes().size(); ++round) {
    if (round != 0 && round % (pieces_between_roll_calls / pieces) == 0) co_await roll_call();
    const std::span<const std::byte> piece = piece_of(call_.in.bytes(), round, step);
    Buffer buffer = co_await allocate(piece.size());
    copy(bytes_of(buffer), piece);
    co_await run(reduce(buffer));
    if (own_.failed()) co_return;
    copy(piece_of(call_.out.bytes(), round, step), bytes_of(buffer));
  }
}

/// Scatter, gather, all-gather and all-to-all.
Routine Routines::share_in_pieces() const {
  Collective::Census census{};
  std::memcpy(&census, own_.carried_.data(), sizeof census);
  if (census.balance != 0) {
    co_await run(compare_counts());
    co_return;
  }
  const Shares& shares = *own_.shares_;
  const bool spreads = call_.kind == CollectiveCall::Kind::all_gather;
  const std::size_t between = std::max<std::size_t>(1, pieces_between_roll_calls / size_);
  std::vector<Buffer> spread_out;
  for (std::size_t round = 0; round * staged_piece < census.largest; ++round) {
    if (round != 0 && round % between == 0) co_await roll_call();
    for (int step = 1; step < (spreads ? std::min(2, size_) : size_); ++step) {
      const int to = (rank_ + step) % size_;
      const std::span<const std::byte> piece = piece_of(shares.to[to], round);
      if (piece.empty() && !spreads) continue;
      Buffer buffer = co_await allocate(piece.size());
      copy(bytes_of(buffer), piece);
      if (spreads) {
        co_await run(spread(buffer, spread_out));
      } else {
        send(to, std::move(buffer));
      }
    }
    if (!expect(rank_, shares.to[rank_].size(), shares.from[rank_].size())) co_return;
    copy(piece_of(shares.from[rank_], round), piece_of(shares.to[rank_], round));
    for (int step = 1; step < size_; ++step) {
      const int from = (rank_ + size_ - step) % size_;
      const std::span<std::byte> piece = piece_of(shares.from[from], round);
      if (piece.empty()) continue;
      Buffer buffer;
      if (spreads) {
        buffer = std::move(spread_out[from]);
      } else {
        buffer = co_await take(from);
      }
      if (!expect(from, buffer.size(), piece.size())) co_return;
      copy(piece, bytes_of(buffer));
    }
  }
}

/// The counts disagree somewhere. This finds a pair to name, and fails on every rank.
Routine Routines::compare_counts() const {
  const Shares& shares = *own_.shares_;
  for (int to = 0; to < size_; ++to) {
    if (to == rank_ || !sends_to(call_, rank_, to)) continue;
    const std::uint64_t size = shares.to[to].size();
    Buffer told;
    fill_small(told, std::as_bytes(std::span(&size, 1)));
    send(to, std::move(told));
  }
  for (int from = 0; from < size_; ++from) {
    std::uint64_t size = shares.to[rank_].size();
    if (!sends_to(call_, from, rank_)) continue;
    if (from != rank_) {
      const Buffer told = co_await take(from);
      if (told.size() == sizeof size) std::memcpy(&size, bytes_of(told).data(), sizeof size);
    }
    if (!expect(from, size, shares.from[from].size())) co_return;
  }
  co_await roll_call();
  own_.fail({Status::refused, "the ranks disagree on the counts of a collective"});
}

}  // namespace tailrace::detail
