// FFTW-MPI's transpose, a packed MPI_Alltoall, and memcpy() as the limit.

#include <fftw3-mpi.h>
#include <sys/mman.h>

#include <complex>
#include <cstdlib>
#include <memory>

#include "reorg/turn.hpp"

namespace bench {
namespace {

template <class T>
using Memory = std::unique_ptr<T[], decltype(&std::free)>;

/// On huge pages, as Tailrace's pool is.
template <class T>
Memory<T> allocate(std::size_t count) {
  constexpr std::size_t huge_page = 2 << 20U;
  const std::size_t bytes = (count * sizeof(T) + huge_page - 1) / huge_page * huge_page;
  void* const memory = std::aligned_alloc(huge_page, bytes);
  require(memory != nullptr, "out of memory");
  madvise(memory, bytes, MADV_HUGEPAGE);
  std::memset(memory, 0, bytes);
  return {static_cast<T*>(memory), std::free};
}

template <class T>
class Arrays {
 public:
  explicit Arrays(std::size_t elements) : in_(allocate<T>(elements)), out_(allocate<T>(elements)) {}

  T* source() { return in_.get(); }
  static double longest(double seconds) {
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
    return seconds;
  }

 protected:
  Memory<T> in_;
  Memory<T> out_;
};

template <class T>
class Copy : public Arrays<T> {
 public:
  Copy(const Job& /*job*/, const Matrix& matrix) : Arrays<T>(matrix.elements()), matrix_(matrix) {}

  const T* turn() {
    std::copy_n(this->in_.get(), matrix_.elements(), this->out_.get());
    asm volatile("" : : "r"(this->out_.get()) : "memory");
    return this->out_.get();
  }

 private:
  const Matrix matrix_;
};

/// The plan is measured in a case's first run, and remembered for the others.
template <class T>
class Fftw : public Arrays<T> {
 public:
  Fftw(const Job& job, const Matrix& matrix) : Arrays<T>(matrix.elements()) {
    const std::string wisdom = job.text("wisdom");
    fftwf_mpi_init();
    fftwf_import_wisdom_from_filename(wisdom.c_str());
    plan_ = fftwf_mpi_plan_many_transpose(
        static_cast<std::ptrdiff_t>(matrix.rows), static_cast<std::ptrdiff_t>(matrix.columns),
        floats_in<T>, FFTW_MPI_DEFAULT_BLOCK, FFTW_MPI_DEFAULT_BLOCK,
        reinterpret_cast<float*>(this->in_.get()), reinterpret_cast<float*>(this->out_.get()),
        MPI_COMM_WORLD, FFTW_MEASURE | FFTW_DESTROY_INPUT);
    require(plan_ != nullptr, "FFTW made no plan");
    fftwf_mpi_gather_wisdom(MPI_COMM_WORLD);
    if (matrix.rank == 0) fftwf_export_wisdom_to_filename(wisdom.c_str());
  }

  const T* turn() {
    fftwf_execute(plan_);
    return this->out_.get();
  }

 private:
  fftwf_plan plan_;
};

/// One of the two copies is a transposition in square tiles. The rank's own quarter goes straight
/// to its place, and MPI carries only the other's.
template <class T>
class Packed : public Arrays<T> {
 public:
  Packed(const Job& job, const Matrix& matrix)
      : Arrays<T>(matrix.elements()),
        matrix_(matrix),
        tile_(job.number("tile")),
        turns_first_(job.is("turn", "packing")),
        outgoing_(allocate<T>(matrix.elements() / 2)),
        incoming_(allocate<T>(matrix.elements() / 2)) {}

  const T* turn() {
    const std::size_t own = matrix_.rank;
    const std::size_t other = 1 - own;
    const T* const theirs = this->in_.get() + other * columns();
    T* const from_them = this->out_.get() + other * rows();
    if (turns_first_) {
      transpose(theirs, matrix_.columns, outgoing_.get(), rows());
    } else {
      for (std::size_t row = 0; row < rows(); ++row) {
        std::copy_n(theirs + row * matrix_.columns, columns(), &outgoing_[row * columns()]);
      }
    }
    int counts[2] = {0, 0};
    const int starts[2] = {0, 0};
    counts[other] = static_cast<int>(rows() * columns() * sizeof(T));
    MPI_Alltoallv(outgoing_.get(), counts, starts, MPI_BYTE, incoming_.get(), counts, starts,
                  MPI_BYTE, MPI_COMM_WORLD);
    if (turns_first_) {
      for (std::size_t column = 0; column < columns(); ++column) {
        std::copy_n(&incoming_[column * rows()], rows(), from_them + column * matrix_.rows);
      }
    } else {
      transpose(incoming_.get(), columns(), from_them, matrix_.rows);
    }
    transpose(this->in_.get() + own * columns(), matrix_.columns, this->out_.get() + own * rows(),
              matrix_.rows);
    return this->out_.get();
  }

 private:
  std::size_t rows() const { return matrix_.rows / 2; }
  std::size_t columns() const { return matrix_.columns / 2; }

  void transpose(const T* __restrict from, std::size_t from_pitch, T* __restrict to,
                 std::size_t to_pitch) const {
    for (std::size_t top = 0; top < rows(); top += tile_) {
      const std::size_t bottom = std::min(top + tile_, rows());
      for (std::size_t left = 0; left < columns(); left += tile_) {
        const std::size_t right = std::min(left + tile_, columns());
        for (std::size_t column = left; column < right; ++column) {
          for (std::size_t row = top; row < bottom; ++row) {
            to[column * to_pitch + row] = from[row * from_pitch + column];
          }
        }
      }
    }
  }

  const Matrix matrix_;
  const std::size_t tile_;
  const bool turns_first_;
  Memory<T> outgoing_;
  Memory<T> incoming_;
};

template <class T, template <class> class Turner>
void run_turner(const Job& job, const Matrix& matrix) {
  Turner<T> turner(job, matrix);
  measure_turns<T>(job, matrix, turner);
}

template <class T>
void run_method(const Job& job, const Matrix& matrix) {
  if (job.is("way", "fftw")) return run_turner<T, Fftw>(job, matrix);
  if (job.is("way", "packed")) return run_turner<T, Packed>(job, matrix);
  run_turner<T, Copy>(job, matrix);
}

void contend(const Job& job) {
  MPI_Init(nullptr, nullptr);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const Matrix matrix(job, rank);
  job.is("element", "complex") ? run_method<std::complex<float>>(job, matrix)
                               : run_method<float>(job, matrix);
  MPI_Finalize();
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run(argc, argv, bench::contend); }
