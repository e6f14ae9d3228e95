// Tailrace, under `tailrace launch`.

#include <tailrace/group.hpp>

#include "group/workloads.hpp"

namespace bench {
namespace {

class TailraceRanks {
 public:
  explicit TailraceRanks(tailrace::Node& node)
      : world_(tailrace::Group::world(node)), other_(1 - world_.rank()) {}

  int rank() const { return 1 - other_; }
  void send(std::uint64_t word) { world_.send(other_, 0, word).value(); }
  std::uint64_t receive() {
    std::uint64_t word = 0;
    world_.receive(other_, 0, word).value();
    return word;
  }
  void barrier() { world_.barrier().value(); }
  double sum(double value) {
    world_.all_reduce(value, value, tailrace::Op::sum).value();
    return value;
  }

  void write(std::size_t share, std::size_t size, std::uint64_t stamp) {
    if (share == 0) buffers_.clear();
    buffers_.push_back(world_.allocate(size).value());
    write_large(buffers_.back().bytes().data(), size, stamp);
  }
  const std::byte* broadcast() {
    buffers_.resize(1);
    if (rank() != 0) buffers_[0] = {};
    buffers_[0] = world_.broadcast(0, std::move(buffers_[0])).value();
    return buffers_[0].view().data();
  }
  const std::byte* all_reduce() {
    buffers_[0] =
        world_.all_reduce<std::uint64_t>(std::move(buffers_[0]), tailrace::Op::sum).value();
    return buffers_[0].view().data();
  }
  std::array<const std::byte*, 2> all_to_all() {
    buffers_ = world_.all_to_all(std::move(buffers_)).value();
    return {buffers_[0].view().data(), buffers_[1].view().data()};
  }

 private:
  tailrace::Group world_;
  int other_;
  std::vector<tailrace::Buffer> buffers_;
};

void contend(const Job& job) {
  tailrace::Node node;
  TailraceRanks ranks(node);
  play(ranks, job);
  require(node.stats().bytes_copied == 0, "a payload was copied");
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run(argc, argv, bench::contend); }
