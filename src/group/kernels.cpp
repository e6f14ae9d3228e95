// The standard reductions. Each element is combined on its own, so the width of the vectors, which
// is chosen at run time, never changes a result.

#include <cstring>
#include <tailrace/error.hpp>
#include <tailrace/group_data.hpp>

namespace tailrace::detail {
namespace {

template <class T, std::size_t Bytes>
struct Lanes {
  using Vector [[gnu::vector_size(Bytes)]] = T;
};

template <class T, Op Operation, std::size_t Bytes>
[[gnu::always_inline]] inline void combine_lanes(std::byte* lower, const std::byte* higher) {
  typename Lanes<T, Bytes>::Vector a;
  typename Lanes<T, Bytes>::Vector b;
  std::memcpy(&a, lower, Bytes);
  std::memcpy(&b, higher, Bytes);
  if constexpr (Operation == Op::sum) a += b;
  if constexpr (Operation == Op::product) a *= b;
  if constexpr (Operation == Op::min) a = b < a ? b : a;
  if constexpr (Operation == Op::max) a = a < b ? b : a;
  if constexpr (Operation == Op::bit_and) a &= b;
  if constexpr (Operation == Op::bit_or) a |= b;
  if constexpr (Operation == Op::bit_xor) a ^= b;
  if constexpr (Operation == Op::logical_and) a = decltype(a)((a != 0) & (b != 0) & 1);
  if constexpr (Operation == Op::logical_or) a = decltype(a)(((a | b) != 0) & 1);
  std::memcpy(lower, &a, Bytes);
}

template <class T, Op Operation, std::size_t Bytes>
[[gnu::always_inline]] inline void combine_run(std::byte* lower, const std::byte* higher,
                                               std::size_t size) {
  std::size_t at = 0;
  for (; at + Bytes <= size; at += Bytes)
    combine_lanes<T, Operation, Bytes>(lower + at, higher + at);
  for (; at < size; at += sizeof(T))
    combine_lanes<T, Operation, sizeof(T)>(lower + at, higher + at);
}

template <class T, Op Operation>
void narrow_kernel(const void* /*state*/, std::byte* lower, const std::byte* higher,
                   std::size_t size) {
  combine_run<T, Operation, 16>(lower, higher, size);
}

#if defined(__x86_64__)
template <class T, Op Operation>
[[gnu::target("avx2")]] void wide_kernel(const void* /*state*/, std::byte* lower,
                                         const std::byte* higher, std::size_t size) {
  combine_run<T, Operation, 32>(lower, higher, size);
}
#endif

template <class T, Op Operation>
Reduction::Kernel best_kernel() {
#if defined(__x86_64__)
  if (__builtin_cpu_supports("avx2")) return wide_kernel<T, Operation>;
#endif
  return narrow_kernel<T, Operation>;
}

/// Only an order needs to know of the sign, and only the bytes matter to the bits.
template <class T, class Unsigned = T>
Reduction::Kernel kernel_for(Op op) {
  if (op == Op::sum) return best_kernel<Unsigned, Op::sum>();
  if (op == Op::product) return best_kernel<Unsigned, Op::product>();
  if (op == Op::min) return best_kernel<T, Op::min>();
  if (op == Op::max) return best_kernel<T, Op::max>();
  if constexpr (std::is_integral_v<T>) {
    if (op == Op::bit_and) return best_kernel<std::uint8_t, Op::bit_and>();
    if (op == Op::bit_or) return best_kernel<std::uint8_t, Op::bit_or>();
    if (op == Op::bit_xor) return best_kernel<std::uint8_t, Op::bit_xor>();
    if (op == Op::logical_and) return best_kernel<Unsigned, Op::logical_and>();
    if (op == Op::logical_or) return best_kernel<Unsigned, Op::logical_or>();
  }
  throw Error("that operation is not for this type: the bitwise and logical ones need integers");
}

}  // namespace

Reduction::Kernel standard_kernel(Op op, Scalar scalar) {
  switch (scalar) {
    case Scalar::i8: return kernel_for<std::int8_t, std::uint8_t>(op);
    case Scalar::i16: return kernel_for<std::int16_t, std::uint16_t>(op);
    case Scalar::i32: return kernel_for<std::int32_t, std::uint32_t>(op);
    case Scalar::i64: return kernel_for<std::int64_t, std::uint64_t>(op);
    case Scalar::u8: return kernel_for<std::uint8_t>(op);
    case Scalar::u16: return kernel_for<std::uint16_t>(op);
    case Scalar::u32: return kernel_for<std::uint32_t>(op);
    case Scalar::u64: return kernel_for<std::uint64_t>(op);
    case Scalar::f32: return kernel_for<float>(op);
    case Scalar::f64: return kernel_for<double>(op);
    case Scalar::other: break;
  }
  throw Error("an Op is for integers, float and double: pass a function");
}

}  // namespace tailrace::detail
