// ZeroMQ on ipc://.

#include "local/zeromq_port.hpp"

namespace bench {
namespace {

void contend(const Job& job) {
  const Shape shape(job, job.number("role"));
  ZeromqPort port(job, shape);
  play(port, job, shape);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run(argc, argv, bench::contend); }
