#pragma once

// Structs and spans that are made in the pool, sent with no copy, and read where they lie.
//
//     auto track = tailrace::make<Track>(node).value();
//     track->pt = 3;
//     out.send(tailrace::to_message({.frame = 7}, std::move(track))).value();
//
//     const Track& track = tailrace::read<Track>(message);
//
// Wherever a call takes a type T, that is a struct or a number, `Track[]` for a span, or an Array.

#include <cstddef>
#include <cstdint>
#include <cstring>
#include <new>
#include <span>
#include <tailrace/node.hpp>
#include <tailrace/type_id.hpp>
#include <type_traits>
#include <typeinfo>
#include <utility>

#pragma GCC visibility push(default)
namespace tailrace {

namespace detail {

/// `T`, const if `Byte` is.
template <class T, class Byte>
using ConstLike = std::conditional_t<std::is_const_v<Byte>, const T, T>;

/// What each form of payload is called, and the view of bytes that have passed check_part().
template <class T>
struct FormOf {
  using Element = T;
  static constexpr TypeInfo info = plain_info<T>(Form::single);

  template <class Byte>
  static ConstLike<T, Byte>& view(std::span<Byte> bytes) noexcept {
    return *reinterpret_cast<ConstLike<T, Byte>*>(bytes.data());
  }
};

template <class T>
struct FormOf<T[]> {
  using Element = T;
  static constexpr TypeInfo info = plain_info<T>(Form::span);

  template <class Byte>
  static std::span<ConstLike<T, Byte>> view(std::span<Byte> bytes) noexcept {
    return {reinterpret_cast<ConstLike<T, Byte>*>(bytes.data()), bytes.size() / sizeof(T)};
  }
};

template <class T>
using Traits = FormOf<std::remove_cv_t<T>>;

/// Throws Error unless the part has the type `id`, is not compressed, and has a size and an
/// alignment that suit it.
void check_part(const Header& header, const Buffer& payload, const TypeInfo& info,
                std::uint32_t id);
/// Throws Error unless `name` is the whole of the type's name.
void check_spelling(const std::type_info& type, std::string_view name);
[[noreturn]] void refuse_parts(std::size_t count);
Result<Buffer> allocate_elements(Node& node, const TypeInfo& info, std::size_t count,
                                 Deadline deadline);
void truncate_elements(Buffer& buffer, const TypeInfo& info, std::size_t count);

/// Clang leaves inline namespaces and functions out of a name, and so would give another id than
/// GCC. That shows only at run time.
template <class T>
void check_name() {
#if defined(__clang__) && defined(__cpp_rtti)
  if constexpr (type_name<T>.empty() && is_std_array<T>) {
    check_name<std::remove_cv_t<typename T::value_type>>();
  } else if constexpr (type_name<T>.empty() && !std::is_arithmetic_v<T> &&
                       !compilers_name<T>().starts_with("std::")) {
    [[maybe_unused]] static const bool once = (check_spelling(typeid(T), name_of<T>.view()), true);
  }
#endif
}

/// An argument that is a part, or a message of one part, and that is not about to go.
template <class P>
struct PartArgument {
  PartArgument(P& given) noexcept : part(given) {}
  PartArgument(ConstLike<Message, P>& message) : part(message[0]) {
    if (message.size() != 1) refuse_parts(message.size());
  }
  PartArgument(const Part&&) = delete;
  PartArgument(const Message&&) = delete;

  P& part;
};

struct TypedAccess;

}  // namespace detail

/// The value of Header::type in a part that holds a T.
template <class T>
inline constexpr std::uint32_t type_id = detail::Traits<T>::info.id();

namespace detail {

template <class T>
void check_as(const Header& header, const Buffer& payload) {
  check_name<typename Traits<T>::Element>();
  check_part(header, payload, Traits<T>::info, type_id<T>);
}

/// For a payload that is known to be a T.
template <class T>
Message labelled(Header&& header, Buffer&& payload) {
  check_name<typename Traits<T>::Element>();
  header.type = type_id<T>;
  // The header may be that of a part which was received.
  header.encoding = Encoding::none;
  header.flags &= ~flag::packed;
  return {std::move(header), std::move(payload)};
}

}  // namespace detail

/// The payload in place, for as long as the part holds it: a `const T&`, a span or an Array. Takes
/// a part, or a message of one part. Throws Error if it is of another type, has a wrong size, is
/// misaligned or is still compressed.
template <class T>
decltype(auto) read(detail::PartArgument<const Part> from) {
  detail::check_as<T>(from.part.header, from.part.payload);
  return detail::Traits<T>::view(from.part.payload.view());
}

/// As read(), for writing. Also throws Error if the payload is read-only.
template <class T>
decltype(auto) edit(detail::PartArgument<Part> from) {
  detail::check_as<T>(from.part.header, from.part.payload);
  return detail::Traits<T>::view(from.part.payload.bytes());
}

/// A T in the pool that has yet to be sent. It is used like a std::unique_ptr: `*` gives the
/// struct, the span or the Array. It is empty once moved from.
template <class T>
class Typed {
  using Element = typename detail::Traits<T>::Element;
  using View = decltype(detail::Traits<T>::view(std::span<std::byte>()));
  static constexpr detail::Form form = detail::Traits<T>::info.form;
  static constexpr bool single = form == detail::Form::single;

 public:
  Typed() noexcept = default;
  Typed(Typed&& other) noexcept
      : buffer_(std::move(other.buffer_)), view_(std::exchange(other.view_, {})) {}
  Typed& operator=(Typed&& other) noexcept {
    buffer_ = std::move(other.buffer_);
    view_ = std::exchange(other.view_, {});
    return *this;
  }

  View operator*() const& noexcept { return *operator->(); }
  auto* operator->() const& noexcept {
    if constexpr (single) {
      return view_;
    } else {
      return &view_;
    }
  }
  /// An element of a span, and of an Array. Neither is checked.
  Element& operator[](std::size_t index) const& noexcept { return view_[index]; }
  template <class... Index>
  Element& operator()(Index... index) const& noexcept {
    return view_(index...);
  }

  void operator*() const&& = delete;
  void operator->() const&& = delete;
  void operator[](std::size_t) const&& = delete;
  template <class... Index>
  void operator()(Index...) const&& = delete;

  /// Keeps a span's first `count` elements, and gives the rest to the pool.
  void truncate(std::size_t count) {
    static_assert(form == detail::Form::span, "only a span can be truncated");
    detail::truncate_elements(buffer_, detail::Traits<T>::info, count);
    view_ = view_.first(count);
  }

 private:
  friend struct detail::TypedAccess;

  Buffer buffer_;
  std::conditional_t<single, Element*, View> view_{};
};

namespace detail {

struct TypedAccess {
  template <class T>
  static Result<Typed<T>> construct(Result<Buffer> buffer) {
    using Element = typename Traits<T>::Element;
    if (!buffer) return std::move(static_cast<Result<>&>(buffer));
    Typed<T> typed;
    const std::span<std::byte> bytes = buffer->bytes();
    if constexpr (Typed<T>::single) {
      std::memset(bytes.data(), 0, bytes.size());
      typed.view_ = ::new (bytes.data()) Element();
    } else {
      typed.view_ = Traits<T>::view(bytes);
      if constexpr (!std::is_trivially_default_constructible_v<Element>) {
        for (Element& element : typed.view_) ::new (static_cast<void*>(&element)) Element;
      }
    }
    typed.buffer_ = std::move(*buffer);
    return typed;
  }

  /// For bytes that have passed check_part().
  template <class T>
  static Typed<T> adopt(Buffer buffer) {
    Typed<T> typed;
    if constexpr (Typed<T>::single) {
      typed.view_ = &Traits<T>::view(buffer.bytes());
    } else {
      typed.view_ = Traits<T>::view(buffer.bytes());
    }
    typed.buffer_ = std::move(buffer);
    return typed;
  }

  template <class T>
  static Buffer take(Typed<T> typed) {
    if (!typed.buffer_.empty() || Typed<T>::form == Form::span) return std::move(typed.buffer_);
    throw Error("this typed payload is empty; was it sent already?");
  }
};

}  // namespace detail

/// A value-initialised struct or number in the node's pool. Waits as Node::allocate() does.
template <class T>
  requires(detail::Traits<T>::info.form == detail::Form::single)
Result<Typed<T>> make(Node& node, Deadline deadline = Deadline::never()) {
  return detail::TypedAccess::construct<T>(node.allocate(sizeof(T), deadline));
}

/// A span, as in make<float[]>(node, 1000). As with `new`, elements that have no initialiser are
/// left unspecified.
template <class T>
  requires std::is_unbounded_array_v<T>
Result<Typed<T>> make(Node& node, std::size_t count, Deadline deadline = Deadline::never()) {
  return detail::TypedAccess::construct<T>(
      detail::allocate_elements(node, detail::Traits<T>::info, count, deadline));
}

/// A message of one part, with its type set. Join several with Message::append().
template <class T>
Message to_message(Header header, Typed<T>&& payload) {
  return detail::labelled<T>(std::move(header), detail::TypedAccess::take(std::move(payload)));
}

/// Says that bytes which you already have are a T, as in to_message<float[]>(header, buffer).
/// Throws Error, leaving the buffer alone, if read() would refuse them.
template <class T>
Message to_message(Header header, Buffer&& payload) {
  header.type = type_id<T>;
  detail::check_as<T>(header, payload);
  if constexpr (detail::Traits<T>::info.form != detail::Form::serialised) {
    static_cast<void>(detail::Traits<T>::view(payload.view()));
  }
  return {std::move(header), std::move(payload)};
}

}  // namespace tailrace
#pragma GCC visibility pop
