// Runs seeded collectives through Tailrace and through Open MPI, side by side in one program, and
// compares every byte. The job is split in two at each place in turn, with its ranks shuffled, so
// seven ranks try groups of every size up to seven.
//
// `oracle SEED CASES` has CASES for each of the two kinds of memory, each collective and each
// split.
//
// `oracle traffic` has a broadcast, an all-reduce and an all-gather of 8 MiB, and no MPI.

#include <mpi.h>

#include <algorithm>
#include <cstdio>
#include <cstring>
#include <numeric>
#include <random>
#include <tailrace/group.hpp>

namespace tailrace {
namespace {

using Bytes = std::vector<std::byte>;
using Buffers = std::vector<Buffer>;
using Counts = std::vector<std::size_t>;

/// x -> a x + b. Composing them is associative, and depends on the order.
struct Affine {
  std::uint32_t a, b;
};
Affine compose(const Affine& f, const Affine& g) { return {f.a * g.a, f.b * g.a + g.b}; }

void compose_for_mpi(void* lower, void* higher, int* count,
                     MPI_Datatype* /*type*/) {  // NOLINT(readability-non-const-parameter)
  for (int i = 0; i < *count; ++i) {
    Affine& into = static_cast<Affine*>(higher)[i];
    into = compose(static_cast<Affine*>(lower)[i], into);
  }
}

/// Uneven counts as MPI wants them.
struct Layout {
  explicit Layout(const Counts& sizes) {
    for (const std::size_t size : sizes) {
      counts.push_back(static_cast<int>(size));
      offsets.push_back(static_cast<int>(std::exchange(total, total + size)));
    }
  }
  std::vector<int> counts, offsets;
  std::size_t total = 0;
};

/// One case. All ranks draw the same shapes from its seed, and bytes of their own.
class Case {
 public:
  Case(Group& group, MPI_Comm comm, std::uint64_t seed, bool pooled)
      : group_(group),
        comm_(comm),
        shapes_(seed),
        own_(seed * 8 + group.rank() + 1),
        pooled_(pooled),
        later_(shapes_() % 2 == 0),
        even_(shapes_() % 3 == 0),
        root_(static_cast<int>(shapes_() % group.size())),
        at_root_(root_ == group.rank()) {}

  /// Returns whether the two agree.
  bool run(int kind) {
    if (kind == 0) return broadcast();
    if (kind == 1) return scatter();
    if (kind <= 3) return gather(kind == 3);
    if (kind == 4) return all_to_all();
    const bool to_all = kind == 6;
    switch (shapes_() % 7) {
      case 0: return reduce<std::int32_t>(to_all, MPI_INT32_T);
      case 1: return reduce<std::uint8_t>(to_all, MPI_UINT8_T);
      case 2: return reduce<std::int16_t>(to_all, MPI_INT16_T);
      case 3: return reduce<std::uint64_t>(to_all, MPI_UINT64_T);
      case 4: return reduce<float>(to_all, MPI_FLOAT);
      case 5: return reduce<double>(to_all, MPI_DOUBLE);
      default: return reduce_in_order(to_all);
    }
  }

 private:
  std::size_t draw_size() {
    constexpr std::array<std::size_t, 12> limits{0,   0,    8,    8,    97,      97,
                                                 200, 2000, 5000, 9000, 100'000, 600'000};
    return shapes_() % (limits[shapes_() % limits.size()] + 1);
  }
  Counts draw_counts() {
    Counts counts(group_.size(), draw_size());
    for (std::size_t& count : counts) count = even_ ? count : draw_size();
    return counts;
  }
  Bytes draw_bytes(std::size_t size) {
    Bytes bytes(size + 8);
    for (std::size_t at = 0; at < size; at += 8) {
      const std::uint64_t word = own_();
      std::memcpy(&bytes[at], &word, sizeof word);
    }
    bytes.resize(size);
    return bytes;
  }
  /// The even form of a call takes no counts.
  std::span<const std::size_t> told(const Counts& counts) const {
    return even_ ? std::span<const std::size_t>() : counts;
  }

  Buffer lend(std::span<const std::byte> bytes) {
    Buffer buffer = group_.allocate(bytes.size()).value();
    if (!bytes.empty()) std::memcpy(buffer.bytes().data(), bytes.data(), bytes.size());
    return own_() % 4 == 0 ? buffer.share() : std::move(buffer);
  }
  Buffers lend(const Bytes& bytes, const Layout& layout) {
    Buffers buffers;
    for (int rank = 0; rank < group_.size(); ++rank) {
      buffers.push_back(lend(std::span(bytes).subspan(layout.offsets[rank], layout.counts[rank])));
    }
    return buffers;
  }
  static bool same(std::span<const std::byte> ours, std::span<const std::byte> theirs) {
    return ours.size() == theirs.size() &&
           (ours.empty() || std::memcmp(ours.data(), theirs.data(), ours.size()) == 0);
  }
  static bool same(const Buffers& ours, const Bytes& theirs, const Layout& layout) {
    bool all = ours.size() == layout.counts.size();
    for (std::size_t rank = 0; all && rank < ours.size(); ++rank) {
      all = same(ours[rank].view(),
                 std::span(theirs).subspan(layout.offsets[rank], layout.counts[rank]));
    }
    return all;
  }

// Makes the call blocking or not, as the case says. MPI goes on only within its own calls, so all
// ranks have to be out of the last one first.
#define EITHER(call, ...)                                                                          \
  (MPI_Barrier(comm_), later_ ? group_.async_##call(__VA_ARGS__).get() : group_.call(__VA_ARGS__)) \
      .value()

  bool broadcast() {
    Bytes ours = draw_bytes(draw_size());
    Bytes theirs = ours;
    MPI_Bcast(theirs.data(), static_cast<int>(theirs.size()), MPI_BYTE, root_, comm_);
    EITHER(barrier, );
    if (pooled_) return same(EITHER(broadcast, root_, lend(ours)).view(), theirs);
    EITHER(broadcast, root_, ours);
    return same(ours, theirs);
  }

  bool scatter() {
    const Counts counts = draw_counts();
    const Layout layout(counts);
    const Bytes all = draw_bytes(at_root_ ? layout.total : 0);
    Bytes ours(counts[group_.rank()]);
    Bytes theirs = ours;
    MPI_Scatterv(all.data(), layout.counts.data(), layout.offsets.data(), MPI_BYTE, theirs.data(),
                 layout.counts[group_.rank()], MPI_BYTE, root_, comm_);
    if (pooled_)
      return same(EITHER(scatter, root_, at_root_ ? lend(all, layout) : Buffers()).view(), theirs);
    EITHER(scatter, root_, {all, told(counts)}, ours);
    return same(ours, theirs);
  }

  bool gather(bool to_all) {
    const Counts counts = draw_counts();
    const Layout layout(counts);
    const Bytes mine = draw_bytes(counts[group_.rank()]);
    const int size = layout.counts[group_.rank()];
    Bytes ours(to_all || at_root_ ? layout.total : 0);
    Bytes theirs = ours;
    if (to_all) {
      MPI_Allgatherv(mine.data(), size, MPI_BYTE, theirs.data(), layout.counts.data(),
                     layout.offsets.data(), MPI_BYTE, comm_);
      if (pooled_) return same(EITHER(all_gather, lend(mine)), theirs, layout);
      EITHER(all_gather, mine, {ours, told(counts)});
    } else {
      MPI_Gatherv(mine.data(), size, MPI_BYTE, theirs.data(), layout.counts.data(),
                  layout.offsets.data(), MPI_BYTE, root_, comm_);
      if (pooled_)
        return same(EITHER(gather, root_, lend(mine)), theirs,
                    Layout(at_root_ ? counts : Counts()));
      EITHER(gather, root_, mine, {ours, told(counts)});
    }
    return same(ours, theirs);
  }

  bool all_to_all() {
    Counts out = draw_counts();
    Counts in = out;
    for (int from = 0; from < group_.size() && !even_; ++from) {
      const Counts row = draw_counts();
      in[from] = row[group_.rank()];
      if (from == group_.rank()) out = row;
    }
    const Layout sent(out);
    const Layout received(in);
    const Bytes mine = draw_bytes(sent.total);
    Bytes ours(received.total);
    Bytes theirs = ours;
    MPI_Alltoallv(mine.data(), sent.counts.data(), sent.offsets.data(), MPI_BYTE, theirs.data(),
                  received.counts.data(), received.offsets.data(), MPI_BYTE, comm_);
    if (pooled_) return same(EITHER(all_to_all, lend(mine, sent)), theirs, received);
    EITHER(all_to_all, {mine, told(out)}, {ours, told(in)});
    return same(ours, theirs);
  }

  template <class T, class Operation>
  bool reduce(bool to_all, const Bytes& bytes, Operation operation, MPI_Datatype type, MPI_Op op) {
    const std::span mine(reinterpret_cast<const T*>(bytes.data()), bytes.size() / sizeof(T));
    Bytes theirs(to_all || at_root_ ? bytes.size() : 0);
    Bytes result = theirs;
    const std::span ours(reinterpret_cast<T*>(result.data()), result.size() / sizeof(T));
    if (to_all) {
      MPI_Allreduce(mine.data(), theirs.data(), static_cast<int>(mine.size()), type, op, comm_);
      if (pooled_) return same(EITHER(all_reduce<T>, lend(bytes), operation).view(), theirs);
      EITHER(all_reduce, mine, ours, operation);
    } else {
      MPI_Reduce(mine.data(), theirs.data(), static_cast<int>(mine.size()), type, op, root_, comm_);
      if (pooled_) return same(EITHER(reduce<T>, root_, lend(bytes), operation).view(), theirs);
      EITHER(reduce, root_, mine, ours, operation);
    }
    return same(result, theirs);
  }

  template <class T>
  bool reduce(bool to_all, MPI_Datatype type) {
    const std::array ops{MPI_SUM, MPI_PROD, MPI_MIN,  MPI_MAX, MPI_BAND,
                         MPI_BOR, MPI_BXOR, MPI_LAND, MPI_LOR};
    const std::size_t op = shapes_() % (std::is_integral_v<T> ? ops.size() : 4);
    Bytes bytes = draw_bytes((draw_size() + sizeof(T) - 1) / sizeof(T) * sizeof(T));
    // Small whole numbers, so that floats are exact in any order and no sum overflows.
    for (std::size_t at = 0; at < bytes.size() && (op < 2 || op > 6 || !std::is_integral_v<T>);
         at += sizeof(T)) {
      const auto value =
          static_cast<T>(static_cast<int>(bytes[at]) % 5 - (std::is_signed_v<T> ? 1 : 0));
      std::memcpy(&bytes[at], &value, sizeof value);
    }
    return reduce<T>(to_all, bytes, static_cast<Op>(op), type, ops[op]);
  }

  bool reduce_in_order(bool to_all) {
    MPI_Op op = MPI_OP_NULL;
    MPI_Op_create(compose_for_mpi, 0, &op);
    const bool agreed =
        reduce<Affine>(to_all, draw_bytes((draw_size() + 7) / 8 * 8), compose, MPI_UINT64_T, op);
    MPI_Op_free(&op);
    return agreed;
  }

  Group& group_;
  MPI_Comm comm_;
  std::mt19937_64 shapes_, own_;
  const bool pooled_, later_, even_;
  const int root_;
  const bool at_root_;
};

void compare(Group& world, std::uint64_t seed, int cases) {
  int rank = 0;
  int size = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &size);
  if (rank != world.rank() || size != world.size()) throw Error("MPI has other ranks");
  // MPI may hold a message back until it has a connection for it.
  for (int other = 0; other < size; ++other) {
    MPI_Sendrecv(nullptr, 0, MPI_BYTE, (rank + other) % size, 0, nullptr, 0, MPI_BYTE,
                 (rank + size - other) % size, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  std::mt19937_64 random(seed);
  std::vector<int> order(size);
  std::iota(order.begin(), order.end(), 0);
  for (int cut = 0; cut <= size / 2; ++cut, std::shuffle(order.begin(), order.end(), random)) {
    const int colour = order[rank] < cut ? 0 : 1;
    Group group = world.split(colour, order[rank]).value();
    MPI_Comm comm = MPI_COMM_NULL;
    MPI_Comm_split(MPI_COMM_WORLD, colour, order[rank], &comm);
    for (int number = 0; number < 14 * cases; ++number) {
      if (Case(group, comm, random(), number % 2 == 0).run(number % 7)) continue;
      throw Error("case " + std::to_string(number) + " differs, in a group of " +
                  std::to_string(group.size()));
    }
    if (group.rank() == 0) std::printf("%d agree\n", group.size());
    MPI_Comm_free(&comm);
  }
}

void make_traffic(Group& world) {
  constexpr std::size_t size = 8 << 20;
  const auto zeros = [&](std::size_t bytes) {
    Buffer buffer = world.allocate(bytes).value();
    std::memset(buffer.bytes().data(), 0, bytes);
    return buffer;
  };
  world.broadcast(0, zeros(size)).value();
  world.all_reduce<float>(zeros(size), Op::sum).value();
  world.all_gather(zeros(size / world.size())).value();
}

}  // namespace
}  // namespace tailrace

int main(int argc, char** argv) try {
  if (argc == 3) MPI_Init(&argc, &argv);
  tailrace::Node node;
  auto world = tailrace::Group::world(node);
  if (argc == 3) {
    tailrace::compare(world, std::stoull(argv[1]), std::stoi(argv[2]));
    MPI_Finalize();
  } else if (argc == 2) {
    tailrace::make_traffic(world);
  }
} catch (const std::exception& error) {
  std::printf("%s\n", error.what());
  return 1;
}
