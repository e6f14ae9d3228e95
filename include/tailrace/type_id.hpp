#pragma once

// What goes in Header::type. Ids are kept in recordings, so nothing here may change the id of any
// type. docs/formats.md says how to compute them.

#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <string_view>
#include <type_traits>

#pragma GCC visibility push(default)
namespace tailrace {

/// Specialise this to give a type the name from which its id is made, in place of its C++ name.
/// Templates need that, and so do types in inline namespaces: compilers spell those differently.
///
///     template <> inline constexpr std::string_view tailrace::type_name<Hit<float>> = "Hit<f32>";
template <class T>
inline constexpr std::string_view type_name{};

namespace detail {

/// Text that is put together at compile time.
class TypeText {
 public:
  constexpr TypeText& operator<<(std::string_view more) {
    for (const char letter : more) letters_.at(size_++) = letter;
    return *this;
  }
  constexpr TypeText& operator<<(std::size_t number) {
    if (number >= 10) *this << number / 10;
    return *this << std::string_view("0123456789").substr(number % 10, 1);
  }
  constexpr std::string_view view() const noexcept { return {letters_.data(), size_}; }

 private:
  std::array<char, 320> letters_{};
  std::size_t size_ = 0;
};

template <class T>
constexpr const char* signature_with() {
  return __PRETTY_FUNCTION__;
}

template <class T>
constexpr std::string_view compilers_name() {
  const std::string_view signature = signature_with<T>();
  const std::size_t start = signature.find("T = ") + 4;
  return signature.substr(start, signature.size() - 1 - start);
}

/// Drops anonymous namespaces. Empty unless what is left is identifiers joined by "::".
constexpr TypeText portable_name(std::string_view name) {
  constexpr std::string_view plain =
      "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_:";
  TypeText text;
  while (!name.empty()) {
    if (name.starts_with("{anonymous}::") || name.starts_with("(anonymous namespace)::")) {
      name.remove_prefix(name.find("::") + 2);
      continue;
    }
    if (plain.find(name[0]) == std::string_view::npos) return {};
    text << name.substr(0, 1);
    name.remove_prefix(1);
  }
  return text;
}

template <class T>
inline constexpr bool is_std_array = false;
template <class T, std::size_t Count>
inline constexpr bool is_std_array<std::array<T, Count>> = true;

template <class T, class... Others>
inline constexpr bool is_one_of = (std::is_same_v<T, Others> || ...);

/// Empty if the type has no name on which compilers agree.
template <class T>
constexpr TypeText make_type_name() {
  TypeText text;
  if constexpr (!type_name<T>.empty()) {
    text << type_name<T>;
  } else if constexpr (is_one_of<T, bool, std::byte>) {
    text << (std::is_same_v<T, bool> ? "bool" : "byte");
  } else if constexpr (is_one_of<T, char, wchar_t, char8_t, char16_t, char32_t>) {
    text << "char" << 8 * sizeof(T);
  } else if constexpr (std::is_integral_v<T>) {
    text << (std::is_signed_v<T> ? "i" : "u") << 8 * sizeof(T);
  } else if constexpr (is_one_of<T, float, double, long double>) {
    text << "f" << (std::numeric_limits<T>::digits == 64 ? 80 : 8 * sizeof(T));
  } else if constexpr (is_std_array<T>) {
    const TypeText element = make_type_name<std::remove_cv_t<typename T::value_type>>();
    if (!element.view().empty()) {
      text << "array<" << element.view() << "," << std::tuple_size_v<T> << ">";
    }
  } else if constexpr (compilers_name<T>().starts_with("std::complex<")) {
    // Known by its name, since <complex> is too heavy to include.
    const TypeText element = make_type_name<typename T::value_type>();
    if (!element.view().empty()) text << "complex<" << element.view() << ">";
  } else if constexpr (std::is_class_v<T> || std::is_union_v<T> || std::is_enum_v<T>) {
    text = portable_name(compilers_name<T>());
  }
  return text;
}

template <class T>
inline constexpr TypeText name_of = make_type_name<T>();

/// How a payload holds its type.
enum class Form : std::uint8_t { single, span, array, serialised, flatbuffer };

struct TypeInfo {
  std::string_view name;  ///< Of an element.
  Form form = Form::single;
  std::size_t size = 1;
  std::size_t alignment = 1;
  std::size_t rank = 0;

  constexpr TypeText text() const {
    TypeText whole;
    whole << name;
    if (form == Form::serialised) return whole << "/serialised";
    if (form == Form::flatbuffer) return whole << "/flatbuffer";
    if (form == Form::span) whole << "[]";
    if (form == Form::array) whole << "[" << rank << "d]";
    return whole << "/" << size << "/" << alignment;
  }

  /// 32-bit FNV-1a of the text, and never 0.
  constexpr std::uint32_t id() const {
    const TypeText whole = text();
    std::uint32_t hash = 2166136261U;
    for (const char letter : whole.view()) {
      hash = (hash ^ static_cast<unsigned char>(letter)) * 16777619U;
    }
    return hash == 0 ? 1 : hash;
  }
};

template <class T>
constexpr std::string_view required_name() {
  static_assert(
      !name_of<T>.view().empty(),
      "compilers do not agree on this type's name: specialise tailrace::type_name for it");
  return name_of<T>.view();
}

/// A type whose bytes mean the same in another process, as far as a compiler can tell.
template <class T>
concept Plain =
    std::is_trivially_copyable_v<T> && !std::is_pointer_v<T> && !std::is_member_pointer_v<T> &&
    !std::is_null_pointer_v<T> && !std::is_array_v<T> && alignof(T) <= 64;

template <class T>
constexpr TypeInfo plain_info(Form form, std::size_t rank = 0) {
  static_assert(
      Plain<T>,
      "only a trivially copyable type that is no pointer or C array, and is aligned to 64 "
      "bytes at most, can be sent as it is: specialise tailrace::Serialiser for others");
  return {required_name<T>(), form, sizeof(T), alignof(T), rank};
}

}  // namespace detail
}  // namespace tailrace
#pragma GCC visibility pop
