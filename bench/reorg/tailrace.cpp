// A clique with one buffer on each side, as the peers have.

#include <complex>
#include <tailrace/reorg.hpp>

#include "reorg/turn.hpp"

namespace bench {
namespace {

using tailrace::Distribution;
using tailrace::Side;
using tailrace::Split;

template <class T>
class Clique {
 public:
  Clique(const Job& job, tailrace::Group& world, const Matrix& matrix)
      : world_(world),
        reorg_(world, "turn", Distribution({{matrix.rows, Split::block}, {matrix.columns}}),
               Distribution({{matrix.rows}, {matrix.columns, Split::block}}, {.order = {1, 0}}),
               {.sending = {1}, .receiving = {1}, .staging = job.number("staging")}) {
    reorg_.connect().value();
  }

  T* source() {
    buffer_ = {};
    buffer_ = reorg_.get(Side::sending).value();
    return buffer_.data();
  }
  const T* turn() {
    reorg_.put(std::move(buffer_)).value();
    buffer_ = reorg_.get(Side::receiving).value();
    return buffer_.data();
  }
  double longest(double seconds) {
    world_.all_reduce(seconds, seconds, tailrace::Op::max).value();
    return seconds;
  }
  void finish() { reorg_.disconnect().value(); }

 private:
  tailrace::Group& world_;
  tailrace::Reorg<T> reorg_;
  tailrace::ReorgBuffer<T> buffer_;
};

template <class T>
void run_turns(const Job& job, tailrace::Group& world) {
  const Matrix matrix(job, world.rank());
  Clique<T> clique(job, world, matrix);
  measure_turns<T>(job, matrix, clique);
  clique.finish();
}

void contend(const Job& job) {
  // Ranks that share no directory are on different hosts, as far as Tailrace can tell.
  const bool apart = job.is("link", "tcp");
  tailrace::Node node(
      {.spin = std::chrono::microseconds(job.number("spin")),
       .directory = job.text("directory") + "/host" + (apart ? job.text("role") : "")});
  auto world = tailrace::Group::world(node);
  require((world.host_of(1) != world.host_of(0)) == apart,
          "the ranks are not where they should be");
  job.is("element", "complex") ? run_turns<std::complex<float>>(job, world)
                               : run_turns<float>(job, world);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run(argc, argv, bench::contend); }
