// iceoryx 2.0: the untyped API, a polling subscriber, and queues that block so that nothing is
// dropped. A label is a user header. The driver runs the daemon.

#include <cstring>
#include <iceoryx_posh/popo/untyped_publisher.hpp>
#include <iceoryx_posh/popo/untyped_subscriber.hpp>
#include <iceoryx_posh/runtime/posh_runtime.hpp>
#include <optional>
#include <string>
#include <thread>

#include "local/workloads.hpp"

namespace bench {
namespace {

class IceoryxPort {
 public:
  using Outgoing = void*;
  using Incoming = const void*;

  IceoryxPort(const Job& job, const Shape& shape)
      : size_(static_cast<std::uint32_t>(shape.size)),
        label_size_(shape.labelled ? sizeof(std::uint64_t) : 0),
        yield_(job.is("wait", "yield")) {
    if (shape.receives()) {
      iox::popo::SubscriberOptions options;
      options.queueCapacity = job.number("depth");
      options.queueFullPolicy = iox::popo::QueueFullPolicy::BLOCK_PRODUCER;
      in_.emplace(service(shape.role), options);
    }
    if (shape.sends()) {
      iox::popo::PublisherOptions options;
      options.subscriberTooSlowPolicy = iox::popo::ConsumerTooSlowPolicy::WAIT_FOR_CONSUMER;
      out_.emplace(service(shape.next()), options);
      while (!out_->hasSubscribers()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    }
  }

  Outgoing acquire() {
    auto chunk = out_->loan(size_, small_size, label_size_, alignof(std::uint64_t));
    require(!chunk.has_error(), "the daemon's pool has no chunk left");
    return chunk.value();
  }
  static std::byte* bytes(Outgoing chunk) { return static_cast<std::byte*>(chunk); }
  void send(Outgoing chunk, std::uint64_t label) {
    if (label_size_ != 0) {
      std::memcpy(ChunkHeader::fromUserPayload(chunk)->userHeader(), &label, sizeof label);
    }
    out_->publish(chunk);
  }

  Incoming receive() {
    for (;; relax(yield_)) {
      auto chunk = in_->take();
      if (!chunk.has_error()) return chunk.value();
      require(chunk.get_error() == iox::popo::ChunkReceiveResult::NO_CHUNK_AVAILABLE,
              "too many chunks are held");
    }
  }
  static const std::byte* view(Incoming chunk) { return static_cast<const std::byte*>(chunk); }
  static std::uint64_t label(Incoming chunk) {
    return load_word(view(ChunkHeader::fromUserPayload(chunk)->userHeader()), 0);
  }
  void release(Incoming chunk) { in_->release(chunk); }

  /// A publisher can publish only a chunk that it has loaned itself, so a relay has to copy.
  void forward(Incoming chunk) {
    Outgoing copy = acquire();
    std::memcpy(copy, chunk, size_);
    release(chunk);
    send(copy, 0);
  }

 private:
  using ChunkHeader = iox::mepoo::ChunkHeader;

  static iox::capro::ServiceDescription service(std::size_t role) {
    return {"bench", "role", {iox::cxx::TruncateToCapacity, std::to_string(role)}};
  }

  std::uint32_t size_;
  std::uint32_t label_size_;
  bool yield_;
  std::optional<iox::popo::UntypedSubscriber> in_;
  std::optional<iox::popo::UntypedPublisher> out_;
};

void contend(const Job& job) {
  const Shape shape(job, job.number("role"));
  iox::runtime::PoshRuntime::initRuntime(
      {iox::cxx::TruncateToCapacity, "tailrace-bench-" + job.text("role")});
  IceoryxPort port(job, shape);
  play(port, job, shape);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run(argc, argv, bench::contend); }
