#pragma once

// Open MPI and MPICH. Buffers are allocated once and used again, and a label is a tag. MPI's
// default handler ends the job on any error, so no result is checked.

#include <mpi.h>

#include <climits>
#include <utility>
#include <vector>

#include "local/workloads.hpp"

namespace bench {

/// What the two ports share.
class MpiPort {
 public:
  using Outgoing = std::byte*;
  struct Incoming {
    std::byte* data = nullptr;
    int tag = 0;
  };

  explicit MpiPort(const Shape& shape)
      : count_(static_cast<int>(shape.size)),
        next_(static_cast<int>(shape.next())),
        previous_(static_cast<int>(shape.previous())) {
    if (shape.size <= INT_MAX) return;
    // A count is an int.
    constexpr int mebibyte = 1 << 20;
    require(shape.size % mebibyte == 0, "a message this large must be whole mebibytes");
    count_ = static_cast<int>(shape.size / mebibyte);
    MPI_Type_contiguous(mebibyte, MPI_BYTE, &type_);
    MPI_Type_commit(&type_);
  }

  static std::byte* bytes(Outgoing data) { return data; }
  static const std::byte* view(const Incoming& packet) { return packet.data; }
  static std::uint64_t label(const Incoming& packet) { return packet.tag; }
  /// The buffers are faulted in already.
  static void warm() {}

 protected:
  int count_;
  MPI_Datatype type_ = MPI_BYTE;
  int next_;
  int previous_;
};

/// MPI_Send and MPI_Recv, with one buffer each way.
class BlockingPort : public MpiPort {
 public:
  BlockingPort(const Job& /*job*/, const Shape& shape)
      : MpiPort(shape),
        labelled_(shape.labelled),
        out_(make_storage(shape.size)),
        in_(make_storage(shape.size)) {}

  Outgoing acquire() { return out_.get(); }
  void send(Outgoing data, std::uint64_t label) {
    MPI_Send(data, count_, type_, next_, labelled_ ? static_cast<int>(label) : 0, MPI_COMM_WORLD);
  }
  Incoming receive() {
    MPI_Status status{};
    MPI_Recv(in_.get(), count_, type_, previous_, labelled_ ? MPI_ANY_TAG : 0, MPI_COMM_WORLD,
             labelled_ ? &status : MPI_STATUS_IGNORE);
    return {in_.get(), status.MPI_TAG};
  }
  static void release(Incoming& /*packet*/) {}
  void forward(Incoming& packet) { send(packet.data, 0); }
  static void flush() {}
  static void finish() {}

 private:
  bool labelled_;
  Storage out_;
  Storage in_;
};

/// For streams: up to `depth` of MPI_Isend under way, and as many of MPI_Irecv posted ahead.
class WindowPort : public MpiPort {
 public:
  WindowPort(const Job& job, const Shape& shape)
      : MpiPort(shape),
        yield_(job.is("wait", "yield")),
        whole_(job.is("complete", "window") || job.is("complete", "acknowledged")),
        acknowledged_(job.is("complete", "acknowledged")),
        out_(shape.sends() ? job.number("depth") : 0, shape.size),
        in_(shape.receives() ? job.number("depth") : 0, shape.size) {
    for (std::size_t slot = 0; slot < in_.buffers.size(); ++slot) post(slot);
  }

  Outgoing acquire() {
    complete(out_);
    if (acknowledged_ && out_.slot == 0 && std::exchange(started_, true)) await_acknowledgement();
    return out_.buffers[out_.slot].get();
  }
  void send(Outgoing data, std::uint64_t /*label*/) {
    MPI_Isend(data, count_, type_, next_, 0, MPI_COMM_WORLD, &out_.requests[out_.slot]);
    out_.advance();
  }
  Incoming receive() {
    complete(in_);
    return {in_.buffers[in_.slot].get()};
  }
  void release(Incoming& /*packet*/) {
    post(in_.slot);
    in_.advance();
    if (acknowledged_ && in_.slot == 0) {
      MPI_Send(nullptr, 0, MPI_BYTE, previous_, 1, MPI_COMM_WORLD);
    }
  }
  /// Sends from the buffer that it received into, which trades places with a free one.
  void forward(Incoming& packet) {
    complete(out_);
    std::swap(in_.buffers[in_.slot], out_.buffers[out_.slot]);
    send(packet.data, 0);
    release(packet);
  }

  void flush() {
    for (MPI_Request& request : out_.requests) wait(request);
  }

  void finish() {
    flush();
    if (started_) await_acknowledgement();
    for (MPI_Request& request : in_.requests) {
      MPI_Cancel(&request);
      wait(request);
    }
  }

 private:
  struct Window {
    Window(std::size_t depth, std::size_t size) : requests(depth, MPI_REQUEST_NULL) {
      while (buffers.size() < depth) buffers.push_back(make_storage(size));
    }
    void advance() {
      if (++slot == buffers.size()) slot = 0;
    }

    std::vector<Storage> buffers;
    std::vector<MPI_Request> requests;
    std::size_t slot = 0;
  };

  void post(std::size_t slot) {
    MPI_Irecv(in_.buffers[slot].get(), count_, type_, previous_, 0, MPI_COMM_WORLD,
              &in_.requests[slot]);
  }

  void wait(MPI_Request& request) const {
    if (!yield_) {
      MPI_Wait(&request, MPI_STATUS_IGNORE);
      return;
    }
    // MPICH has no setting that makes it yield when idle.
    for (int done = 0; MPI_Test(&request, &done, MPI_STATUS_IGNORE), done == 0;) relax(true);
  }

  void complete(Window& window) const {
    if (!whole_) {
      wait(window.requests[window.slot]);
    } else if (window.slot == 0) {
      MPI_Waitall(static_cast<int>(window.requests.size()), window.requests.data(),
                  MPI_STATUSES_IGNORE);
    }
  }

  /// Keeps eager sends from outrunning the posted receives and being queued as unexpected.
  void await_acknowledgement() const {
    MPI_Recv(nullptr, 0, MPI_BYTE, next_, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
  }

  bool yield_;
  bool whole_;  // Whether requests are completed a window at a time.
  bool acknowledged_;
  bool started_ = false;
  Window out_;
  Window in_;
};

}  // namespace bench
