#pragma once

// ZeroMQ: PUSH and PULL, or a PAIR for both ways. Large messages are sent from recycled buffers
// with no copy in user space, and a label is a leading frame. The port never pins the I/O thread.

#include <cerrno>
#include <string>

#include "common/zeromq.hpp"
#include "local/workloads.hpp"

namespace bench {

class ZeromqPort {
 public:
  // A zmq_msg_t may not be copied, so the port keeps the one under way in each direction.
  using Outgoing = zmq_msg_t*;
  using Incoming = zmq_msg_t*;

  ZeromqPort(const Job& job, const Shape& shape)
      : size_(shape.size),
        labelled_(shape.labelled),
        receive_flags_(job.is("wait", "block") ? 0 : ZMQ_DONTWAIT),
        yield_(job.is("wait", "yield")) {
    const bool pair = job.is("socket", "pair");
    const auto address = [&](std::size_t role) {
      return address_of(job, role, "ipc://" + job.text("directory") + "/role");
    };
    if (pair ? shape.role == 1 : shape.receives()) {
      in_ = open_socket(context_, pair ? ZMQ_PAIR : ZMQ_PULL, job);
      check(zmq_bind(in_, address(shape.role).c_str()));
    }
    if (pair ? shape.role == 0 : shape.sends()) {
      out_ = open_socket(context_, pair ? ZMQ_PAIR : ZMQ_PUSH, job);
      set_option(out_, ZMQ_RECONNECT_IVL, 1);
      // Otherwise the warm-up could be spent filling a queue that nobody reads yet.
      set_option(out_, ZMQ_IMMEDIATE, 1);
      check(zmq_connect(out_, address(shape.next()).c_str()));
    }
    if (pair) in_ = out_ = shape.role == 0 ? out_ : in_;
    zmq_msg_init(&incoming_);
  }

  ZeromqPort(const ZeromqPort&) = delete;
  ZeromqPort& operator=(const ZeromqPort&) = delete;

  /// Waits until all that was sent has left.
  ~ZeromqPort() {
    zmq_msg_close(&incoming_);
    if (in_ != nullptr) zmq_close(in_);
    if (out_ != nullptr && out_ != in_) zmq_close(out_);
    zmq_ctx_term(context_);
  }

  Outgoing acquire() {
    if (size_ == small_size) {
      check(zmq_msg_init_size(&outgoing_, size_));
    } else {
      buffers_.lend(outgoing_);
    }
    return &outgoing_;
  }
  static std::byte* bytes(Outgoing message) {
    return static_cast<std::byte*>(zmq_msg_data(message));
  }
  void send(Outgoing message, std::uint64_t label) {
    if (labelled_) check(zmq_send(out_, &label, sizeof label, ZMQ_SNDMORE));
    check(zmq_msg_send(message, out_, 0));
  }

  Incoming receive() {
    if (labelled_) {
      receive_frame(sizeof label_);
      label_ = load_word(view(&incoming_), 0);
    }
    receive_frame(size_);
    return &incoming_;
  }
  static const std::byte* view(Incoming message) { return bytes(message); }
  std::uint64_t label(Incoming /*message*/) const { return label_; }
  static void release(Incoming message) {
    zmq_msg_close(message);
    zmq_msg_init(message);
  }
  void forward(Incoming message) { send(message, 0); }

  /// Faults in the memory that the next message will land in, if malloc keeps what is freed.
  void warm() {
    check(zmq_msg_init_size(&outgoing_, size_));
    std::memset(bytes(&outgoing_), 1, size_);
    zmq_msg_close(&outgoing_);
  }
  /// The I/O thread needs no help.
  static void flush() {}

 private:
  void receive_frame(std::size_t size) {
    while (zmq_msg_recv(&incoming_, in_, receive_flags_) < 0) {
      if (zmq_errno() != EAGAIN) check(-1);
      relax(yield_);
    }
    require(zmq_msg_size(&incoming_) == size, "a frame has the wrong size");
  }

  std::size_t size_;
  bool labelled_;
  int receive_flags_;
  bool yield_;
  RecycledBuffers buffers_{size_};
  void* context_ = zmq_ctx_new();
  void* in_ = nullptr;
  void* out_ = nullptr;
  zmq_msg_t outgoing_{};
  zmq_msg_t incoming_{};
  std::uint64_t label_ = 0;
};

}  // namespace bench
