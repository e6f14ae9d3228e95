#pragma once

// What ZeroMQ's programs in all suites share.

#include <zmq.h>

#include <atomic>
#include <deque>

#include "common/payload.hpp"

namespace bench {

inline void check(int result) {
  if (result < 0) fail(zmq_strerror(zmq_errno()));
}

inline void set_option(void* socket, int option, int value) {
  check(zmq_setsockopt(socket, option, &value, sizeof value));
}

/// With the job's `depth` for its high-water marks, and `buffer` for the kernel's.
inline void* open_socket(void* context, int type, const Job& job) {
  void* socket = zmq_socket(context, type);
  const auto set_both = [&](const char* key, int outwards, int inwards) {
    if (!job.has(key) || job.is(key, "default")) return;
    for (const int option : {outwards, inwards})
      set_option(socket, option, static_cast<int>(job.number(key)));
  };
  set_both("depth", ZMQ_SNDHWM, ZMQ_RCVHWM);
  set_both("buffer", ZMQ_SNDBUF, ZMQ_RCVBUF);
  return socket;
}

/// Buffers that are sent with no copy in user space. It must outlive the context.
class RecycledBuffers {
 public:
  struct Slot {
    explicit Slot(std::size_t size) : storage(make_storage(size)) {}

    Storage storage;
    std::atomic<bool> busy = true;  // The I/O thread clears it.
  };

  explicit RecycledBuffers(std::size_t size) : size_(size) {}

  /// The first that is free, as the likeliest to be in cache. The high-water mark bounds them.
  Slot& take() {
    for (Slot& slot : slots_) {
      if (slot.busy) continue;
      slot.busy = true;
      return slot;
    }
    return slots_.emplace_back(size_);
  }

  /// Initialises the message over the slot, which is free again when ZeroMQ has done with it.
  void lend(Slot& slot, zmq_msg_t& message) const {
    const auto done = [](void* /*data*/, void* hint) { static_cast<Slot*>(hint)->busy = false; };
    check(zmq_msg_init_data(&message, slot.storage.get(), size_, done, &slot));
  }
  void lend(zmq_msg_t& message) { lend(take(), message); }

 private:
  std::size_t size_;
  std::deque<Slot> slots_;
};

}  // namespace bench
