#pragma once

// How NumPy sees a payload, so that no array outlives its memory or writes to what was sent.
//
// Every array rests on a *memory* object, which holds a handle to the payload. That settles the
// lifetime, and it is all that a read-only payload needs.
//
// A writable payload has a *root* between the two: a plain array, which users do not get. They get
// *tracked* arrays, of a subclass that hears of each of its views, enrols it and rests it on the
// root. NumPy rests a plain view of a tracked array on the root too, and a tracked array exports a
// buffer only through a plain view. So when the payload is to be sent, the tracked arrays can be
// made read-only, and any other reference to the root is a view that cannot.

#include <memory>
#include <span>
#include <tailrace/buffer.hpp>

#include "calls.hpp"

namespace tailrace::python {

struct MemoryObject;

/// An object with the buffer protocol, over bytes that `keeper` holds. It cannot be written.
py::object read_only_memory(std::span<const std::byte> bytes, const Buffer& keeper);

/// The arrays over one writable payload. Once this has gone they stay as they are.
class Views {
 public:
  Views() noexcept = default;
  /// Until the views are sealed, they keep `checkout` too.
  Views(std::span<std::byte> bytes, const Buffer& keeper, std::shared_ptr<void> checkout = {});
  Views(Views&& other) noexcept : memory_(std::exchange(other.memory_, nullptr)) {}
  Views& operator=(Views&& other) noexcept {
    std::swap(memory_, other.memory_);
    return *this;
  }
  ~Views();

  explicit operator bool() const noexcept { return memory_ != nullptr; }
  /// What to make arrays over.
  py::object root() const;
  bool is_over(const Buffer& payload) const noexcept;

  // Each of these does nothing if there is no payload.

  /// Raises InUseError if there is a view that freeze() would miss.
  void check_all_tracked() const;
  void freeze() noexcept;
  /// Undoes freeze().
  void thaw() noexcept;
  /// Freezes for good, and lets go.
  void seal() noexcept;

 private:
  MemoryObject* memory_ = nullptr;
};

/// The bytes that arrays are over just now, apart from those on the ordinary heap.
std::vector<std::span<const std::byte>> viewed_memory();

}  // namespace tailrace::python
