// Tailrace, as a user would write it: the public API, and one call for each message.

#include <optional>
#include <string>
#include <tailrace/node.hpp>

#include "local/workloads.hpp"

namespace bench {
namespace {

class TailracePort {
 public:
  using Outgoing = tailrace::Result<tailrace::Buffer>;
  using Incoming = tailrace::Result<tailrace::Message>;

  TailracePort(const Job& job, const Shape& shape) : size_(shape.size) {
    if (shape.receives()) in_ = node_.pull(address(shape.role));
    if (shape.sends()) {
      tailrace::SenderOptions options;
      if (job.is("work", "pipeline") || shape.labelled)
        options.window = job.number("depth") * size_;
      out_ = node_.push(address(shape.next()), options);
      out_->wait_for_receivers(1).value();
    }
  }

  Outgoing acquire() { return node_.allocate(size_); }
  static std::byte* bytes(Outgoing& buffer) { return buffer.value().bytes().data(); }
  void send(Outgoing& buffer, std::uint64_t label) {
    out_->send({{.frame = label}, std::move(buffer.value())}).value();
  }

  Incoming receive() { return in_->receive(); }
  const std::byte* view(Incoming& message) const { return part(message).payload.view().data(); }
  std::uint64_t label(Incoming& message) const { return part(message).header.frame; }
  /// The message's destructor, which follows at once, does it.
  static void release(Incoming& /*message*/) {}
  void forward(Incoming& message) { out_->send(std::move(message.value())).value(); }

  void finish() {
    if (out_) out_->close(std::chrono::seconds(10)).value();
    require(node_.stats().bytes_copied == 0, "a payload was copied");
  }

 private:
  static std::string address(std::size_t role) { return "local://role" + std::to_string(role); }

  const tailrace::Part& part(Incoming& message) const {
    const tailrace::Part& first = message.value()[0];
    require(first.payload.size() == size_, "a payload has the wrong size");
    return first;
  }

  std::size_t size_;
  tailrace::Node node_;
  std::optional<tailrace::Receiver> in_;
  std::optional<tailrace::Sender> out_;
};

void contend(const Job& job) {
  const Shape shape(job, job.number("role"));
  TailracePort port(job, shape);
  play(port, job, shape);
  port.finish();
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run(argc, argv, bench::contend); }
