// What a collective is, and who talks to whom. Nothing here has any state.

#include <fmt/core.h>

#include <bit>
#include <numeric>

#include "group/collective.hpp"

namespace tailrace::detail {
namespace {

using CallKind = CollectiveCall::Kind;

constexpr std::array call_names{"barrier",    "broadcast",  "scatter", "gather",
                                "all_gather", "all_to_all", "reduce",  "all_reduce"};

const char* name_of_call(CallKind kind) { return call_names[static_cast<std::size_t>(kind)]; }

template <class Byte>
void check_shares(const Team& team, const CollectiveCall& call, const Values<Byte>& all) {
  const std::size_t elements = all.bytes().size() / all.element_size();
  if (all.counts().empty()) {
    if (elements % team.size() == 0) return;
    throw Error(fmt::format("{} cannot share {} elements equally among {} ranks: give the counts",
                            name_of_call(call.kind), elements, team.size()));
  }
  if (all.counts().size() != team.members.size()) {
    throw Error(fmt::format("{} needs a count for each of {} ranks, and was given {}",
                            name_of_call(call.kind), team.size(), all.counts().size()));
  }
  std::size_t left = elements;
  for (const std::size_t count : all.counts()) {
    if (count > left) {
      throw Error(fmt::format("the counts of {} come to more than the {} elements given",
                              name_of_call(call.kind), elements));
    }
    left -= count;
  }
}

template <class Byte>
std::vector<std::span<Byte>> cut_shares(const Values<Byte>& all, std::size_t ranks) {
  std::vector<std::span<Byte>> shares;
  for (std::size_t rank = 0, at = 0; rank < ranks; ++rank) {
    const std::size_t size =
        all.counts().empty() ? all.bytes().size() / ranks : all.counts()[rank] * all.element_size();
    shares.push_back(all.bytes().subspan(std::exchange(at, at + size), size));
  }
  return shares;
}

void check_reduction(const Team& team, const CollectiveCall& call) {
  const Reduction& reduction = call.reduction;
  if (call.pooled) {
    const auto bytes = call.buffer.view();
    if (bytes.size() % reduction.element_size != 0 ||
        reinterpret_cast<std::uintptr_t>(bytes.data()) % reduction.alignment != 0) {
      throw Error(fmt::format("a buffer of {} bytes does not hold whole, aligned elements of {}",
                              bytes.size(), reduction.element_size));
    }
  } else if ((call.kind == CallKind::all_reduce || call.root == team.rank) &&
             call.in.bytes().size() != call.out.bytes().size()) {
    throw Error(fmt::format("{} was given {} elements, and room for {}", name_of_call(call.kind),
                            call.in.bytes().size() / reduction.element_size,
                            call.out.bytes().size() / reduction.element_size));
  }
}

}  // namespace

Sites::Sites(const std::vector<int>& hosts, bool consecutive) {
  for (std::size_t rank = 0; rank < hosts.size(); ++rank) {
    int site = hosts[rank];
    if (consecutive && rank > 0) site = site_of.back() + (hosts[rank] == hosts[rank - 1] ? 0 : 1);
    if (site == static_cast<int>(members.size())) {
      members.emplace_back();
      leaders.push_back(static_cast<int>(rank));
    }
    site_of.push_back(site);
    place_of.push_back(static_cast<int>(members[site].size()));
    members[site].push_back(static_cast<int>(rank));
  }
}

std::vector<RollStep> plan_roll_call(const Sites& sites, int rank) {
  using Act = RollStep::Act;
  const bool flat = sites.members.size() == 1;
  const std::vector<int>& site = sites.members[sites.site_of[rank]];
  std::vector<RollStep> steps;
  std::vector<int> helped;  // They are told the result, the last first.

  const std::size_t place = flat ? 0 : sites.place_of[rank];
  for (std::size_t bit = 1; !flat && bit < site.size() && (place & bit) == 0; bit *= 2) {
    if (place + bit >= site.size()) continue;
    helped.push_back(site[place + bit]);
    steps.push_back({Act::add_higher, helped.back()});
  }
  // Recursive doubling needs a power of two, so the first few leaders pair up beforehand.
  const std::vector<int>& leaders = flat ? site : sites.leaders;
  const std::size_t index = flat ? rank : sites.site_of[rank];
  const std::size_t players = std::bit_floor(leaders.size());
  const std::size_t pairs = leaders.size() - players;
  if (place != 0 || (index < 2 * pairs && index % 2 == 1)) {
    const int helper = place != 0 ? site[place & (place - 1)] : leaders[index - 1];
    steps.push_back({Act::send, helper});
    steps.push_back({Act::replace, helper});
  } else {
    if (index < 2 * pairs) {
      helped.push_back(leaders[index + 1]);
      steps.push_back({Act::add_higher, helped.back()});
    }
    const std::size_t seat = index < 2 * pairs ? index / 2 : index - pairs;
    for (std::size_t bit = 1; bit < players; bit *= 2) {
      const std::size_t other = seat ^ bit;
      const int partner = leaders[other < pairs ? 2 * other : other + pairs];
      steps.push_back({Act::send, partner});
      steps.push_back({other < seat ? Act::add_lower : Act::add_higher, partner});
    }
  }
  for (; !helped.empty(); helped.pop_back()) steps.push_back({Act::send, helped.back()});
  return steps;
}

void check_call(const Team& team, const CollectiveCall& call) {
  team.check(call.root, "root");
  if (call.kind >= CallKind::reduce) return check_reduction(team, call);
  const bool is_root = call.root == team.rank;
  const bool scatters =
      call.kind == CallKind::all_to_all || (call.kind == CallKind::scatter && is_root);
  const bool gathers =
      call.kind >= CallKind::all_gather || (call.kind == CallKind::gather && is_root);
  if (!call.pooled) {
    if (scatters) check_shares(team, call, call.in);
    if (gathers) check_shares(team, call, call.out);
  } else if (scatters && call.buffers.size() != team.members.size()) {
    throw Error(fmt::format("{} needs a buffer for each of {} ranks, and was given {}",
                            name_of_call(call.kind), team.size(), call.buffers.size()));
  }
}

std::pair<std::uint16_t, std::uint64_t> sign_call(const CollectiveCall& call) noexcept {
  std::uint64_t size = 0;
  if (call.kind == CallKind::broadcast) size = call.out.bytes().size();
  if (call.kind >= CallKind::reduce) size = call.in.bytes().size() + call.buffer.size();
  return {signature_of(call.kind, call.pooled, call.reduction.code, call.reduction.scalar),
          measure_of(size, call.root)};
}

std::string describe_call(std::uint16_t signature, std::uint64_t measure) {
  constexpr std::array operations{"sum",    "product", "min",         "max",       "bit_and",
                                  "bit_or", "bit_xor", "logical_and", "logical_or"};
  constexpr std::array scalars{"a type of the user's",
                               "int8",
                               "int16",
                               "int32",
                               "int64",
                               "uint8",
                               "uint16",
                               "uint32",
                               "uint64",
                               "float",
                               "double"};
  const auto kind = static_cast<CallKind>(signature >> 4U & 7U);
  const bool pooled = (signature >> 7U & 1U) != 0;
  const std::size_t code = signature >> 8U & 15U;
  const std::size_t scalar = signature >> 12U;
  std::string text = name_of_call(kind);
  if (kind >= CallKind::reduce || (kind == CallKind::broadcast && !pooled)) {
    text += fmt::format(" of {} bytes", measure % (std::uint64_t{1} << measure_size_bits));
  }
  if (pooled) text += " on buffers";
  if (kind >= CallKind::reduce) {
    const char* own = code == Reduction::in_order ? "a function" : "a commutative function";
    text += fmt::format(" ({}, {})", code < operations.size() ? operations[code] : own,
                        scalars[scalar < scalars.size() ? scalar : 0]);
  }
  if (kind == CallKind::reduce || (kind >= CallKind::broadcast && kind <= CallKind::gather)) {
    text += fmt::format(" with root {}", measure >> measure_size_bits);
  }
  return text;
}

bool sends_to(const CollectiveCall& call, int from, int to) noexcept {
  if (call.kind == CallKind::scatter) return from == call.root;
  return call.kind != CallKind::gather || to == call.root;
}

Shares::Shares(const Team& team, const CollectiveCall& call) : to(team.size()), from(team.size()) {
  const bool is_root = call.root == team.rank;
  if (call.kind == CallKind::all_to_all || (call.kind == CallKind::scatter && is_root)) {
    to = cut_shares(call.in, to.size());
  } else if (call.kind == CallKind::all_gather) {
    to.assign(to.size(), call.in.bytes());
  } else if (call.kind == CallKind::gather) {
    to[call.root] = call.in.bytes();
  }
  if (call.kind == CallKind::scatter) {
    from[call.root] = call.out.bytes();
  } else if (call.kind != CallKind::gather || is_root) {
    from = cut_shares(call.out, from.size());
  }
}

}  // namespace tailrace::detail
