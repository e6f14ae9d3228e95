#pragma once

// One operation of a group. A blocking call keeps it on its stack, and a future on the heap. All
// of it is guarded by the mesh's lock, and it finishes once.

#include <tailrace/future.hpp>

#include "channel/end.hpp"
#include "group/team.hpp"

namespace tailrace::detail {

class GroupRequest {
 public:
  explicit GroupRequest(Mesh& mesh) noexcept : mesh_(mesh) {}
  GroupRequest(const GroupRequest&) = delete;
  GroupRequest& operator=(const GroupRequest&) = delete;

  /// It must be in no list by now. It lives until the lock is next let go.
  void finish(Result<> result = {}) {
    outcome = std::move(result);
    done = true;
    mesh_.stir();
    if (in_background_) finished();
  }
  /// Ends it with `why`, unless it is too late for it to have no effect. If `forced` it ends
  /// anyway.
  virtual void give_up(MeshLock& lock, Status why, bool forced) = 0;

  /// Drives the links until it is done. Returns false if the deadline comes first.
  bool await(MeshLock& lock, Deadline deadline) {
    while (!done && mesh_.advance(lock, deadline, done)) {
    }
    return done;
  }

  bool done = false;
  Result<> outcome;

 protected:
  ~GroupRequest() = default;
  virtual void finished() {}

  Mesh& mesh_;
  bool in_background_ = false;
};

/// A request that is its own promise. `Request::result<T>()` gives its value.
template <class Request, class T>
class InBackground final : public Request, public PromiseOf<T> {
 public:
  template <class... Arguments>
  explicit InBackground(const Team& team, Arguments&&... arguments)
      : Request(std::forward<Arguments>(arguments)...),
        PromiseOf<T>(team.mesh.node()->host().engine),
        kept_mesh_(team.tenure->mesh) {}

  /// `pending` is how many of its kind there are already.
  static Future<T> launch(const std::shared_ptr<InBackground>& request, std::size_t pending,
                          std::size_t limit) {
    request->self_ = request;
    request->in_background_ = true;
    request->mesh_.begin_errand();
    if (pending >= limit) {
      request->finish({Status::would_block, "too many operations are pending on this group"});
    } else if (Promise::caller_is_cancelled()) {
      request->finish(Status::cancelled);
    } else {
      request->begin();
    }
    return FutureAccess::wrap<T>(request);
  }

  /// Dropping its future then changes nothing.
  void keep_going() noexcept { keeps_going_ = true; }

 private:
  void finished() override {
    if (!Request::outcome) {
      PromiseOf<T>::outcome() = std::move(Request::outcome);
    } else if constexpr (!std::is_void_v<T>) {
      this->set(Request::template result<T>());
    }
    this->mesh_.end_errand(hurried_);
    this->mesh_.dispose(std::move(self_));
    this->complete();
  }

  void end(Status why, bool forced) noexcept {
    if (this->ready()) return;
    MeshLock lock(this->mesh_);
    if (!this->done) this->give_up(lock, why, forced);
  }
  std::shared_ptr<Cancellable> withdraw(Status why) noexcept override {
    end(why, false);
    return nullptr;
  }
  void abandon() noexcept override {
    if (!keeps_going_) end(Status::cancelled, true);
  }
  bool block_until(Deadline deadline) noexcept override {
    MeshLock lock(this->mesh_);
    return this->await(lock, deadline);
  }
  void hurry() noexcept override {
    const MeshLock lock(this->mesh_);
    if (!this->done && !std::exchange(hurried_, true)) this->mesh_.hurry(true);
  }

  const std::shared_ptr<Mesh> kept_mesh_;
  std::shared_ptr<const void> self_;
  bool hurried_ = false;
  bool keeps_going_ = false;
};

}  // namespace tailrace::detail
