#include "reorg/terms.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "memory/small_block.hpp"
#include "os/text.hpp"

namespace tailrace::detail::reorg {
namespace {

constexpr std::uint64_t notes_version = 1;

/// Numbers take seven bits to a byte, so that a hello is only a few inline parts.
struct Writer {
  void number(std::uint64_t value) {
    for (; value >= 0x80U; value >>= 7U) bytes += static_cast<char>(value | 0x80U);
    bytes += static_cast<char>(value);
  }
  void text(std::string_view value) {
    number(value.size());
    bytes += value;
  }
  void spread(const std::optional<Spread>& given) {
    number(given ? given->ranks() : 0);
    if (!given) return;
    const Distribution& distribution = given->distribution();
    number(distribution.dimensions().size());
    for (const Dimension& each : distribution.dimensions()) {
      for (const std::uint64_t field :
           {each.extent, std::uint64_t(each.split), std::uint64_t{each.ranks}, each.minimum,
            each.multiple, each.block, each.before.size, std::uint64_t(each.before.edge),
            each.after.size, std::uint64_t(each.after.edge), each.padding}) {
        number(field);
      }
    }
    for (const std::size_t dimension : distribution.layout().order) number(dimension);
    number(distribution.layout().alignment);
  }

  std::string bytes;
};

struct Reader {
  template <class T = std::uint64_t>
  T number(std::uint64_t most = ~std::uint64_t{0}) {
    std::uint64_t value = 0;
    for (unsigned shift = 0; shift < 64 && !bytes.empty(); shift += 7) {
      const auto byte = static_cast<std::uint8_t>(bytes.front());
      bytes.remove_prefix(1);
      value |= std::uint64_t{byte & 0x7fU} << shift;
      if (byte >= 0x80U) continue;
      if (value > most) break;
      return static_cast<T>(value);
    }
    throw Error("it sent a malformed greeting");
  }
  std::string text() {
    const std::size_t size = number(bytes.size());
    std::string value = text::printable(bytes.substr(0, size));
    bytes.remove_prefix(std::min(size, bytes.size()));
    return value;
  }
  std::optional<Spread> spread(std::size_t element_size) {
    const std::size_t ranks = number(rank_limit);
    if (ranks == 0) return std::nullopt;
    std::vector<Dimension> dimensions(number(dimension_limit));
    for (Dimension& each : dimensions) {
      each = {number(),
              number<Split>(255),
              number<std::uint32_t>(rank_limit),
              number(),
              number(),
              number(),
              {number(), number<Edge>(255)},
              {number(), number<Edge>(255)},
              number()};
    }
    LocalLayout layout;
    while (layout.order.size() < dimensions.size()) layout.order.push_back(number());
    layout.alignment = number();
    return Spread(Distribution(std::move(dimensions), std::move(layout)), ranks, element_size);
  }

  std::string_view bytes;
};

Message in_small_parts(Note note, std::uint64_t frame, std::string_view bytes) {
  Message message;
  do {
    const std::size_t size = std::min(bytes.size(), inline_limit);
    Buffer part;
    std::byte* const room = SmallBlock::Cache::take()->fill(part, size, true);
    std::copy_n(bytes.begin(), size, reinterpret_cast<char*>(room));
    message.add({.frame = frame, .index = static_cast<std::uint32_t>(note)}, std::move(part));
    bytes.remove_prefix(size);
  } while (!bytes.empty());
  return message;
}

std::string spelled(const std::optional<Spread>& spread) {
  Writer writer;
  writer.spread(spread);
  return writer.bytes;
}

const Spread& either(const Terms& terms) {
  return *terms.spreads[terms.spreads[Side::sending] ? Side::sending : Side::receiving];
}

std::string array_of(const Terms& terms) {
  return fmt::format("{} elements of {}{}{} bytes",
                     describe(terms.shape(), either(terms).distribution().dimensions().size()),
                     terms.element, terms.element.empty() ? "" : ", ", terms.element_size);
}

}  // namespace

std::string describe(const Shape& shape, std::size_t dimensions) {
  std::string text;
  for (std::size_t i = 0; i < dimensions; ++i) {
    text += fmt::format("{}{}", i == 0 ? "" : " x ", shape[i]);
  }
  return text;
}

Shape Terms::shape() const noexcept {
  Shape shape{};
  const auto dimensions = either(*this).distribution().dimensions();
  for (std::size_t i = 0; i < dimensions.size(); ++i) shape[i] = dimensions[i].extent;
  return shape;
}

std::string Terms::disagreement(const std::string& name, const Terms& other,
                                const std::string& others_name) const {
  if (array_of(*this) != array_of(other)) {
    return fmt::format("{} has {}, but {} has {}", name, array_of(*this), others_name,
                       array_of(other));
  }
  if (static_only != other.static_only) {
    return fmt::format("{} is static_only, but {} is not", static_only ? name : others_name,
                       static_only ? others_name : name);
  }
  if (roster != other.roster) {
    return fmt::format("{} and {} disagree on which ranks are on which side", name, others_name);
  }
  for (const Side side : both_sides) {
    if (spreads[side] && other.spreads[side] &&
        spelled(spreads[side]) != spelled(other.spreads[side])) {
      return fmt::format("{} and {} disagree on the distribution of the {} side", name, others_name,
                         to_string(side));
    }
  }
  return "";
}

Message encode(const Hello& hello) {
  Writer writer;
  const Terms& terms = hello.terms;
  for (const std::uint64_t field :
       {notes_version, hello.number, hello.echo, std::uint64_t{hello.buffers},
        hello.staging[Side::sending], hello.staging[Side::receiving], terms.element_size,
        std::uint64_t{terms.static_only}, terms.roster}) {
    writer.number(field);
  }
  writer.text(hello.node);
  writer.text(terms.element);
  for (const Side side : both_sides) writer.spread(terms.spreads[side]);
  return in_small_parts(Note::hello, 0, writer.bytes);
}

Message encode_abort(Status status, std::string_view reason) {
  constexpr std::size_t longest = 2048;
  return in_small_parts(Note::abort, static_cast<std::uint64_t>(status), reason.substr(0, longest));
}

std::string text_of(const Message& message) {
  std::string bytes;
  for (const Part& part : message) {
    bytes.append(reinterpret_cast<const char*>(part.payload.view().data()), part.payload.size());
  }
  return bytes;
}

Hello decode_hello(const Message& message) {
  const std::string bytes = text_of(message);
  Reader reader{bytes};
  if (reader.number() != notes_version) throw Error("it is of another version of Tailrace");
  Hello hello;
  Terms& terms = hello.terms;
  hello.number = reader.number();
  hello.echo = reader.number();
  hello.buffers = reader.number<std::uint32_t>(buffer_limit);
  for (const Side side : both_sides) hello.staging[side] = reader.number();
  terms.element_size = reader.number(std::uint64_t{1} << 40U);
  terms.static_only = reader.number<bool>(1);
  terms.roster = reader.number();
  hello.node = reader.text();
  terms.element = reader.text();
  for (const Side side : both_sides) terms.spreads[side] = reader.spread(terms.element_size);
  if (terms.element_size == 0 || !(terms.spreads[Side::sending] || terms.spreads[Side::receiving]))
    throw Error("it described no array");
  return hello;
}

}  // namespace tailrace::detail::reorg
