// range-doppler for a radar that is switched on; live.toml says how to run it.
//
// Every replica gets each cube from the builder, with no copy: one part for each chirp of each
// antenna. It transforms its block of the chirps, and after the corner turn its block of the
// ranges.

#include <cstdio>
#include <optional>
#include <tailrace/device.hpp>
#include <tailrace/reorg.hpp>

#include "range_doppler_io.hpp"
#include "transform.hpp"

using radar::Sample;
using tailrace::Distribution;
using tailrace::Side;
using tailrace::Split;

struct Doppler : tailrace::Device {
  enum : std::size_t { chirp, antenna, range };
  static constexpr std::size_t header_size = 8;

  Doppler() { no_output(); }

  void on_run_start(std::uint64_t /*run*/) override {
    if (turn) return;
    const Distribution by_chirp({{chirps, Split::block}, {antennas}, {samples}});
    const Distribution by_range({{chirps}, {antennas}, {samples, Split::block}},
                                {.order = {range, antenna, chirp}});
    const Distribution map_rows({{samples, Split::block}, {chirps}});
    turn.emplace(group(), "turn", by_chirp, by_range);
    gather.emplace(group(), "gather", map_rows, map_rows,
                   tailrace::ReorgOptions{.receiving = {.ranks = {0}}});
    tailrace::connect_reorgs(node(), radar::patience).value();
  }

  void on_message(tailrace::Message cube) override {
    // All replicas see the same cubes, so all pass over those that lost a datagram.
    if (cube.size() != chirps * antennas || !cube.missing_sources().empty()) return;
    auto rows = turn->get(Side::sending).value();
    for (std::size_t row = 0; row < rows.share().extent(chirp); ++row) {
      for (std::size_t i = 0; i < antennas; ++i) {
        const tailrace::Part& part = cube[i * chirps + *rows.share().global(chirp, row)];
        const auto* pair = reinterpret_cast<const std::int16_t*>(&part.payload.view()[header_size]);
        for (std::size_t at = 0; at < samples; ++at, pair += 2) {
          rows(row, i, at) = {static_cast<float>(pair[0]), static_cast<float>(pair[1])};
        }
      }
    }
    radar::transform_rows(rows, samples);
    turn->put(std::move(rows)).value();

    const auto spectra = turn->get(Side::receiving).value();
    radar::transform_rows(spectra, chirps);
    auto power = gather->get(Side::sending).value();
    for (std::size_t row = 0; row < power.share().extent(0); ++row) {
      for (std::size_t bin = 0; bin < chirps; ++bin) {
        power(row, bin) = 0;
        for (std::size_t i = 0; i < antennas; ++i) power(row, bin) += norm(spectra(bin, i, row));
      }
    }
    gather->put(std::move(power)).value();
    if (replica() != 0) return;
    const auto map = gather->get(Side::receiving).value();
    radar::report({}, {samples, chirps, {map.data(), map.data() + samples * chirps}});
    std::fflush(stdout);
  }

  void on_drain() override {
    if (turn) tailrace::disconnect_reorgs(node(), radar::patience).value();
  }

  const std::size_t chirps = option<std::size_t>("chirps");
  const std::size_t antennas = option<std::size_t>("antennas");
  const std::size_t samples = option<std::size_t>("samples");
  std::optional<tailrace::Reorg<Sample>> turn;
  std::optional<tailrace::Reorg<double>> gather;
};

int main(int argc, char** argv) { return tailrace::run<Doppler>(argc, argv); }
