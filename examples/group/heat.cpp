// Heat spreads through a plate whose top edge is hot. Each rank has a band of rows, which its
// OpenMP threads share, and swaps its outer rows with its neighbours while it works on the inner
// ones.
//
//     tailrace launch -n 3 example-heat
//     mpirun -n 3 example-heat

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <tailrace/group.hpp>
#include <vector>

namespace {

constexpr int side = 48;
using Row = std::array<double, side + 2>;  // With the cold edge at either end.

/// Returns the largest change in the rows from `first` up to `end`.
double relax(const std::vector<Row>& now, std::vector<Row>& next, int first, int end) {
  double change = 0;
#pragma omp parallel for reduction(max : change) if (end - first > 1)
  for (int y = first; y < end; ++y) {
    for (int x = 1; x <= side; ++x) {
      next[y][x] = (now[y - 1][x] + now[y + 1][x] + now[y][x - 1] + now[y][x + 1]) / 4;
      change = std::max(change, std::abs(next[y][x] - now[y][x]));
    }
  }
  return change;
}

}  // namespace

int main() try {
  tailrace::Node node;
  auto world = tailrace::Group::world(node);
  const int rank = world.rank();
  if (world.size() > side) throw tailrace::Error("there are more ranks than rows");
  std::vector<std::size_t> counts(world.size(), side / world.size());
  for (int other = 0; other < side % world.size(); ++other) ++counts[other];
  const int rows = static_cast<int>(counts[rank]);

  std::vector<Row> now(rows + 2);  // The first and last belong to the neighbours.
  if (rank == 0) now[0].fill(100);
  std::vector<Row> next = now;

  int steps = 0;
  for (double change = 1; change > 0.05; ++steps) {
    std::vector<tailrace::Future<tailrace::Envelope>> halos;
    const auto swap_with = [&](int other, int own_row, int halo_row) {
      halos.push_back(world.async_receive(other, 0, now[halo_row]));
      world.send(other, 0, now[own_row]).value();
    };
    if (rank > 0) swap_with(rank - 1, 1, 0);
    if (rank + 1 < world.size()) swap_with(rank + 1, rows, rows + 1);

    change = relax(now, next, 2, rows);
    for (auto& halo : halos) halo.get().value();
    change = std::max({change, relax(now, next, 1, 2), relax(now, next, rows, rows + 1)});
    now.swap(next);
    world.all_reduce(change, change, tailrace::Op::max).value();
  }

  std::vector<Row> plate(rank == 0 ? side : 0);
  world.gather(0, std::span(now).subspan(1, rows), {plate, counts}).value();
  if (rank == 0) {
    std::printf("after %d steps the centre is at %.6f\n", steps, plate[side / 2][side / 2]);
  }
} catch (const tailrace::Error& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
