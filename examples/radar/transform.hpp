#pragma once

#include <fftw3.h>

#include <complex>
#include <mutex>
#include <tailrace/reorg.hpp>

namespace radar {

using Sample = std::complex<float>;

/// Transforms each row of a dense buffer, in place.
inline void transform_rows(const tailrace::ReorgBuffer<Sample>& buffer, std::size_t length) {
  if (buffer.share().empty()) return;
  static std::mutex planner;
  const int size = static_cast<int>(length);
  const int rows = static_cast<int>(buffer.share().bytes() / sizeof(Sample) / length);
  auto* const data = reinterpret_cast<fftwf_complex*>(buffer.data());
  std::unique_lock lock(planner);
  auto* const plan = fftwf_plan_many_dft(1, &size, rows, data, nullptr, 1, size, data, nullptr, 1,
                                         size, FFTW_FORWARD, FFTW_ESTIMATE);
  lock.unlock();
  fftwf_execute(plan);
  lock.lock();
  fftwf_destroy_plan(plan);
}

}  // namespace radar
