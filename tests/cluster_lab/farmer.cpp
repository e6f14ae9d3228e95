// The devices of workers.py, and their workers. The first argument picks one. A scenario tells them
// what to do by making files, and they answer in files named after themselves.

#include <unistd.h>

#include <cstdio>
#include <filesystem>
#include <fstream>
#include <numeric>
#include <tailrace/device.hpp>
#include <tailrace/workers.hpp>

namespace {

using namespace std::chrono_literals;
using std::to_string;
using std::filesystem::exists;

constexpr tailrace::Remote<std::int64_t(std::span<const int>)> add_up("add up");
constexpr tailrace::Remote<std::vector<int>(std::vector<int>)> echo("echo");

void note(const std::string& file, const std::string& line) {
  std::ofstream(file, std::ios::app) << line + "\n";
}

/// While the file `hold` exists, it keeps each task that it has.
int work() {
  tailrace::Worker worker;
  worker.define(add_up, [&](std::span<const int> numbers) {
    note("busy", to_string(worker.number()));
    while (exists("hold")) ::usleep(2000);
    return std::accumulate(numbers.begin(), numbers.end(), std::int64_t{0});
  });
  worker.define(echo, [](std::vector<int> numbers) { return numbers; });
  worker.serve();
  std::printf("dismissed\n");
  return 0;
}

struct Master : tailrace::Device {
  Master() { no_output(); }

  bool produce() override {
    tailrace::Workers workers(node(), {.on_end = [](const tailrace::WorkerEnd& end) {
                                note("ends", to_string(end.number) + " " + end.how);
                              }});
    auto started = workers.spawn(wanted).get();
    if (!started) note("refused", started.reason());
    for (const tailrace::WorkerInfo& worker : *started) {
      note("workers", worker.host + " " + to_string(worker.process));
    }
    std::vector<std::vector<int>> inputs(12);
    for (int task = 0; task < 12; ++task) inputs[task].assign(100'000, task);
    if (echoes) {
      auto outputs = workers.map(echo, inputs).get().value();
      for (int task = 0; task < 12; ++task) {
        note("echoes", *outputs[task] == inputs[task] ? "same" : "different");
      }
    }
    for (auto& sum : workers.map(add_up, inputs).get().value()) {
      note("sums", sum ? to_string(*sum) : sum.reason());
    }
    return false;
  }

  const tailrace::SpawnOptions wanted{
      option("count", 1), option("program", std::vector<std::string>()),
      option("on", std::vector<std::uint32_t>()), option("spread", false)};
  const bool echoes = option("echoes", false);
};

/// Sums over the group as it connects, unless it is lazy.
struct Member : tailrace::Device {
  Member() { no_output(); }

  void on_connect() override {
    if (lazy) return;
    try {
      std::string hosts;
      for (int rank = 0; rank < group().size(); ++rank) hosts += to_string(group().host_of(rank));
      say("rank " + to_string(group().rank()) + " on hosts " + hosts);
      sum();
    } catch (const tailrace::Error& error) {
      say(error.what());
      outside = true;
    }
  }

  void sum() {
    const std::vector<int> mine(100'000, 1 << replica());
    std::vector<int> total(mine.size());
    group().all_reduce(mine, total, tailrace::Op::sum).value();
    say("sum " + to_string(total.back()));
  }
  void say(const std::string& line) const { note("fellow" + to_string(replica()), line); }

  const bool lazy = option("lazy", false);
  bool outside = false;
};

/// And again after each loss.
struct Fellow : Member {
  bool produce() override {
    if (std::filesystem::remove("finish" + to_string(replica()))) return false;
    if (std::filesystem::remove("throw" + to_string(replica()))) throw tailrace::Error("told to");
    if (outside || (lazy && !exists("open"))) return wait_until(2ms);
    if (const tailrace::Result<> met = group().barrier(); !met) {
      say(met.reason());
      group() = group().shrink().value();
      sum();
    }
    return wait_until(2ms);
  }
};

/// And again as it stops.
struct Sink : Member {
  void on_message(tailrace::Message /*message*/) override {}
  void on_stop() override {
    if (!outside) sum();
  }
};

}  // namespace

int main(int argc, char** argv) {
  if (tailrace::Worker::spawned()) return work();
  const std::string_view kind = argc > 1 ? argv[1] : "";
  if (kind == "master") return tailrace::run<Master>(argc, argv);
  return kind == "sink" ? tailrace::run<Sink>(argc, argv) : tailrace::run<Fellow>(argc, argv);
}
