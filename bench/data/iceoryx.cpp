// iceoryx 2.0: the untyped API, with subscribers that poll or sleep in a wait set. The driver runs
// the daemon, which connects each port as it is made.

#include <iceoryx_posh/popo/untyped_publisher.hpp>
#include <iceoryx_posh/popo/untyped_subscriber.hpp>
#include <iceoryx_posh/popo/wait_set.hpp>
#include <iceoryx_posh/runtime/posh_runtime.hpp>
#include <optional>
#include <string>

#include "data/fanout.hpp"

namespace bench {
namespace {

/// Joins the daemon under this name, and gives the one service.
iox::capro::ServiceDescription join(const std::string& name) {
  iox::runtime::PoshRuntime::initRuntime({iox::cxx::TruncateToCapacity, "tailrace-bench-" + name});
  return {"bench", "data", "fanout"};
}

class Publisher {
 public:
  explicit Publisher(const Job& job)
      : size_(static_cast<std::uint32_t>(job.number("size"))), out_(join("publisher")) {}

  void* acquire() {
    auto chunk = out_.loan(size_, small_size);
    require(!chunk.has_error(), "no chunk can be loaned; is the burst over 8?");
    return chunk.value();
  }
  static std::byte* bytes(void* chunk) { return static_cast<std::byte*>(chunk); }
  void publish(void* chunk) { out_.publish(chunk); }

 private:
  std::uint32_t size_;
  iox::popo::UntypedPublisher out_;
};

class Subscriber {
 public:
  Subscriber(const Job& job, std::size_t index)
      : size_(job.number("size")), in_(join(std::to_string(index)), options(job)) {
    if (!job.is("wait", "block")) return;
    require(!sleep_.emplace().attachState(in_, iox::popo::SubscriberState::HAS_DATA).has_error(),
            "cannot attach to a wait set");
  }

  std::uint64_t next() {
    for (;; sleep_ ? static_cast<void>(sleep_->wait()) : relax(true)) {
      auto chunk = in_.take();
      if (chunk.has_error()) continue;
      const std::uint64_t stamp = read_payload(static_cast<const std::byte*>(chunk.value()), size_);
      in_.release(chunk.value());
      return stamp;
    }
  }

 private:
  static iox::popo::SubscriberOptions options(const Job& job) {
    iox::popo::SubscriberOptions options;
    options.queueCapacity = job.number("depth");
    return options;
  }

  std::size_t size_;
  iox::popo::UntypedSubscriber in_;
  std::optional<iox::popo::WaitSet<>> sleep_;
};

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  return bench::run(argc, argv, bench::fan_out<bench::Publisher, bench::Subscriber>);
}
