#include "device/fairmq/json_tree.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <sstream>

#include "os/file.hpp"
#include "os/text.hpp"

namespace tailrace::detail::fairmq {
namespace {

/// Takes the parser's events. It sees how far the parser has read, which no document would keep.
class TreeBuilder {
 public:
  TreeBuilder(const std::string& path, const std::string& text)
      : path_(path), text_(text), stream_(text) {}

  JsonTree build() {
    nlohmann::json::sax_parse(stream_, this, nlohmann::json::input_format_t::json, true, true);
    return std::move(open_.front().children.front());
  }

  bool null() { return add(""); }
  bool boolean(bool value) { return add(value ? "true" : "false"); }
  bool number_integer(std::int64_t value) { return add(std::to_string(value)); }
  bool number_unsigned(std::uint64_t value) { return add(std::to_string(value)); }
  bool number_float(double /*value*/, const std::string& spelling) { return add(spelling); }
  bool string(std::string& value) { return add(std::move(value)); }
  bool binary(nlohmann::json::binary_t& /*value*/) { return add(""); }
  bool start_object(std::size_t /*size*/) { return open(JsonTree::Shape::object); }
  bool start_array(std::size_t /*size*/) { return open(JsonTree::Shape::array); }
  bool end_object() { return close(); }
  bool end_array() { return close(); }
  bool key(std::string& value) {
    key_ = std::move(value);
    return true;
  }
  bool parse_error(std::size_t /*position*/, const std::string& /*token*/,
                   const std::exception& error) {
    constexpr std::size_t longest = 200;
    std::string_view why = error.what();
    for (const std::string_view lead : {"] ", ": ", " - "}) {
      if (const auto at = why.find(lead); at != std::string_view::npos) {
        why.remove_prefix(at + lead.size());
      }
    }
    // What it had read may not be text at all.
    fail("this is not JSON in UTF-8: " +
         text::printable(why.substr(0, std::min(why.find("; last read"), longest))));
  }

 private:
  [[noreturn]] void fail(const std::string& why) {
    throw InputError(fmt::format("{}:{}: {}", text::printable(path_), line(), why));
  }

  /// Of the last character that was read, which after a number may be the line's end.
  std::size_t line() {
    const auto read =
        static_cast<std::size_t>(stream_.rdbuf()->pubseekoff(0, std::ios::cur, std::ios::in));
    for (; counted_ + 1 < read; ++counted_) line_ += text_[counted_] == '\n' ? 1 : 0;
    return line_;
  }

  bool add(std::string value) {
    open_.back().children.push_back(
        {.key = std::exchange(key_, {}), .text = std::move(value), .line = line()});
    return true;
  }
  bool open(JsonTree::Shape shape) {
    constexpr std::size_t deepest = 100;
    if (open_.size() > deepest) fail(fmt::format("it is nested over {} deep", deepest));
    open_.push_back({.shape = shape, .key = std::exchange(key_, {}), .line = line()});
    return true;
  }
  bool close() {
    JsonTree whole = std::move(open_.back());
    open_.pop_back();
    open_.back().children.push_back(std::move(whole));
    return true;
  }

  const std::string& path_;
  const std::string& text_;
  std::istringstream stream_;
  std::vector<JsonTree> open_{1};
  std::string key_;
  std::size_t counted_ = 0;
  std::size_t line_ = 1;
};

}  // namespace

const JsonTree* JsonTree::find(std::string_view wanted) const {
  const auto found = std::ranges::find(children, wanted, &JsonTree::key);
  return found == children.end() ? nullptr : &*found;
}

JsonTree read_json(const std::string& path) {
  constexpr std::size_t largest = std::size_t{64} << 20U;
  const os::File file = os::File::for_reading(path);
  if (file.size() > largest) {
    throw InputError(file.name() + " is over 64 MiB, and so is no configuration");
  }
  std::string text(file.size(), '\0');
  file.read(0, std::as_writable_bytes(std::span(text)));
  return TreeBuilder(path, text).build();
}

}  // namespace tailrace::detail::fairmq
