#pragma once

// What a Mesh asks of those who use it. Include mesh.hpp, which has the contract.

#include <tailrace/error.hpp>
#include <tailrace/message.hpp>

namespace tailrace::detail {

class Mesh;

/// Holds a mesh's lock. Letting go of it wakes whoever should know of what was done.
class MeshLock {
 public:
  explicit MeshLock(Mesh& mesh) noexcept : mesh_(mesh) { lock(); }
  MeshLock(const MeshLock&) = delete;
  MeshLock& operator=(const MeshLock&) = delete;
  /// Leaves whatever is unfinished to the engine.
  inline ~MeshLock();

  /// For a thread that will take it again.
  inline void unlock() noexcept;
  inline void lock() noexcept;

 private:
  Mesh& mesh_;
};

/// While one lives, other threads may drive the links.
class MeshUnlock {
 public:
  explicit MeshUnlock(MeshLock& lock) noexcept : lock_(lock) { lock_.unlock(); }
  MeshUnlock(const MeshUnlock&) = delete;
  MeshUnlock& operator=(const MeshUnlock&) = delete;
  ~MeshUnlock() { lock_.lock(); }

 private:
  MeshLock& lock_;
};

/// A group or a port.
class MeshContext {
 public:
  virtual void arrive(int from, Message& message) = 0;
  /// It comes again if the rank turns out to have died.
  virtual void rank_ended(int rank) = 0;
  /// The mesh has closed.
  virtual void shut() = 0;

 protected:
  ~MeshContext() = default;
};

/// Work for whoever drives the links.
class Chore {
 public:
  /// May let go of the lock meanwhile.
  virtual void run(MeshLock& lock) = 0;

 protected:
  ~Chore() = default;

 private:
  friend class Mesh;
  bool queued_ = false;
};

/// Is told what became of a message that had to be queued. After a failure the message is intact.
class Consignor {
 public:
  virtual void gone(int to, Message& message, Result<> outcome) = 0;

 protected:
  ~Consignor() = default;
};

}  // namespace tailrace::detail
