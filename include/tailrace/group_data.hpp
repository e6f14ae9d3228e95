#pragma once

// How a group's calls are told of the user's memory, and of how to combine it.

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <span>
#include <tailrace/deadline.hpp>
#include <type_traits>
#include <utility>

#pragma GCC visibility push(default)
namespace tailrace {

namespace detail {

template <class T>
concept Contiguous = requires(T& range) {
  std::data(range);
  std::size(range);
};

template <class T>
struct ItemIn : std::type_identity<T> {};
template <Contiguous T>
struct ItemIn<T> : std::remove_pointer<decltype(std::data(std::declval<T&>()))> {};

/// The elements of a contiguous range, or else the type itself. It may be const.
template <class T>
using ItemOf = typename ItemIn<std::remove_reference_t<T>>::type;

}  // namespace detail

/// The user's own memory: one value, or a contiguous range such as a vector or a span, of a
/// trivially copyable type. Calls convert to it, so it is seldom named.
template <class Byte>
class Values {
  template <class T, class Element = detail::ItemOf<T>>
  static constexpr bool fits =
      std::is_trivially_copyable_v<Element> && !std::is_pointer_v<Element> &&
      !requires { typename Element::IsValues; } &&
      (std::is_const_v<Byte> || (!std::is_const_v<Element> && !std::is_convertible_v<T, Deadline> &&
                                 (detail::Contiguous<T> || std::is_lvalue_reference_v<T>)));

 public:
  using IsValues = void;  ///< For the library's use.

  Values() noexcept = default;
  /// `counts` is for memory that holds a share for each rank, in order: how many elements each has.
  /// Without it the shares are equal.
  template <class T>
    requires fits<T>
  // NOLINTNEXTLINE(bugprone-forwarding-reference-overload): `fits` rules out this class
  Values(T&& values, std::span<const std::size_t> counts = {}) noexcept
      : element_size_(sizeof(detail::ItemOf<T>)), counts_(counts) {
    if constexpr (detail::Contiguous<T>) {
      bytes_ = {reinterpret_cast<Byte*>(std::data(values)), std::size(values) * element_size_};
    } else {
      bytes_ = {reinterpret_cast<Byte*>(std::addressof(values)), element_size_};
    }
  }

  std::span<Byte> bytes() const noexcept { return bytes_; }
  std::size_t element_size() const noexcept { return element_size_; }
  std::span<const std::size_t> counts() const noexcept { return counts_; }

 private:
  std::span<Byte> bytes_;
  std::size_t element_size_ = 1;
  std::span<const std::size_t> counts_;
};

/// Memory that a call reads, and memory that it writes.
using ValuesIn = Values<const std::byte>;
using ValuesOut = Values<std::byte>;

/// The standard reductions, for integers, float and double. The last five are for integers only.
/// Integers wrap round.
enum class Op : std::uint8_t {
  sum,
  product,
  min,
  max,
  bit_and,
  bit_or,
  bit_xor,
  logical_and,
  logical_or,
};

/// A reduction of the user's own is a function `T(const T& lower, const T& higher)`. It must be
/// associative, and is applied in rank order, on any thread. Wrapped in this, it may be applied
/// host by host, which spares the network where a host's ranks are not consecutive.
template <class Function>
struct Commutative {
  Function function;
};
template <class Function>
Commutative(Function) -> Commutative<Function>;

namespace detail {

enum class Scalar : std::uint8_t { other, i8, i16, i32, i64, u8, u16, u32, u64, f32, f64 };

struct Reduction {
  /// lower[i] = lower[i] op higher[i], over that many bytes.
  using Kernel = void (*)(const void* state, std::byte* lower, const std::byte* higher,
                          std::size_t bytes);
  static constexpr std::uint8_t in_order = 14;
  static constexpr std::uint8_t in_any_order = 15;

  Kernel kernel = nullptr;
  std::uint8_t code = 0;  ///< An Op, or one of the two above.
  Scalar scalar = Scalar::other;
  std::size_t element_size = 1;
  std::size_t alignment = 1;
  std::shared_ptr<const void> state{};
};

/// Throws Error if the operation is not for that type.
Reduction::Kernel standard_kernel(Op op, Scalar scalar);

template <class T>
constexpr Scalar scalar_of() noexcept {
  if (std::is_same_v<T, float>) return Scalar::f32;
  if (std::is_same_v<T, double>) return Scalar::f64;
  if (!std::is_integral_v<T> || sizeof(T) > 8) return Scalar::other;
  constexpr int width = sizeof(T) == 8 ? 3 : static_cast<int>(sizeof(T) / 2);
  return static_cast<Scalar>(width + (std::is_signed_v<T> ? 1 : 5));
}

template <class T>
Reduction reduction_of(Op op) {
  constexpr Scalar scalar = scalar_of<T>();
  static_assert(scalar != Scalar::other,
                "an Op is for integers, float and double: pass a function");
  if (std::is_same_v<T, bool> && op == Op::sum) op = Op::logical_or;
  return {standard_kernel(op, scalar), static_cast<std::uint8_t>(op), scalar, sizeof(T)};
}

template <class T, class Function>
Reduction reduction_of(Function function) {
  static_assert(alignof(T) <= 64, "a reduction's elements may be aligned to 64 bytes at most");
  const auto kernel = [](const void* state, std::byte* lower, const std::byte* higher,
                         std::size_t bytes) {
    const Function& combine = *static_cast<const Function*>(state);
    T* const into = reinterpret_cast<T*>(lower);
    const T* const from = reinterpret_cast<const T*>(higher);
    for (std::size_t i = 0; i < bytes / sizeof(T); ++i) {
      into[i] = static_cast<T>(combine(std::as_const(into[i]), from[i]));
    }
  };
  return {kernel,    Reduction::in_order, scalar_of<T>(),
          sizeof(T), alignof(T),          std::make_shared<Function>(std::move(function))};
}

template <class T, class Function>
Reduction reduction_of(Commutative<Function> given) {
  Reduction reduction = reduction_of<T>(std::move(given.function));
  reduction.code = Reduction::in_any_order;
  return reduction;
}

/// For a reduction of `In` into `Out`.
template <class In, class Out, class Operation>
Reduction reduction_for(Operation operation) {
  using T = std::remove_const_t<ItemOf<In>>;
  static_assert(std::is_same_v<T, ItemOf<Out>>,
                "a reduction's result must be writable, and of the same type as its input");
  return reduction_of<T>(std::move(operation));
}

}  // namespace detail
}  // namespace tailrace
#pragma GCC visibility pop
