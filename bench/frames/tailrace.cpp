// Tailrace: a source and a sink as a user would write them, for a topology with stock builders.

#include <tailrace/device.hpp>

#include "frames/work.hpp"

namespace bench {
namespace {

const Job* given = nullptr;  // A device's constructor takes no arguments.

struct Source : tailrace::Device {
  void on_connect() override { announce({source = replica()}); }

  bool produce() override {
    tailrace::Buffer payload = allocate(size);
    write_payload(payload.bytes().data(), size, stamp_of(frame, source));
    send({{.source = source, .frame = frame++}, std::move(payload)});
    return !stop.raised();
  }

  const std::size_t size = given->number("size");
  Flag stop{*given, "stop"};
  std::uint32_t source = 0;
  std::uint64_t frame = 0;
};

struct Sink : tailrace::Device {
  Sink() { no_output(); }

  void on_message(tailrace::Message frame) override {
    if (!frame.missing_sources().empty()) return tally.pass_over_incomplete();
    for (const tailrace::Part& part : frame) {
      tally.read(part.payload.view().data(), part.payload.size());
    }
  }
  void on_stop() override { tally.finish(); }

  Tally tally{*given};
};

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  const bench::Job job(argc, argv);
  bench::given = &job;
  return job.is("role", "source") ? tailrace::run<bench::Source>(1, argv)
                                  : tailrace::run<bench::Sink>(1, argv);
}
