#include <complex>

#include "typed/fixture.hpp"

namespace physics {
namespace {
struct Hidden {
  int value;
};
}  // namespace

enum class Charge : std::uint8_t { negative, positive };

template <class T>
struct Pair {
  struct Inner {};
  T first;
  T second;
};

inline namespace v2 {
struct Vertex {
  float z;
};
struct NamedVertex {
  float z;
};
}  // namespace v2

struct alignas(128) OverAligned {};
}  // namespace physics

template <>
inline constexpr std::string_view tailrace::type_name<physics::Pair<float>> = "Pair<f32>";
template <>
inline constexpr std::string_view tailrace::type_name<physics::NamedVertex> = "physics::v2::Vertex";

namespace tailrace::test {
namespace {

// Recordings hold these, so they may never change. They were computed from docs/formats.md by a
// program that shares no code with the library.
static_assert(type_id<float> == 0xf2f0922cU);
static_assert(type_id<double[]> == 0x7173d2cfU);
static_assert(type_id<std::uint16_t[]> == 0xee213cbfU);
static_assert(type_id<long> == 0xd251737eU && type_id<long long> == type_id<long>);
static_assert(type_id<std::byte[]> == 0x473066a3U);
static_assert(type_id<char[]> == 0xa67c8bc3U);
static_assert(type_id<bool> == 0x1db4091dU);
static_assert(type_id<Array<std::complex<float>, 3>> == 0x3b6fb48fU);
static_assert(type_id<std::array<std::array<std::int16_t, 2>, 3>> == 0x1671ebedU);
static_assert(type_id<Track> == 0x6119758fU);
static_assert(type_id<physics::Hidden> == 0x21cd53eeU);
static_assert(type_id<physics::Charge> == 0x7179f1c6U);
static_assert(type_id<physics::Pair<float>> == 0x1d5ec904U);
static_assert(type_id<physics::NamedVertex> == 0xb7d05b70U);

static_assert(type_id<const Track> == type_id<Track> && type_id<const int[]> == type_id<int[]>);
static_assert(type_id<Array<const int, 2>> == type_id<Array<int, 2>>);

// What fails to compile.
template <class T>
constexpr bool is_nameless = detail::name_of<T>.view().empty();
static_assert(is_nameless<physics::Pair<int>> && is_nameless<physics::Pair<float>::Inner>);
static_assert(is_nameless<std::array<int*, 2>> && is_nameless<std::string_view>);
static_assert(!detail::Plain<int*> && !detail::Plain<double Track::*> && !detail::Plain<int[3]>);
static_assert(!detail::Plain<std::string> && !detail::Plain<physics::OverAligned>);

template <class From>
concept Readable = requires { tailrace::read<int>(std::declval<From>()); };
template <class From>
concept Editable = requires { tailrace::edit<int>(std::declval<From>()); };
template <class From>
concept Reachable = requires { *std::declval<From>(); };
static_assert(Readable<Part&> && Readable<const Part&> && Readable<Message&>);
static_assert(!Readable<Part> && !Readable<const Part> && !Readable<Message>);
static_assert(Editable<Message&> && !Editable<const Part&> && !Editable<Message>);
static_assert(Reachable<Typed<int[]>&> && !Reachable<Typed<int[]>>);
static_assert(!std::is_constructible_v<Message, Header, Typed<int>>, "that would lose the type");
static_assert(!std::is_constructible_v<detail::ShapeArgument<3>, int, int>);

TEST_F(TypedNode, ATypeInAnInlineNamespaceHasItsWholeNameOrIsRefused) {
  const auto id = [&] {
    return to_message({}, make<physics::Vertex>(node).value())[0].header.type;
  };
#ifdef __clang__
  EXPECT_ERROR(id(), "physics::v2::Vertex: specialise tailrace::type_name");
#else
  EXPECT_EQ(id(), type_id<physics::NamedVertex>);
#endif
  EXPECT_EQ(to_message({}, make<physics::NamedVertex>(node).value()).size(), 1U);
  EXPECT_EQ(to_message({}, make<std::array<physics::Hidden, 2>>(node).value()).size(), 1U);
  EXPECT_EQ(to_message({}, make<std::complex<double>>(node).value()).size(), 1U);
}

}  // namespace
}  // namespace tailrace::test
