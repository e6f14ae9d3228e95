// ZeroMQ on tcp://.

#include "local/zeromq_port.hpp"
#include "network/workloads.hpp"

namespace bench {
namespace {

void contend(const Job& job) {
  const Shape shape(job, job.number("role"));
  ZeromqPort port(job, shape);
  play_networked(port, job, shape);
  // A receiver at its high-water mark may lose the last messages of a sender that closes.
  Meeting(job, shape.role).meet();
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run(argc, argv, bench::contend); }
