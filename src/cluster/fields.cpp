#include "cluster/fields.hpp"

namespace tailrace::detail::fields {

void Writer::number(std::uint64_t value) {
  for (; value >= 0x80; value >>= 7U) bytes.push_back(static_cast<char>(value | 0x80U));
  bytes.push_back(static_cast<char>(value));
}

void Writer::write(const std::string& text) {
  number(text.size());
  bytes += text;
}

void Reader::require(bool well_formed) {
  if (!well_formed) throw Error("a malformed message came to or from a supervisor");
}

std::uint64_t Reader::number() {
  std::uint64_t value = 0;
  for (unsigned shift = 0;; shift += 7) {
    require(!left.empty() && shift < 64);
    const auto byte = static_cast<unsigned char>(left.front());
    left.remove_prefix(1);
    value |= std::uint64_t{byte & 0x7FU} << shift;
    if (byte < 0x80) return value;
  }
}

std::size_t Reader::length() {
  const std::uint64_t count = number();
  require(count <= left.size());
  return count;
}

void Reader::read(std::string& text) {
  const std::size_t size = length();
  text = left.substr(0, size);
  left.remove_prefix(size);
}

}  // namespace tailrace::detail::fields
