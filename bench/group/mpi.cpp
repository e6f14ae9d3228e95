// Open MPI and MPICH on shared memory.

#include <mpi.h>

#include "group/workloads.hpp"

namespace bench {
namespace {

class MpiRanks {
 public:
  explicit MpiRanks(const Job& job)
      : size_(job.has("size") ? static_cast<int>(job.number("size")) : 64),
        in_(make_storage(size_)),
        out_(make_storage(size_)),
        in_place_(job.is("in_place", "yes")) {
    MPI_Comm_rank(MPI_COMM_WORLD, &rank_);
  }

  int rank() const { return rank_; }
  void send(std::uint64_t word) const {
    MPI_Send(&word, 1, MPI_UINT64_T, 1 - rank_, 0, MPI_COMM_WORLD);
  }
  std::uint64_t receive() const {
    std::uint64_t word = 0;
    MPI_Recv(&word, 1, MPI_UINT64_T, 1 - rank_, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return word;
  }
  static void barrier() { MPI_Barrier(MPI_COMM_WORLD); }
  static double sum(double value) {
    double total = 0;
    MPI_Allreduce(&value, &total, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return total;
  }

  void write(std::size_t share, std::size_t size, std::uint64_t stamp) {
    write_large(in_.get() + share * size, size, stamp);
  }
  const std::byte* broadcast() {
    MPI_Bcast(in_.get(), size_, MPI_BYTE, 0, MPI_COMM_WORLD);
    return in_.get();
  }
  const std::byte* all_reduce() {
    MPI_Allreduce(source(), result(), size_ / 8, MPI_UINT64_T, MPI_SUM, MPI_COMM_WORLD);
    return result();
  }
  std::array<const std::byte*, 2> all_to_all() {
    MPI_Alltoall(source(), size_ / 2, MPI_BYTE, result(), size_ / 2, MPI_BYTE, MPI_COMM_WORLD);
    return {result(), result() + size_ / 2};
  }

 private:
  const void* source() const { return in_place_ ? MPI_IN_PLACE : in_.get(); }
  std::byte* result() const { return in_place_ ? in_.get() : out_.get(); }

  int size_;
  Storage in_, out_;
  bool in_place_;
  int rank_ = 0;
};

void contend(const Job& job) {
  MPI_Init(nullptr, nullptr);
  MpiRanks ranks(job);
  play(ranks, job);
  MPI_Finalize();
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run(argc, argv, bench::contend); }
