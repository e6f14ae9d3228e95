// ZeroMQ on ipc://.

#include "common/meeting.hpp"
#include "local/zeromq_port.hpp"

namespace bench {
namespace {

void contend(const Job& job) {
  const Shape shape(job, job.number("role"));
  ZeromqPort port(job, shape);
  play(port, job, shape);
  // A receiver may lose the last messages of a sender that closes.
  if (shape.cycle) {
    Meeting(job, shape.role).meet();
    return;
  }
  if (shape.receives()) Meeting(job, shape.role, shape.previous()).meet();
  if (shape.sends()) Meeting(job, shape.role, shape.next()).meet();
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run(argc, argv, bench::contend); }
