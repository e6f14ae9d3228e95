#pragma once

// The work of the suite `reorg`. Each of two ranks has half the rows of a matrix, and ends with
// half the rows of its transpose.

#include <algorithm>
#include <cstdint>
#include <cstring>
#include <type_traits>

#include "common/job.hpp"

namespace bench {

struct Matrix {
  Matrix(const Job& job, std::size_t own)
      : rows(job.number("rows")), columns(job.number("columns")), rank(own) {
    require(rows % 2 == 0 && columns % 2 == 0, "both extents must be even");
  }
  /// Of one rank.
  std::size_t elements() const { return rows * columns / 2; }

  std::size_t rows;
  std::size_t columns;
  std::size_t rank;
};

template <class T>
inline constexpr std::size_t floats_in = std::is_same_v<T, float> ? 1 : 2;

/// An element is made of floats, each of which is a whole number that a float holds exactly.
template <class T>
T element_at(std::size_t row, std::size_t column, std::uint64_t turn) {
  float parts[floats_in<T>];
  std::uint64_t mixed = (row << 40U | column << 20U) + turn;
  for (float& part : parts) part = static_cast<float>((mixed *= 0x9e3779b97f4a7c15U) >> 40U);
  T element;
  std::memcpy(static_cast<void*>(&element), parts, sizeof element);
  return element;
}

/// `turner.source()` gives the rank's rows to write, `turn()` its rows of the transpose, and
/// `longest(seconds)` the larger of the two ranks' figures.
///
/// The first turn and the last are written and checked whole. Each timed one has 32 elements on
/// each rank, half of them for the other, written anew and checked.
template <class T, class Turner>
void measure_turns(const Job& job, const Matrix& matrix, Turner& turner) {
  constexpr std::size_t marks = 16;
  const std::size_t first_row = matrix.rank * matrix.rows / 2;
  const std::size_t first_column = matrix.rank * matrix.columns / 2;
  const bool transposes = !job.is("way", "memcpy");
  std::uint64_t number = 0;
  const auto turn = [&](bool whole) {
    const auto each = [&](std::size_t row, std::size_t column, auto visit) {
      const std::size_t rows = matrix.rows / 2;
      const std::size_t columns = matrix.columns / 2;
      for (std::size_t i = 0; i < marks && !whole; ++i) {
        visit(row + i * (rows - 1) / (marks - 1), column + i * (columns - 1) / (marks - 1));
      }
      // In strips, or the check of a large matrix would take longer than all the turns.
      for (std::size_t strip = 0; strip < columns && whole; strip += 8) {
        for (std::size_t i = 0; i < rows; ++i) {
          for (std::size_t j = strip; j < std::min(strip + 8, columns); ++j)
            visit(row + i, column + j);
        }
      }
    };
    T* const source = turner.source();
    for (const std::size_t half : {0, 1}) {
      each(first_row, half * matrix.columns / 2, [&](std::size_t row, std::size_t column) {
        source[(row - first_row) * matrix.columns + column] = element_at<T>(row, column, number);
      });
    }
    const T* const result = turner.turn();
    for (std::size_t half = 0; half < 2 && transposes; ++half) {
      each(half * matrix.rows / 2, first_column, [&](std::size_t row, std::size_t column) {
        require(result[(column - first_column) * matrix.rows + row] ==
                    element_at<T>(row, column, number),
                "an element is not where it should be");
      });
    }
    ++number;
  };
  const auto time = [&](std::size_t turns) {
    turner.longest(0);
    const Clock::time_point start = Clock::now();
    for (std::size_t i = 0; i < turns; ++i) turn(false);
    return turner.longest(Seconds(Clock::now() - start).count()) / static_cast<double>(turns);
  };

  const double budget = static_cast<double>(job.number("milliseconds")) / 1e3;
  const auto turns_in = [](double seconds, double each) {
    return std::max<std::size_t>(2, static_cast<std::size_t>(seconds / each));
  };
  turn(true);
  const double guess = time(turns_in(budget / 8, time(1)));
  const double seconds = time(turns_in(budget, guess));
  turn(true);
  if (matrix.rank == 0) report(seconds);
}

}  // namespace bench
