// ZeroMQ: PUSH and PULL on ipc://. A builder has a socket for each source and reads them in step,
// which needs no table of open frames and no headers. It sends a frame on as one multipart message,
// with no copy in user space. An empty message ends a stream.

#include "common/zeromq.hpp"

#include <array>
#include <exception>
#include <string>

#include "frames/work.hpp"

namespace bench {
namespace {

class Sockets {
 public:
  explicit Sockets(const Job& job) : job_(job) {}
  Sockets(const Sockets&) = delete;
  Sockets& operator=(const Sockets&) = delete;
  /// Waits for the sink, since a receiver at its high-water mark may lose the last messages of a
  /// sender that closes.
  ~Sockets() {
    while (!done_.raised() && std::uncaught_exceptions() == 0) usleep(1000);
    for (void* socket : sockets_) zmq_close(socket);
    zmq_ctx_term(context_);
  }

  void* pull(const std::string& name) {
    void* socket = sockets_.emplace_back(open_socket(context_, ZMQ_PULL, job_));
    check(zmq_bind(socket, address(name).c_str()));
    return socket;
  }

  void* push(const std::string& name) {
    void* socket = sockets_.emplace_back(open_socket(context_, ZMQ_PUSH, job_));
    set_option(socket, ZMQ_RECONNECT_IVL, 1);
    check(zmq_connect(socket, address(name).c_str()));
    return socket;
  }

 private:
  std::string address(const std::string& name) const {
    return "ipc://" + job_.text("directory") + "/" + name;
  }

  const Job& job_;
  Flag done_{job_, "done"};
  void* context_ = zmq_ctx_new();
  std::vector<void*> sockets_;
};

std::string link_name(std::size_t source, std::size_t builder) {
  return std::to_string(source) + "-" + std::to_string(builder);
}

void produce(const Job& job, std::uint32_t source) {
  const std::size_t size = job.number("size");
  const bool recycles = job.is("buffers", "recycled");
  RecycledBuffers buffers(size);
  const Flag stop(job, "stop");
  Sockets sockets(job);
  std::array<void*, builder_count> builders{};
  for (std::size_t builder = 0; builder < builder_count; ++builder) {
    builders[builder] = sockets.push(link_name(source, builder));
  }
  std::uint64_t frame = 0;
  for (zmq_msg_t fragment; !stop.raised(); ++frame) {
    recycles ? buffers.lend(fragment) : check(zmq_msg_init_size(&fragment, size));
    write_payload(static_cast<std::byte*>(zmq_msg_data(&fragment)), size, stamp_of(frame, source));
    check(zmq_msg_send(&fragment, builders[frame % builder_count], 0));
  }
  for (std::size_t ends = 0; ends < builder_count; ++ends) {
    check(zmq_send(builders[frame++ % builder_count], "", 0, 0));
  }
}

void build(const Job& job, std::size_t builder) {
  Sockets sockets(job);
  void* const sink = sockets.push("sink");
  std::array<void*, source_count> sources{};  // Null once it has ended.
  std::array<zmq_msg_t, source_count> parts{};
  for (std::size_t source = 0; source < source_count; ++source) {
    sources[source] = sockets.pull(link_name(source, builder));
    zmq_msg_init(&parts[source]);
  }
  for (std::size_t ended = 0; ended < source_count;) {
    for (std::size_t source = 0; source < source_count; ++source) {
      if (sources[source] == nullptr) continue;
      check(zmq_msg_recv(&parts[source], sources[source], 0));
      if (zmq_msg_size(&parts[source]) != 0) continue;
      sources[source] = nullptr;
      ++ended;
    }
    for (std::size_t source = 0; source < source_count && ended == 0; ++source) {
      check(zmq_msg_send(&parts[source], sink, source + 1 < source_count ? ZMQ_SNDMORE : 0));
    }
  }
  check(zmq_send(sink, "", 0, 0));
}

void consume(const Job& job) {
  Tally tally(job);
  Sockets sockets(job);
  void* const builders = sockets.pull("sink");
  zmq_msg_t part;
  zmq_msg_init(&part);
  for (std::size_t ended = 0; ended < builder_count;) {
    check(zmq_msg_recv(&part, builders, 0));
    if (const std::size_t size = zmq_msg_size(&part); size != 0) {
      tally.read(static_cast<const std::byte*>(zmq_msg_data(&part)), size);
    } else {
      ++ended;
    }
  }
  Flag(job, "done").raise();
  tally.finish();
}

void play(const Job& job) {
  const auto role = static_cast<std::uint32_t>(job.number("role"));
  job.pin(role);  // The I/O thread is yet to start, so it is pinned too.
  if (role < source_count) return produce(job, role);
  role < source_count + builder_count ? build(job, role - source_count) : consume(job);
}

}  // namespace
}  // namespace bench

int main(int argc, char** argv) { return bench::run(argc, argv, bench::play); }
