// A radar's range-Doppler map, with a corner turn between its two Fourier transforms:
//
//   range-doppler cube.ci16 --shape 128x8x128 --senders 3 --receivers 2 --out map.f64 --picture
//
// The cube is chirps x antennas x samples of 16-bit I and Q. The map is range x Doppler bins of
// doubles. The ranks are threads here; with Group::world() they could be a job's processes.

#include <cstdio>
#include <future>
#include <tailrace/reorg.hpp>

#include "range_doppler_io.hpp"
#include "transform.hpp"

namespace {

using radar::Sample;
using radar::transform_rows;
using tailrace::Distribution;
using tailrace::Group;
using tailrace::Side;
using tailrace::Split;

enum : std::size_t { chirp, antenna, range };

/// Each sender has some of the chirps, and turns their samples into ranges.
void send(Group group, const radar::Cube& cube) {
  const Distribution by_chirp({{cube.chirps, Split::block}, {cube.antennas}, {cube.samples}});
  tailrace::Reorg<Sample> turn(group, "turn", Side::sending, by_chirp, {.sending = {1}});
  turn.connect(radar::patience).value();
  auto buffer = turn.get(Side::sending).value();
  if (!buffer.share().empty()) {
    const std::size_t each = cube.antennas * cube.samples;
    const std::int16_t* pair = &cube.values[2 * each * *buffer.share().global(chirp, 0)];
    for (Sample& sample : std::span(buffer.data(), buffer.share().extent(chirp) * each)) {
      sample = {static_cast<float>(pair[0]), static_cast<float>(pair[1])};
      pair += 2;
    }
  }
  transform_rows(buffer, cube.samples);
  turn.put(std::move(buffer)).value();
  turn.disconnect().value();
}

/// Each receiver has some of the ranges, with their chirps side by side. Rank 0 returns the map.
std::vector<double> receive(Group group, const radar::Cube& cube) {
  const Distribution by_range({{cube.chirps}, {cube.antennas}, {cube.samples, Split::block}},
                              {.order = {range, antenna, chirp}});
  const Distribution map_rows({{cube.samples, Split::block}, {cube.chirps}});
  tailrace::Reorg<Sample> turn(group, "turn", Side::receiving, by_range, {.receiving = {1}});
  tailrace::Reorg<double> gather(group, "gather", map_rows, map_rows,
                                 {.receiving = {.ranks = {0}}});
  turn.connect(radar::patience).value();
  gather.connect(radar::patience).value();

  const auto spectra = turn.get(Side::receiving).value();
  transform_rows(spectra, cube.chirps);
  auto power = gather.get(Side::sending).value();
  for (std::size_t row = 0; row < power.share().extent(0); ++row) {
    for (std::size_t bin = 0; bin < cube.chirps; ++bin) {
      power(row, bin) = 0;
      for (std::size_t i = 0; i < cube.antennas; ++i) power(row, bin) += norm(spectra(bin, i, row));
    }
  }
  gather.put(std::move(power)).value();

  std::vector<double> map;
  if (group.rank() == 0) {
    const auto whole = gather.get(Side::receiving).value();
    map.assign(whole.data(), whole.data() + cube.samples * cube.chirps);
  }
  gather.disconnect().value();
  turn.disconnect().value();
  return map;
}

radar::Map compute(const radar::Cube& cube, int senders, int receivers) {
  tailrace::Node node({.domain = radar::private_domain(), .memory = std::size_t{1} << 40U});
  std::vector<std::future<void>> sending;
  std::vector<std::future<std::vector<double>>> receiving;
  for (Group& rank : Group::of_threads(node, senders)) {
    sending.push_back(std::async(std::launch::async, send, std::move(rank), std::cref(cube)));
  }
  for (Group& rank : Group::of_threads(node, receivers)) {
    receiving.push_back(std::async(std::launch::async, receive, std::move(rank), std::cref(cube)));
  }
  for (auto& rank : sending) rank.get();
  return {cube.samples, cube.chirps, receiving[0].get()};
}

}  // namespace

int main(int argc, char** argv) {
  try {
    const radar::Request request = radar::parse({argv + 1, argv + argc});
    const radar::Map map = compute(radar::read_cube(request), request.senders, request.receivers);
    radar::report(request, map);
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "range-doppler: %s\n", error.what());
    return dynamic_cast<const tailrace::InputError*>(&error) != nullptr ? 2 : 1;
  }
}
