// Open MPI over TCP.

#include "local/mpi_port.hpp"
#include "network/workloads.hpp"

namespace bench {
namespace {

void contend(const Job& job) {
  const bool threaded = job.is("work", "threads");
  const int wanted = threaded ? MPI_THREAD_MULTIPLE : MPI_THREAD_SINGLE;
  int provided = 0;
  MPI_Init_thread(nullptr, nullptr, wanted, &provided);
  require(provided >= wanted, "this MPI has no MPI_THREAD_MULTIPLE");
  int rank = 0;
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const Shape shape(job, rank);
  // The ranks connect at their first message.
  MPI_Barrier(MPI_COMM_WORLD);

  const std::size_t ports = threaded ? job.number("threads") : 1;
  if (shape.cycle || job.is("complete", "blocking")) {
    play_on_ports<BlockingPort>(ports, job, shape);
  } else {
    play_on_ports<WindowPort>(ports, job, shape);
  }
  MPI_Finalize();
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run(argc, argv, bench::contend); }
