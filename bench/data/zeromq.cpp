// ZeroMQ: XPUB and SUB over ipc://, sent from recycled buffers with no copy in user space. The I/O
// thread is never pinned.

#include "common/zeromq.hpp"

#include <string>

#include "data/fanout.hpp"

namespace bench {
namespace {

class Socket {
 public:
  explicit Socket(int type) : socket_(zmq_socket(context_, type)) {}
  Socket(const Socket&) = delete;
  Socket& operator=(const Socket&) = delete;
  ~Socket() {
    zmq_close(socket_);
    zmq_ctx_term(context_);
  }

  void* get() const { return socket_; }
  void set(int option, int value) const { set_option(socket_, option, value); }
  static std::string address(const Job& job) { return "ipc://" + job.text("directory") + "/data"; }

 private:
  void* context_ = zmq_ctx_new();
  void* socket_;
};

class Publisher {
 public:
  using Slot = RecycledBuffers::Slot;

  explicit Publisher(const Job& job) : buffers_(job.number("size")) {
    out_.set(ZMQ_XPUB_VERBOSE, 1);
    out_.set(ZMQ_LINGER, 0);
    check(zmq_bind(out_.get(), Socket::address(job).c_str()));
    for (std::size_t left = job.number("subscribers"); left > 0; --left) {
      char subscription = 0;
      check(zmq_recv(out_.get(), &subscription, 1, 0));
    }
  }

  Slot* acquire() { return &buffers_.take(); }
  static std::byte* bytes(Slot* slot) { return slot->storage.get(); }
  void publish(Slot* slot) {
    zmq_msg_t message;
    buffers_.lend(*slot, message);
    check(zmq_msg_send(&message, out_.get(), 0));
  }

 private:
  RecycledBuffers buffers_;
  Socket out_{ZMQ_XPUB};
};

class Subscriber {
 public:
  Subscriber(const Job& job, std::size_t /*index*/) : size_(job.number("size")) {
    in_.set(ZMQ_RECONNECT_IVL, 1);
    check(zmq_setsockopt(in_.get(), ZMQ_SUBSCRIBE, "", 0));
    check(zmq_connect(in_.get(), Socket::address(job).c_str()));
  }

  std::uint64_t next() {
    zmq_msg_t message;
    zmq_msg_init(&message);
    check(zmq_msg_recv(&message, in_.get(), 0));
    require(zmq_msg_size(&message) == size_, "a frame has the wrong size");
    const auto stamp = read_payload(static_cast<const std::byte*>(zmq_msg_data(&message)), size_);
    zmq_msg_close(&message);
    return stamp;
  }

 private:
  std::size_t size_;
  Socket in_{ZMQ_SUB};
};

}  // namespace
}  // namespace bench

int main(int argc, char** argv) {
  return bench::run(argc, argv, bench::fan_out<bench::Publisher, bench::Subscriber>);
}
