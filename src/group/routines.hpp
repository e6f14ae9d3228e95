#pragma once

// What collectives do after their roll call, as coroutines. Each runs under the mesh's lock, on
// whichever thread drives the links. After a failure it is destroyed at its next co_await.

#include "group/collective.hpp"

namespace tailrace::detail {

class Routines {
 public:
  static Routine whole(Collective& collective);

 private:
  /// Each of these is to be awaited at once.
  struct Pause : std::suspend_always {
    Buffer* supplied;
    Buffer await_resume() const noexcept { return std::move(*supplied); }
  };

  explicit Routines(Collective& collective) noexcept
      : own_(collective),
        call_(collective.call_),
        rank_(collective.team_.rank),
        size_(collective.team_.size()),
        hosts_(collective.all_.hosts_) {}

  Pause pause(Collective::Need need, std::size_t wanted) const noexcept {
    own_.need_ = need;
    own_.wanted_ = wanted;
    return {{}, &own_.supplied_};
  }
  Pause take(int from) const noexcept { return pause(Collective::Need::frame, from); }
  Pause allocate(std::size_t size) const noexcept { return pause(Collective::Need::memory, size); }
  Pause roll_call() const noexcept {
    own_.step_ = own_.carried_size_ = 0;
    return pause(Collective::Need::roll_call, 0);
  }
  Pause run(Routine routine) const {
    own_.routines_.push_back(routine.handle);
    return pause(Collective::Need::nothing, 0);
  }
  void send(int to, Buffer buffer) const;
  /// Fails the collective unless the two are of one size, and returns whether they are.
  bool expect(int from, std::size_t size, std::size_t expected) const;
  void copy(std::span<std::byte> to, std::span<const std::byte> from) const;

  // On buffers, in routines.cpp.
  Routine choose() const;
  Routine broadcast(Buffer& buffer) const;
  Routine exchange() const;
  Routine spread(Buffer& mine, std::vector<Buffer>& all) const;
  Routine fold(const std::vector<int>& members, int place, int receiver, Buffer& buffer) const;
  Routine reduce(Buffer& buffer) const;

  // On the user's memory, a piece at a time, in routines_staged.cpp.
  Routine broadcast_in_pieces() const;
  Routine reduce_in_pieces() const;
  Routine share_in_pieces() const;
  Routine compare_counts() const;

  Collective& own_;
  CollectiveCall& call_;
  const int rank_;
  const int size_;
  const Sites& hosts_;
};

}  // namespace tailrace::detail
