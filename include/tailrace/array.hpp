#pragma once

// N-dimensional arrays as typed payloads.
//
//     auto image = tailrace::make<tailrace::Array<float, 2>>(node, {rows, columns}).value();
//     image(row, column) = 1;

#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <span>
#include <tailrace/typed.hpp>

#pragma GCC visibility push(default)
namespace tailrace {

namespace detail {

/// The bytes before an array's elements, which hold its extents.
inline constexpr std::size_t array_prefix_size = 64;
inline constexpr std::size_t array_rank_limit = 6;

/// An argument that gives every extent. A std::array would take too few, and make the rest 0.
template <std::size_t Rank>
struct ShapeArgument {
  ShapeArgument(const std::array<std::uint64_t, Rank>& given) noexcept : extents(given) {}
  template <std::integral... Extent>
    requires(sizeof...(Extent) == Rank)
  ShapeArgument(Extent... given) noexcept : extents{static_cast<std::uint64_t>(given)...} {}

  std::array<std::uint64_t, Rank> extents;
};

/// With its prefix written.
Result<Buffer> allocate_array(Node& node, const TypeInfo& info,
                              std::span<const std::uint64_t> extents, Deadline deadline);
/// Fills in `extents`. Throws Error unless the prefix is sound, and agrees with the payload's size.
void read_extents(std::span<const std::byte> payload, const TypeInfo& info,
                  std::span<std::uint64_t> extents);

}  // namespace detail

/// A view of an array of 1 to 6 dimensions, in row-major order: the last index varies fastest.
/// Like a std::span it owns nothing, and iterating over it gives every element.
template <class T, std::size_t Rank>
class Array {
  static_assert(Rank >= 1 && Rank <= detail::array_rank_limit, "an Array has 1 to 6 dimensions");

 public:
  using Shape = std::array<std::uint64_t, Rank>;
  static constexpr std::size_t rank = Rank;

  Array() noexcept = default;
  Array(T* data, const Shape& shape) noexcept : data_(data), shape_(shape) {}
  /// A writable view passes for a read-only one.
  template <class Writable>
    requires std::same_as<const Writable, T>
  Array(const Array<Writable, Rank>& other) noexcept : Array(other.data(), other.shape()) {}

  /// The indices are not checked.
  template <std::integral... Index>
    requires(sizeof...(Index) == Rank)
  T& operator()(Index... index) const noexcept {
    std::size_t at = 0;
    std::size_t dimension = 0;
    ((at = at * shape_[dimension++] + static_cast<std::size_t>(index)), ...);
    return data_[at];
  }

  Shape shape() const noexcept { return shape_; }
  std::uint64_t extent(std::size_t dimension) const noexcept { return shape_[dimension]; }
  /// The number of elements.
  std::size_t size() const noexcept {
    std::size_t count = 1;
    for (const std::uint64_t length : shape_) count *= length;
    return count;
  }

  T* data() const noexcept { return data_; }
  T* begin() const noexcept { return data_; }
  T* end() const noexcept { return data_ + size(); }

 private:
  T* data_ = nullptr;
  Shape shape_{};
};

template <class T, std::size_t Rank>
struct detail::FormOf<Array<T, Rank>> {
  using Element = std::remove_cv_t<T>;
  static constexpr TypeInfo info = plain_info<Element>(Form::array, Rank);

  template <class Byte>
  static Array<ConstLike<Element, Byte>, Rank> view(std::span<Byte> bytes) {
    std::array<std::uint64_t, Rank> shape{};
    read_extents(bytes, info, shape);
    return {reinterpret_cast<ConstLike<Element, Byte>*>(bytes.data() + array_prefix_size), shape};
  }
};

/// An Array in the node's pool, whose elements start as a span's do. Extents whose product
/// overflows give Status::too_large.
template <class T>
  requires(detail::Traits<T>::info.form == detail::Form::array)
Result<Typed<T>> make(Node& node, detail::ShapeArgument<T::rank> shape,
                      Deadline deadline = Deadline::never()) {
  return detail::TypedAccess::construct<T>(
      detail::allocate_array(node, detail::Traits<T>::info, shape.extents, deadline));
}

}  // namespace tailrace
#pragma GCC visibility pop
