// Collectives on pool buffers. Within a host they only lend, and no byte goes to a host twice.

#include "group/routines.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace tailrace::detail {
namespace {

/// Less than this is not worth a message to another rank.
constexpr std::size_t least_fold = std::size_t{32} << 10U;
constexpr int every_member = -1;

/// Leaves the result in the first. It goes block by block, so that the first is read only once.
void combine_all(const Reduction& reduction, const std::vector<Buffer>& slices) {
  const std::size_t size = slices[0].size();
  const std::size_t block =
      std::max<std::size_t>(1, 16384 / reduction.element_size) * reduction.element_size;
  for (std::size_t at = 0; at < size; at += block) {
    for (std::size_t other = 1; other < slices.size(); ++other) {
      reduction.kernel(reduction.state.get(), bytes_of(slices[0]).data() + at,
                       bytes_of(slices[other]).data() + at, std::min(block, size - at));
    }
  }
}

}  // namespace

Routine routine_for(Collective& collective) { return Routines::whole(collective); }

Routine Routines::whole(Collective& collective) {
  const Routines self(collective);
  co_await self.run(self.choose());
}

Routine Routines::choose() const {
  using Kind = CollectiveCall::Kind;
  if (call_.kind >= Kind::reduce) return call_.pooled ? reduce(call_.buffer) : reduce_in_pieces();
  if (call_.kind == Kind::broadcast) {
    return call_.pooled ? broadcast(call_.buffer) : broadcast_in_pieces();
  }
  if (!call_.pooled) return share_in_pieces();
  return call_.kind == Kind::all_gather ? spread(call_.buffer, call_.buffers) : exchange();
}

void Routines::send(int to, Buffer buffer) const {
  if (own_.failed()) return;
  Message message;
  own_.team_.start(message, GroupFrame::data, own_.number_).payload = std::move(buffer);
  own_.post(to, message);
}

bool Routines::expect(int from, std::size_t size, std::size_t expected) const {
  if (size == expected) return true;
  own_.fail(
      {Status::refused,
       fmt::format("the ranks disagree on the counts of {}: rank {} sends {} bytes to rank "
                   "{}, which expects {}",
                   describe_call(own_.signature_, own_.measure_), from, size, rank_, expected)});
  return false;
}

void Routines::copy(std::span<std::byte> to, std::span<const std::byte> from) const {
  if (from.empty() || to.data() == from.data()) return;
  const MeshUnlock unlocked(*own_.lock_);
  std::memmove(to.data(), from.data(), from.size());
}

/// Down a binomial tree of hosts, and then to each host's ranks.
Routine Routines::broadcast(Buffer& buffer) const {
  const int count = static_cast<int>(hosts_.members.size());
  const int first = hosts_.site_of[call_.root];
  const auto leader = [&](int turn) {
    return turn == 0 ? call_.root : hosts_.leaders[(first + turn) % count];
  };
  const int site = hosts_.site_of[rank_];
  const int turn = (site - first + count) % count;
  const bool leads = rank_ == leader(turn);
  if (rank_ != call_.root) buffer = co_await take(leader(leads ? turn & (turn - 1) : turn));
  BufferAccess::make_read_only(buffer);
  if (!leads) co_return;
  int bit = 1;
  while (bit < count && (turn & bit) == 0) bit *= 2;
  for (bit /= 2; bit > 0; bit /= 2) {
    if (turn + bit < count) send(leader(turn + bit), buffer.share());
  }
  for (const int other : hosts_.members[site]) {
    if (other != rank_) send(other, buffer.share());
  }
}

/// Scatter, gather and all-to-all. Each share has one receiver, so it goes straight there.
Routine Routines::exchange() const {
  using Kind = CollectiveCall::Kind;
  std::vector<Buffer> outgoing = std::move(call_.buffers);
  outgoing.resize(size_);
  if (call_.kind == Kind::gather) outgoing[call_.root] = std::move(call_.buffer);
  std::vector<Buffer> incoming(size_);
  incoming[rank_] = std::move(outgoing[rank_]);
  for (int step = 1; step < size_; ++step) {
    const int to = (rank_ + step) % size_;
    if (sends_to(call_, rank_, to)) send(to, std::move(outgoing[to]));
  }
  for (int from = 0; from < size_; ++from) {
    if (from != rank_ && sends_to(call_, from, rank_)) incoming[from] = co_await take(from);
  }
  if (call_.kind == Kind::scatter) call_.buffer = std::move(incoming[call_.root]);
  if (call_.kind == Kind::all_to_all || (call_.kind == Kind::gather && rank_ == call_.root)) {
    call_.buffers = std::move(incoming);
  }
}

/// All-gather. On each other host a share goes to one deputy, who lends it on.
Routine Routines::spread(Buffer& mine, std::vector<Buffer>& all) const {
  const int site = hosts_.site_of[rank_];
  const std::vector<int>& neighbours = hosts_.members[site];
  const auto deputy = [&](int from, const std::vector<int>& there) {
    return there[hosts_.place_of[from] % there.size()];
  };
  const auto lend = [&](Buffer& share) {
    for (const int other : neighbours) {
      if (other != rank_) send(other, share.share());
    }
  };
  all.clear();
  all.resize(size_);
  all[rank_] = std::move(mine);
  BufferAccess::make_read_only(all[rank_]);
  for (const std::vector<int>& there : hosts_.members) {
    if (&there != &neighbours) send(deputy(rank_, there), all[rank_].share());
  }
  lend(all[rank_]);
  for (int from = 0; from < size_; ++from) {
    if (hosts_.site_of[from] == site || deputy(from, neighbours) != rank_) continue;
    all[from] = co_await take(from);
    lend(all[from]);
  }
  for (const int other : neighbours) {
    if (other != rank_) all[other] = co_await take(other);
  }
  for (int from = 0; from < size_; ++from) {
    if (hosts_.site_of[from] == site || deputy(from, neighbours) == rank_) continue;
    all[from] = co_await take(deputy(from, neighbours));
  }
}

/// Combines the members' buffers, in their order, into that of the one at `receiver`, or of each.
/// The first few members take a slice each. Where they share memory with the first, they combine
/// straight into its buffer, and what they send back is only the loan.
Routine Routines::fold(const std::vector<int>& members, int place, int receiver,
                       Buffer& buffer) const {
  const int count = static_cast<int>(members.size());
  if (count == 1) co_return;
  const std::size_t size = buffer.size();
  const int workers = static_cast<int>(std::clamp<std::size_t>(size / least_fold, 1, count));
  const std::size_t grain = 64 * call_.reduction.element_size;
  const auto edge = [&](int slice) {
    return slice == workers ? size : size / workers * slice / grain * grain;
  };
  const auto receives = [&](int member) { return receiver == every_member || receiver == member; };
  for (int slice = 0; slice < workers; ++slice) {
    if (slice == place) continue;
    send(members[slice], window_on(buffer, edge(slice), edge(slice + 1), place == 0));
  }

  Buffer result;
  if (place < workers) {
    std::vector<Buffer> slices(count);
    slices[place] = window_on(buffer, edge(place), edge(place + 1), place == 0);
    for (int member = 0; member < count; ++member) {
      if (member == place) continue;
      slices[member] = co_await take(members[member]);
      if (!expect(members[member], slices[member].size(), slices[place].size())) co_return;
    }
    slices[0].bytes();  // Throws if it has come read-only.
    {
      const MeshUnlock unlocked(*own_.lock_);
      combine_all(call_.reduction, slices);
    }
    result = std::move(slices[0]);
    for (int member = 0; member < count; ++member) {
      if (member == place || !receives(member)) continue;
      send(members[member], window_on(result, 0, result.size(), member == 0));
    }
  }
  for (int slice = 0; slice < workers && receives(place); ++slice) {
    Buffer other;
    if (slice != place) other = co_await take(members[slice]);
    const Buffer& done = slice == place ? result : other;
    if (!expect(members[slice], done.size(), edge(slice + 1) - edge(slice))) co_return;
    copy(bytes_of(buffer).subspan(edge(slice)), bytes_of(done));
  }
}

/// Within each site, then among their leaders, and back.
Routine Routines::reduce(Buffer& buffer) const {
  const Sites& sites = call_.reduction.code == Reduction::in_order ? own_.all_.runs_ : hosts_;
  const bool to_all = call_.kind == CollectiveCall::Kind::all_reduce;
  const int site = sites.site_of[rank_];
  const int leader = sites.leaders[site];
  const std::size_t size = buffer.size();
  if (rank_ == leader && !buffer.writable()) {
    Buffer own = co_await allocate(size);
    copy(bytes_of(own), bytes_of(buffer));
    own_.mesh_.node()->count_copy(size);
    buffer = std::move(own);
  }
  co_await run(fold(sites.members[site], sites.place_of[rank_], 0, buffer));
  if (rank_ == leader) {
    co_await run(
        fold(sites.leaders, site, to_all ? every_member : sites.site_of[call_.root], buffer));
    if (to_all) BufferAccess::make_read_only(buffer);
    for (const int other : sites.members[site]) {
      if (other == rank_ || (!to_all && other != call_.root)) continue;
      send(other, window_on(buffer, 0, size, !to_all));
    }
  }
  const bool wanted = to_all || rank_ == call_.root;
  if (!wanted || rank_ != leader) buffer = {};
  if (wanted && rank_ != leader) {
    buffer = co_await take(leader);
    expect(leader, buffer.size(), size);
  }
}

}  // namespace tailrace::detail
