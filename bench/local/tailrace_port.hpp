#pragma once

// Tailrace, as a user would write it: the public API, and one call for each message.

#include <optional>
#include <tailrace/node.hpp>

#include "local/workloads.hpp"

namespace bench {

class TailracePort {
 public:
  using Outgoing = tailrace::Result<tailrace::Buffer>;
  using Incoming = tailrace::Result<tailrace::Message>;

  TailracePort(tailrace::Node& node, const Job& job, const Shape& shape)
      : size_(shape.size), node_(node) {
    const auto address = [&](std::size_t role) { return address_of(job, role, "local://role"); };
    if (shape.receives()) in_ = node_.pull(address(shape.role));
    if (shape.sends()) {
      tailrace::SenderOptions options;
      if (job.has("depth")) options.window = job.number("depth") * size_;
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

  /// Faults in the memory that the next message will land in.
  void warm() { std::memset(node_.allocate(size_).value().bytes().data(), 1, size_); }
  /// What send() has accepted goes on by itself.
  static void flush() {}

  tailrace::Receiver& receiver() { return in_.value(); }

  void finish() {
    if (out_) out_->close(std::chrono::seconds(10)).value();
  }

 private:
  const tailrace::Part& part(Incoming& message) const {
    const tailrace::Part& first = message.value()[0];
    require(first.payload.size() == size_, "a payload has the wrong size");
    return first;
  }

  std::size_t size_;
  tailrace::Node& node_;
  std::optional<tailrace::Receiver> in_;
  std::optional<tailrace::Sender> out_;
};

}  // namespace bench
