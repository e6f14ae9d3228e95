// Tailrace, as a user would write it: the public API, with default options.

#include <tailrace/growing_buffer.hpp>
#include <tailrace/node.hpp>

#include "data/fanout.hpp"
#include "data/grow.hpp"

namespace bench {
namespace {

constexpr const char* address = "local://data";

void require_no_copy(const tailrace::Node& node) {
  require(node.stats().bytes_copied == 0, "a payload was copied");
}

class GrowingWriter {
 public:
  GrowingWriter() { out_.wait_for_receivers(1).value(); }

  void append(std::span<const std::byte> piece) { growing_.append(piece).value(); }
  void send() {
    out_.send({{}, growing_.finish()}).value();
    require_no_copy(node_);
  }

 private:
  tailrace::Node node_;
  tailrace::Sender out_ = node_.push(address);
  tailrace::GrowingBuffer growing_{node_};
};

class GrownReader {
 public:
  std::span<const std::byte> receive() {
    message_ = in_.receive().value();
    return message_[0].payload.view();
  }
  void release() { message_ = {}; }

 private:
  tailrace::Node node_;
  tailrace::Receiver in_ = node_.pull(address);
  tailrace::Message message_;
};

class Publisher {
 public:
  explicit Publisher(const Job& job) : size_(job.number("size")) {
    out_.wait_for_receivers(job.number("subscribers")).value();
  }

  tailrace::Buffer acquire() { return node_.allocate(size_).value(); }
  static std::byte* bytes(tailrace::Buffer& buffer) { return buffer.bytes().data(); }
  void publish(tailrace::Buffer& buffer) { out_.send({{}, std::move(buffer)}).value(); }

 private:
  std::size_t size_;
  tailrace::Node node_;
  tailrace::Sender out_ = node_.publish(address);
};

class Subscriber {
 public:
  Subscriber(const Job& job, std::size_t /*index*/)
      : size_(job.number("size")),
        deadline_(job.is("wait", "block") ? tailrace::Deadline::never()
                                          : tailrace::Deadline::immediate()) {}

  std::uint64_t next() {
    for (;; relax(true)) {
      auto message = in_.receive(deadline_);
      if (message.status() == tailrace::Status::would_block) continue;
      const auto bytes = message.value()[0].payload.view();
      require(bytes.size() == size_, "a payload has the wrong size");
      return read_payload(bytes.data(), size_);
    }
  }

 private:
  std::size_t size_;
  tailrace::Deadline deadline_;
  tailrace::Node node_;
  tailrace::Receiver in_ = node_.subscribe(address);
};

void contend(const Job& job) {
  if (job.is("work", "fanout")) return fan_out<Publisher, Subscriber>(job);
  const Crew crew(1);
  if (crew.receiver()) {
    GrownReader reader;
    read_grown(reader, job, crew);
  } else {
    GrowingWriter writer;
    write_growing(writer, job, crew);
  }
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run(argc, argv, bench::contend); }
