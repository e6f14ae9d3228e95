// Tailrace on local://.

#include "local/tailrace_port.hpp"

namespace bench {
namespace {

void contend(const Job& job) {
  const Shape shape(job, job.number("role"));
  tailrace::Node node;
  TailracePort port(node, job, shape);
  play(port, job, shape);
  port.finish();
  require(node.stats().bytes_copied == 0, "a payload was copied");
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run(argc, argv, bench::contend); }
