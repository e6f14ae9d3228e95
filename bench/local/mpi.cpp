// Open MPI and MPICH on shared memory.

#include "local/mpi_port.hpp"

namespace bench {
namespace {

void contend(const Job& job) {
  MPI_Init(nullptr, nullptr);
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const Shape shape(job, rank);
  if (shape.cycle || job.is("complete", "blocking")) {
    BlockingPort port(job, shape);
    play(port, job, shape);
  } else {
    WindowPort port(job, shape);
    play(port, job, shape);
    port.finish();
  }
  MPI_Finalize();
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run(argc, argv, bench::contend); }
