#include "cluster/codec.hpp"

#include <fmt/core.h>

#include <limits>
#include <nlohmann/json.hpp>
#include <tuple>
#include <type_traits>

namespace tailrace::detail {
namespace {

using Json = nlohmann::json;

// Each list names all of its struct's fields, so adding one without sending it does not compile.
template <class T>
auto fields(T& value) {
  using Plain = std::remove_const_t<T>;
  if constexpr (std::is_empty_v<Plain>) {
    return std::tuple<>();
  } else if constexpr (std::is_same_v<Plain, Plan>) {
    auto& [a, b, c, d, e, f, g, h, i, j, k, l, m] = value;
    return std::tie(a, b, c, d, e, f, g, h, i, j, k, l, m);
  } else if constexpr (std::is_same_v<Plain, PortPlan>) {
    auto& [a, b, c, d, e, f, g, h, i, j, k] = value;
    return std::tie(a, b, c, d, e, f, g, h, i, j, k);
  } else if constexpr (std::is_same_v<Plain, Configured> || std::is_same_v<Plain, TapPlan>) {
    auto& [a, b, c, d, e, f, g] = value;
    return std::tie(a, b, c, d, e, f, g);
  } else if constexpr (std::is_same_v<Plain, Filter>) {
    auto& [a, b, c, d, e] = value;
    return std::tie(a, b, c, d, e);
  } else if constexpr (std::is_same_v<Plain, Failed>) {
    auto& [a, b, c, d] = value;
    return std::tie(a, b, c, d);
  } else if constexpr (std::is_same_v<Plain, MessageId>) {
    auto& [a, b, c] = value;
    return std::tie(a, b, c);
  } else if constexpr (std::is_same_v<Plain, Setting> || std::is_same_v<Plain, PeerGone> ||
                       std::is_same_v<Plain, Connected> || std::is_same_v<Plain, Usage> ||
                       std::is_same_v<Plain, Start> || std::is_same_v<Plain, Compression>) {
    auto& [a, b] = value;
    return std::tie(a, b);
  } else {
    auto& [a] = value;
    return std::tie(a);
  }
}

void require(bool well_formed) {
  if (!well_formed) throw Error("a malformed message came between a device and its supervisor");
}

// JSON carries only valid UTF-8, and a file's name may be any bytes: each is sent as a code point.
std::string widen(const std::string& bytes) {
  std::string wide;
  for (const char letter : bytes) {
    const auto code = static_cast<unsigned char>(letter);
    if (code >= 0x80) wide += static_cast<char>(0xC0U | (code >> 6U));
    wide += static_cast<char>(code >= 0x80 ? code & 0xBFU : code);
  }
  return wide;
}

std::string narrow(const std::string& wide) {
  std::string bytes;
  for (std::size_t at = 0; at < wide.size(); ++at) {
    const auto code = static_cast<unsigned char>(wide[at]);
    require(code < 0xC4);
    bytes += code < 0x80 ? wide[at] : static_cast<char>((code << 6U) | (wide[++at] & 0x3F));
  }
  return bytes;
}

template <class T>
constexpr std::uint64_t highest() {
  if constexpr (std::is_same_v<T, Pattern>) {
    return static_cast<std::uint64_t>(Pattern::publish);
  } else if constexpr (std::is_same_v<T, Overflow>) {
    return static_cast<std::uint64_t>(Overflow::drop_oldest);
  } else if constexpr (std::is_same_v<T, Encoding>) {
    return static_cast<std::uint64_t>(Encoding::lz4);
  } else if constexpr (std::is_signed_v<T>) {
    return ~std::uint64_t{0};  // A negative number goes as its two's complement.
  } else {
    return std::numeric_limits<T>::max();
  }
}

template <class T>
Json write(const T& value) {
  if constexpr (std::is_scalar_v<T>) {
    return static_cast<std::uint64_t>(value);
  } else if constexpr (std::is_same_v<T, std::string>) {
    return widen(value);
  } else {
    Json list = Json::array();
    if constexpr (requires { value.begin(); }) {
      for (const auto& item : value) list.push_back(write(item));
    } else if constexpr (requires { value.second; }) {
      list.push_back(write(value.first));
      list.push_back(write(value.second));
    } else {
      std::apply([&](const auto&... field) { (list.push_back(write(field)), ...); }, fields(value));
    }
    return list;
  }
}

template <class T>
void read(const Json& json, T& value) {
  if constexpr (std::is_scalar_v<T>) {
    require(json.is_number_unsigned() && json.get<std::uint64_t>() <= highest<T>());
    value = static_cast<T>(json.get<std::uint64_t>());
  } else if constexpr (std::is_same_v<T, std::string>) {
    require(json.is_string());
    value = narrow(json.get_ref<const std::string&>());
  } else if constexpr (requires { typename T::mapped_type; }) {
    require(json.is_array());
    for (const Json& entry : json) {
      require(entry.is_array() && entry.size() == 2);
      typename T::key_type key;
      read(entry[0], key);
      read(entry[1], value[key]);
    }
  } else if constexpr (requires { value.begin(); }) {
    require(json.is_array());
    for (const Json& item : json) read(item, value.emplace_back());
  } else {
    require(json.is_array() && json.size() == std::tuple_size_v<decltype(fields(value))>);
    std::apply(
        [&](auto&... field) {
          [[maybe_unused]] std::size_t at = 0;
          (read(json[at++], field), ...);
        },
        fields(value));
  }
}

template <class Variant>
std::string encode_variant(const Variant& message) {
  Json body = std::visit([](const auto& value) { return write(value); }, message);
  return Json::array({line_version, message.index(), std::move(body)}).dump();
}

template <class... Kinds>
void decode_variant(std::string_view text, std::variant<Kinds...>& message) {
  const Json json = Json::parse(text, nullptr, false);
  require(json.is_array() && !json.empty());
  std::uint32_t version = 0;
  read(json[0], version);
  if (version != line_version) {
    throw Error(fmt::format(
        "the device program and its supervisor come from different versions of Tailrace (line "
        "version {} here, {} there); build both against the same one",
        line_version, version));
  }
  require(json.size() == 3);
  std::size_t kind = 0;
  read(json[1], kind);
  require(kind < sizeof...(Kinds));
  std::size_t at = 0;
  ((at++ == kind ? read(json[2], message.template emplace<Kinds>()) : void()), ...);
}

}  // namespace

std::string encode(const Order& order) { return encode_variant(order); }
std::string encode(const Answer& answer) { return encode_variant(answer); }

Order decode_order(std::string_view text) {
  Order order;
  decode_variant(text, order);
  return order;
}

Answer decode_answer(std::string_view text) {
  Answer answer;
  decode_variant(text, answer);
  return answer;
}

}  // namespace tailrace::detail
