// The checks behind typed payloads, and the words for their failures.

#include <cxxabi.h>
#include <fmt/core.h>

#include <cstdlib>
#include <optional>
#include <tailrace/array.hpp>
#include <tailrace/serialiser.hpp>

#include "data/type_words.hpp"
#include "message/codec.hpp"

namespace tailrace::detail {
namespace {

std::optional<TypeInfo> form_with_id(TypeInfo element, std::uint32_t id) {
  for (const Form form : {Form::single, Form::span, Form::serialised, Form::flatbuffer}) {
    element.form = form;
    if (element.id() == id) return element;
  }
  element.form = Form::array;
  for (element.rank = 1; element.rank <= array_rank_limit; ++element.rank) {
    if (element.id() == id) return element;
  }
  return std::nullopt;
}

template <class... T>
constexpr std::array<TypeInfo, sizeof...(T)> infos_of{plain_info<T>(Form::single)...};

/// A hash cannot be undone, but the likely mistakes can be tried.
std::string describe_id(std::uint32_t id, const TypeInfo& wanted) {
  if (id == 0) return "its header gives no type";
  std::optional<TypeInfo> found = form_with_id(wanted, id);
  for (const TypeInfo& number :
       infos_of<std::byte, char, bool, float, double, std::int8_t, std::int16_t, std::int32_t,
                std::int64_t, std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t>) {
    if (!found) found = form_with_id(number, id);
  }
  if (found) return "it holds " + type_words(*found);
  return fmt::format(
      "it holds the type {:#010x}, not {:#010x}: the sender's has another name, size or alignment",
      id, wanted.id());
}

[[noreturn]] void refuse_part(const Header& header, const TypeInfo& info, std::string_view why) {
  throw Error(fmt::format("cannot read the part of source {} in frame {} as {}: {}", header.source,
                          header.frame, type_words(info), why));
}

}  // namespace

std::string type_words(const TypeInfo& info) {
  switch (info.form) {
    case Form::span: return fmt::format("{}[]", info.name);
    case Form::array: return fmt::format("Array<{}, {}>", info.name, info.rank);
    case Form::serialised: return fmt::format("serialised {}", info.name);
    default: return std::string(info.name);
  }
}

void check_part(const Header& header, const Buffer& payload, const TypeInfo& info,
                std::uint32_t id) {
  if (header.type != id) {
    refuse_part(header, info,
                (header.flags & flag::missing) != 0 ? "it stands for a source that is missing"
                                                    : describe_id(header.type, info));
  }
  if (header.encoding != Encoding::none) {
    refuse_part(header, info,
                fmt::format("it is still compressed with {}", codec::name(header.encoding)));
  }
  const std::span<const std::byte> bytes = payload.view();
  if (info.form == Form::single && bytes.size() != info.size) {
    refuse_part(header, info, fmt::format("it has {} bytes, not {}", bytes.size(), info.size));
  }
  if (info.form == Form::span && bytes.size() % info.size != 0) {
    refuse_part(header, info,
                fmt::format("its {} bytes are not a multiple of {}", bytes.size(), info.size));
  }
  if (!bytes.empty() &&
      (reinterpret_cast<std::uintptr_t>(bytes.data()) & (info.alignment - 1)) != 0) {
    refuse_part(header, info,
                fmt::format("it is not aligned to {} bytes; was it sliced?", info.alignment));
  }
}

void check_spelling(const std::type_info& type, std::string_view name) {
  const std::unique_ptr<char, void (*)(void*)> demangled(
      abi::__cxa_demangle(type.name(), nullptr, nullptr, nullptr), std::free);
  if (!demangled) return;
  std::string whole = demangled.get();
  for (std::size_t tag = 0; (tag = whole.find("[abi:")) != std::string::npos;) {
    whole.erase(tag, whole.find(']', tag) + 1 - tag);
  }
  const TypeText portable = portable_name(whole);
  if (portable.view() == name) return;
  throw Error(fmt::format(
      "compilers do not agree on the name of {}: specialise tailrace::type_name for it", whole));
}

void refuse_parts(std::size_t count) {
  throw Error(fmt::format("this message has {} parts, not one: {}", count,
                          count == 0 ? "was it sent already?" : "say which to read"));
}

Result<Buffer> allocate_elements(Node& node, const TypeInfo& info, std::size_t count,
                                 Deadline deadline) {
  std::size_t size = 0;
  if (!__builtin_mul_overflow(count, info.size, &size)) return node.allocate(size, deadline);
  return Result<>(Status::too_large,
                  fmt::format("the size of {} elements of {} overflows", count, info.name));
}

void truncate_elements(Buffer& buffer, const TypeInfo& info, std::size_t count) {
  if (count > buffer.size() / info.size) {
    throw Error(
        fmt::format("cannot keep {} elements of a span of {}", count, buffer.size() / info.size));
  }
  buffer.truncate(count * info.size);
}

void keep_written(Buffer& buffer, const TypeInfo& info, std::size_t used) {
  if (used > buffer.size()) {
    throw Error(fmt::format("the serialiser of {} asked for {} bytes, and says that it wrote {}",
                            info.name, buffer.size(), used));
  }
  if (used != buffer.size()) buffer.truncate(used);
}

}  // namespace tailrace::detail
