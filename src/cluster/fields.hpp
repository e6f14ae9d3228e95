#pragma once

// Packs plain structs into bytes and back, for the messages between supervisors and devices. A
// struct is its fields in order, so adding one changes the protocol and cannot be left out. A
// number takes seven bits a byte; a string, list or map starts with its length, and a variant with
// its index. Include this in source files only: it is dear to compile.

#include <cstdint>
#include <string>
#include <string_view>
#include <tailrace/error.hpp>
#include <type_traits>
#include <variant>

namespace tailrace::detail::fields {

struct Anything {
  template <class T>
  operator T() const;
};

template <class T, class... Given>
constexpr std::size_t count_fields() {
  if constexpr (requires { T{Given{}..., Anything{}}; }) {
    return count_fields<T, Given..., Anything>();
  } else {
    return sizeof...(Given);
  }
}

template <class T, class Visit>
void visit_fields(T& value, Visit&& visit) {
  constexpr std::size_t count = count_fields<std::remove_const_t<T>>();
  static_assert(count <= 16, "split the struct, or go on with the list below");
  // NOLINTBEGIN(bugprone-macro-parentheses): the language has no pack of bindings
#define TAILRACE_FIELDS(n, ...)  \
  if constexpr (count == n) {    \
    auto& [__VA_ARGS__] = value; \
    visit(__VA_ARGS__);          \
  }
  // NOLINTEND(bugprone-macro-parentheses)
  TAILRACE_FIELDS(1, a)
  TAILRACE_FIELDS(2, a, b)
  TAILRACE_FIELDS(3, a, b, c)
  TAILRACE_FIELDS(4, a, b, c, d)
  TAILRACE_FIELDS(5, a, b, c, d, e)
  TAILRACE_FIELDS(6, a, b, c, d, e, f)
  TAILRACE_FIELDS(7, a, b, c, d, e, f, g)
  TAILRACE_FIELDS(8, a, b, c, d, e, f, g, h)
  TAILRACE_FIELDS(9, a, b, c, d, e, f, g, h, i)
  TAILRACE_FIELDS(10, a, b, c, d, e, f, g, h, i, j)
  TAILRACE_FIELDS(11, a, b, c, d, e, f, g, h, i, j, k)
  TAILRACE_FIELDS(12, a, b, c, d, e, f, g, h, i, j, k, l)
  TAILRACE_FIELDS(13, a, b, c, d, e, f, g, h, i, j, k, l, m)
  TAILRACE_FIELDS(14, a, b, c, d, e, f, g, h, i, j, k, l, m, n)
  TAILRACE_FIELDS(15, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o)
  TAILRACE_FIELDS(16, a, b, c, d, e, f, g, h, i, j, k, l, m, n, o, p)
#undef TAILRACE_FIELDS
}

struct Writer {
  template <class... Values>
  void operator()(const Values&... values) {
    (write(values), ...);
  }

  void number(std::uint64_t value);
  void write(const std::string& text);
  template <class... Kinds>
  void write(const std::variant<Kinds...>& value) {
    number(value.index());
    ((std::holds_alternative<Kinds>(value) ? write(*std::get_if<Kinds>(&value)) : void()), ...);
  }
  template <class T>
  void write(const T& value) {
    if constexpr (std::is_scalar_v<T>) {
      number(static_cast<std::uint64_t>(value));
    } else if constexpr (requires { value.count(); }) {
      write(value.count());
    } else if constexpr (requires { value.begin(); }) {
      number(value.size());
      for (const auto& item : value) write(item);
    } else if constexpr (requires { typename T::first_type; }) {
      (*this)(value.first, value.second);
    } else {
      visit_fields(value, *this);
    }
  }

  std::string bytes;
};

/// Throws Error if the bytes run out, or a value cannot be.
struct Reader {
  template <class... Values>
  void operator()(Values&... values) {
    (read(values), ...);
  }

  static void require(bool well_formed);
  std::uint64_t number();
  /// Nothing takes less than a byte, so a faulty length cannot use memory up.
  std::size_t length();
  void read(std::string& text);
  template <class... Kinds>
  void read(std::variant<Kinds...>& value) {
    const std::uint64_t index = number();
    require(index < sizeof...(Kinds));
    std::uint64_t at = 0;
    ((at++ == index ? read(value.template emplace<Kinds>()) : void()), ...);
  }
  template <class T>
  void read(T& value) {
    if constexpr (std::is_scalar_v<T>) {
      const std::uint64_t whole = number();
      value = static_cast<T>(whole);
      require(static_cast<std::uint64_t>(value) == whole);
    } else if constexpr (requires { value.count(); }) {
      value = T(static_cast<typename T::rep>(number()));
    } else if constexpr (requires { typename T::mapped_type; }) {
      for (std::size_t count = length(); count > 0; --count) {
        typename T::key_type key{};
        read(key);
        read(value[key]);
      }
    } else if constexpr (requires { value.emplace_back(); }) {
      for (std::size_t count = length(); count > 0; --count) read(value.emplace_back());
    } else {
      visit_fields(value, *this);
    }
  }

  std::string_view left;
};

template <class T>
std::string pack(const T& value) {
  Writer writer;
  writer.write(value);
  return std::move(writer.bytes);
}

template <class T>
T unpack(std::string_view bytes) {
  T value{};
  Reader reader{bytes};
  reader.read(value);
  Reader::require(reader.left.empty());
  return value;
}

}  // namespace tailrace::detail::fields
