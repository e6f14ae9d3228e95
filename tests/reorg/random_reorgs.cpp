#include <algorithm>
#include <numeric>

#include "reorg/reference.hpp"

namespace tailrace::test {
namespace {

/// A reorg whose element's size is known only at run time.
class Untyped : public AnyReorg {
 public:
  using AnyReorg::check_out;
  using AnyReorg::Checkout;
  using AnyReorg::hand_back;

  Untyped(const Group& group, const std::string& name, std::size_t element,
          const Distribution* from, const Distribution* to, const ReorgOptions& options)
      : AnyReorg(group, name, {"", element, 1}, from, to, options) {}
};

std::vector<int> some_of(Dice& dice, std::vector<int> ranks, std::size_t spared) {
  dice.shuffle(ranks);
  ranks.resize(dice.roll(1, ranks.size() - spared));
  return ranks;
}

std::size_t place_in(const std::vector<int>& ranks, int rank) {
  return std::find(ranks.begin(), ranks.end(), rank) - ranks.begin();
}

void play_random_reorg(Group& group, std::uint64_t seed, const std::string& address) {
  constexpr auto patience = std::chrono::seconds(20);
  Dice dice(seed);
  std::vector<int> senders(group.size());
  std::iota(senders.begin(), senders.end(), 0);
  std::vector<int> receivers = senders;
  ReorgOptions options{.sending = {std::uint32_t(dice.roll(1, 3))},
                       .receiving = {std::uint32_t(dice.roll(1, 3))},
                       .static_only = dice.one_in(2),
                       .staging = dice.roll(24, 64) << 10U};
  const bool pipeline = seed % 3 == 2 && group.size() > 1;
  if (seed % 3 != 0) {
    senders = some_of(dice, senders, pipeline ? 1 : 0);
    std::erase_if(receivers,
                  [&](int rank) { return pipeline && place_in(senders, rank) < senders.size(); });
    receivers = some_of(dice, receivers, 0);
  }
  const std::size_t element = dice.element_size();
  const Extents planned = dice.extents(dice.one_in(4) ? 12 : 12000 / (element + 3));
  const Distribution from = dice.distribution(planned, senders.size());
  const Distribution to = dice.distribution(planned, receivers.size());
  const std::size_t sender = place_in(senders, group.rank());
  const std::size_t receiver = place_in(receivers, group.rank());
  const bool sends = sender < senders.size();
  const bool receives = receiver < receivers.size();

  Group own;
  if (pipeline) {
    Group first = group.subgroup(senders);
    Group second = group.subgroup(receivers);
    if (!sends && !receives) return;
    own = std::move(sends ? first : second);
    options.address = address;
  } else if (seed % 3 != 0) {
    options.sending.ranks = senders;
    options.receiving.ranks = receivers;
  }
  Untyped reorg(pipeline ? own : group, "random" + std::to_string(seed), element,
                pipeline && !sends ? nullptr : &from, pipeline && sends ? nullptr : &to, options);
  reorg.connect(patience).value();
  for (std::uint64_t transfer = 0; transfer < 3; ++transfer) {
    const Extents extents = options.static_only || transfer != 1 ? planned : dice.within(planned);
    Untyped::Checkout buffer;
    if (sends) {
      const Reference reference(from, sender, senders.size(), element, extents);
      reorg.check_out(Side::sending, patience, buffer).value();
      buffer.resize(extents);
      reference.check_share(buffer.share());
      reference.fill(buffer.data(), transfer);
      reorg.hand_back(buffer).value();
    }
    if (receives) {
      const Reference reference(to, receiver, receivers.size(), element, extents);
      reorg.check_out(Side::receiving, patience, buffer).value();
      reference.check_share(buffer.share());
      reference.check(buffer.data(), transfer);
      if (reinterpret_cast<std::uintptr_t>(buffer.data()) % to.layout().alignment != 0) {
        throw Error("a buffer is not aligned");
      }
    }
  }
  Untyped::Checkout none;
  if (pipeline && receives &&
      reorg.check_out(Side::receiving, patience, none).status() != Status::end_of_stream) {
    throw Error("the stream did not end");
  }
  reorg.disconnect(patience).value();
}

}  // namespace

void play_random_reorgs(Group& group, std::uint64_t first_seed, std::uint64_t count,
                        const std::string& address) {
  for (std::uint64_t seed = first_seed; seed < first_seed + count; ++seed) {
    try {
      play_random_reorg(group, seed, address);
    } catch (const Error& error) {
      throw Error("seed " + std::to_string(seed) + ", rank " + std::to_string(group.rank()) +
                  " of " + std::to_string(group.size()) + ": " + error.what());
    }
  }
}

}  // namespace tailrace::test
