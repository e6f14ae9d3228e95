#pragma once

// How a remote call's arguments and result become a message, and back. Not for users.
//
// Plain values lie side by side in the first part, each at its own alignment. Anything else has a
// part of its own.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <span>
#include <string>
#include <string_view>
#include <tailrace/serialiser.hpp>
#include <vector>

#pragma GCC visibility push(default)
namespace tailrace::detail {

constexpr std::size_t aligned_up(std::size_t offset, std::size_t alignment) noexcept {
  return (offset + alignment - 1) & ~(alignment - 1);
}

class Packer {
 public:
  /// It waits for memory, except on an engine's thread. After a failure its calls do nothing.
  Packer(NodeCore& node, std::size_t plain_size);

  template <class T>
  void add_plain(const T& value) noexcept {
    used_ = aligned_up(used_, alignof(T));
    if (plain_ != nullptr) std::memcpy(plain_ + used_, std::addressof(value), sizeof value);
    used_ += sizeof value;
  }
  void add_copy(std::span<const std::byte> bytes);
  void add(Buffer&& payload);
  /// Empty after a failure.
  Buffer allocate(std::size_t size);

  Result<> outcome;
  Message message;

 private:
  NodeCore& node_;
  std::byte* plain_ = nullptr;
  std::size_t used_ = 0;
};

/// Each call throws Error if the message does not hold what is asked for.
class Unpacker {
 public:
  explicit Unpacker(Message& message) : message_(message), plain_(message[0].payload.view()) {}

  template <class T>
  const T& next_plain() {
    used_ = aligned_up(used_, alignof(T)) + sizeof(T);
    if (used_ > plain_.size() ||
        reinterpret_cast<std::uintptr_t>(plain_.data()) % alignof(T) != 0) {
      refuse();
    }
    return *reinterpret_cast<const T*>(plain_.data() + used_ - sizeof(T));
  }
  Buffer& next();
  template <class T>
  Buffer& next_as() {
    Buffer& payload = next();
    check_part({.type = type_id<T>}, payload, Traits<T>::info, type_id<T>);
    return payload;
  }

 private:
  [[noreturn]] static void refuse();

  Message& message_;
  std::span<const std::byte> plain_;
  std::size_t used_ = 0;
  std::size_t parts_used_ = 1;
};

/// `Given` is what a caller passes, and `Taken` what a handler gets. Types with one `id` may stand
/// for each other on the two sides.
template <class T>
struct Marshal {
  using Given = const T&;
  using Taken = const T&;
  static constexpr std::uint32_t id = type_id<T>;
  static constexpr std::size_t after(std::size_t used) noexcept {
    return aligned_up(used, alignof(T)) + sizeof(T);
  }
  static void pack(Packer& packer, const T& value) noexcept { packer.add_plain(value); }
  static const T& unpack(Unpacker& unpacker) { return unpacker.next_plain<T>(); }
};

template <class In, class Out, std::uint32_t Id>
struct OwnPart {
  using Given = In;
  using Taken = Out;
  static constexpr std::uint32_t id = Id;
  static constexpr std::size_t after(std::size_t used) noexcept { return used; }
};

template <>
struct Marshal<void> : OwnPart<void, void, 1> {};

template <>
struct Marshal<Buffer> : OwnPart<Buffer&&, Buffer, 2> {
  static void pack(Packer& packer, Buffer&& buffer) { packer.add(std::move(buffer)); }
  static Buffer unpack(Unpacker& unpacker) { return std::move(unpacker.next()); }
};

/// A single value has an id of its own here, since it does not lie in the first part.
template <class T>
struct Marshal<Typed<T>>
    : OwnPart<Typed<T>&&, Typed<T>, type_id<T> + (Traits<T>::info.form == Form::single)> {
  static void pack(Packer& packer, Typed<T>&& typed) {
    if (packer.outcome) packer.add(TypedAccess::take(std::move(typed)));
  }
  static Typed<T> unpack(Unpacker& unpacker) {
    return TypedAccess::adopt<T>(std::move(unpacker.next_as<T>()));
  }
};

/// A container or a view of plain elements.
template <class Range, class Element>
struct Elements : OwnPart<const Range&, Range, type_id<Element[]>> {
  static void pack(Packer& packer, const Range& range) {
    packer.add_copy(std::as_bytes(std::span(range.data(), range.size())));
  }
  static Range unpack(Unpacker& unpacker) {
    const auto elements = Traits<Element[]>::view(unpacker.next_as<Element[]>().view());
    return Range(elements.data(), elements.data() + elements.size());
  }
};

template <class T>
  requires(!Serialised<std::vector<T>>)
struct Marshal<std::vector<T>> : Elements<std::vector<T>, T> {};
template <class T>
struct Marshal<std::span<T>> : Elements<std::span<T>, std::remove_const_t<T>> {
  static_assert(std::is_const_v<T>, "a remote function cannot change its caller's memory");
};
template <>
struct Marshal<std::string> : Elements<std::string, char> {};
template <>
struct Marshal<std::string_view> : Elements<std::string_view, char> {};

template <Serialised T>
struct Marshal<T> : OwnPart<const T&, T, type_id<T>> {
  static void pack(Packer& packer, const T& value) {
    Buffer room = packer.allocate(Serialiser<T>::size(value));
    if (!packer.outcome) return;
    keep_written(room, Traits<T>::info, Serialiser<T>::write(value, room.bytes()));
    packer.add(std::move(room));
  }
  static T unpack(Unpacker& unpacker) { return Serialiser<T>::read(unpacker.next().view()); }
};

template <class T>
using MarshalOf = Marshal<std::remove_cvref_t<T>>;

template <class T>
inline constexpr bool is_view = std::is_same_v<T, std::string_view>;
template <class T>
inline constexpr bool is_view<std::span<T>> = true;

/// The size of the first part.
template <class... T>
inline constexpr std::size_t plain_size = [] {
  std::size_t used = 0;
  ((used = MarshalOf<T>::after(used)), ...);
  return used;
}();

}  // namespace tailrace::detail
#pragma GCC visibility pop
