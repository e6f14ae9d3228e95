#include "run/document.hpp"

#include <fmt/core.h>
#include <toml++/toml.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <memory>
#include <sstream>

#include "os/fd.hpp"
#include "os/identity.hpp"
#include "os/text.hpp"

namespace tailrace::runner {
namespace {

std::string read_text(const std::string& path) {
  constexpr std::size_t size_limit = std::size_t{16} << 20U;
  constexpr std::size_t step = 65536;
  const auto unreadable = [&](int code) {
    return InputError(os::SystemError("cannot read " + text::quoted(path), code).what());
  };
  const std::unique_ptr<std::FILE, int (*)(std::FILE*)> file(std::fopen(path.c_str(), "rbe"),
                                                             &std::fclose);
  if (!file) throw unreadable(errno);
  std::string text;
  while (std::feof(file.get()) == 0) {
    const std::size_t size = text.size();
    if (size > size_limit) {
      throw InputError(fmt::format("{} is over {}, too large to be a topology", text::quoted(path),
                                   text::bytes(size_limit)));
    }
    text.resize(size + step);
    text.resize(size + std::fread(&text[size], 1, step, file.get()));
    if (std::ferror(file.get()) != 0) throw unreadable(errno);
  }
  return text;
}

std::string scalar_text(const toml::node& node) {
  if (const auto* string = node.as_string()) return string->get();
  if (const auto* integer = node.as_integer()) return std::to_string(integer->get());
  if (const auto* real = node.as_floating_point()) return fmt::format("{}", real->get());
  std::ostringstream written;
  written << toml::toml_formatter(node);
  return written.str();
}

class Reader {
 public:
  Reader(const std::string& path, Mistakes& mistakes) : path_(path), mistakes_(mistakes) {}

  Place place_at(const toml::source_region& region) const {
    if (flag_) return *flag_;
    const std::uint32_t line = std::max<std::uint32_t>(region.begin.line, 1);
    return {fmt::format("{}:{}", path_, line), line};
  }

  Document read(const toml::table& root) {
    Document document;
    for (const auto& [key, node] : root) {
      if (key == "device") {
        read_devices(node, document);
      } else if (key == "channel") {
        read_channels(node, document);
      } else if (key == "runs" && node.is_table()) {
        document.runs = flatten("", *node.as_table());
      } else if (key == "runs") {
        mistakes_.add(place_at(node.source()), "numbered runs take a table, headed [runs]");
      } else {
        mistakes_.add(place_at(key.source()),
                      "unknown key " + text::quoted(key.str()) + " at the top of the file" +
                          text::suggestion(key.str(), {"device", "channel", "runs"}));
      }
    }
    std::ranges::sort(document.devices, {}, [](const Table& table) { return table.place.line; });
    return document;
  }

  void apply(const std::string& assignment, Document& document) {
    flag_ = Place{"--set " + assignment, 0};
    const std::size_t dot = assignment.find('.');
    const std::size_t equals = assignment.find('=');
    if (equals == std::string::npos || dot == std::string::npos || dot + 1 >= equals) {
      return mistakes_.add(*flag_, "expected DEVICE.KEY=VALUE, as in --set builder.replicas=2");
    }
    const std::string name = assignment.substr(0, dot);
    const auto device = std::ranges::find(document.devices, name, &Table::name);
    if (device == document.devices.end()) {
      std::vector<std::string> names(document.devices.size());
      std::ranges::transform(document.devices, names.begin(), &Table::name);
      return mistakes_.add(*flag_,
                           "unknown device " + text::quoted(name) + text::suggestion(name, names));
    }
    const std::string key = assignment.substr(dot + 1, equals - dot - 1);
    std::erase_if(device->values, [&](const auto& old) { return keys_overlap(old.first, key); });
    add(key, *parse_value(assignment.substr(equals + 1)).get("value"), *device);
  }

 private:
  static toml::table parse_value(const std::string& text) {
    toml::table as_typed{{"value", text}};
    try {
      toml::table parsed = toml::parse("value = " + text);
      return parsed.size() == 1 ? parsed : as_typed;
    } catch (const toml::parse_error&) {
      return as_typed;
    }
  }

  void read_devices(const toml::node& node, Document& document) {
    constexpr const char* form = "each device is a table with a name, as in [device.readout]";
    if (!node.is_table()) return mistakes_.add(place_at(node.source()), form);
    for (const auto& [name, device] : *node.as_table()) {
      if (device.is_table()) {
        document.devices.push_back(flatten(std::string(name.str()), *device.as_table()));
      } else {
        mistakes_.add(place_at(name.source()), form);
      }
    }
  }

  void read_channels(const toml::node& node, Document& document) {
    constexpr const char* form = "each channel is a table headed [[channel]], in double brackets";
    if (!node.is_array()) return mistakes_.add(place_at(node.source()), form);
    for (const toml::node& channel : *node.as_array()) {
      if (channel.is_table()) {
        document.channels.push_back(flatten("", *channel.as_table()));
      } else {
        mistakes_.add(place_at(channel.source()), form);
      }
    }
  }

  Table flatten(std::string name, const toml::table& source) {
    Table table{std::move(name), place_at(source.source()), {}};
    for (const auto& [key, node] : source) add(std::string(key.str()), node, table);
    return table;
  }

  void add(const std::string& key, const toml::node& node, Table& table) {
    Value value{{}, place_at(node.source())};
    if (const toml::table* inner = node.as_table()) {
      if (inner->empty()) mistakes_.add(value.place, text::quoted(key) + " is an empty table");
      for (const auto& [name, item] : *inner) add(key + "." + std::string(name.str()), item, table);
      return;
    }
    if (const toml::array* list = node.as_array()) {
      value.setting.list = true;
      for (const toml::node& item : *list) {
        if (!item.is_value()) {
          return mistakes_.add(value.place, "the list " + text::quoted(key) +
                                                " may hold only strings, numbers and booleans");
        }
        value.setting.values.push_back(scalar_text(item));
      }
    } else {
      value.setting.values.push_back(scalar_text(node));
    }
    table.values[key] = std::move(value);
  }

  const std::string& path_;
  Mistakes& mistakes_;
  std::optional<Place> flag_;  // Set once the file has been read.
};

}  // namespace

std::uint64_t Document::fingerprint() const {
  std::string all;
  const auto add = [&](const std::string& word) { all += fmt::format("{}:{}", word.size(), word); };
  for (const std::vector<Table>* tables : {&devices, &channels}) {
    for (const Table& table : *tables) {
      add("[" + table.name);
      for (const auto& [key, value] : table.values) {
        add("=" + key);
        std::ranges::for_each(value.setting.values, add);
      }
    }
  }
  if (runs) add("[runs");
  return os::fingerprint(all);
}

Assignment read_assignment(const std::string& text) {
  Document document{{{text.substr(0, text.find('.')), {}, {}}}, {}};
  Mistakes mistakes;
  Reader(text, mistakes).apply(text, document);
  Table& table = document.devices.front();
  if (mistakes.any() || table.values.size() != 1) {
    throw InputError(
        "expected DEVICE.KEY=VALUE with one value or a list, as in relay.delay=2ms, not " +
        text::quoted(text));
  }
  return {table.name, table.values.begin()->first, std::move(table.values.begin()->second.setting)};
}

bool keys_overlap(const std::string& a, const std::string& b) {
  return a == b || a.starts_with(b + ".") || b.starts_with(a + ".");
}

const Place& Table::place_of(const std::string& key) const {
  for (const std::string& wanted : {key, key.substr(0, key.rfind('.'))}) {
    for (const auto& [other, value] : values) {
      if (keys_overlap(other, wanted)) return value.place;
    }
  }
  return place;
}

std::optional<Document> read_document(const std::string& path,
                                      const std::vector<std::string>& overrides,
                                      Mistakes& mistakes) {
  Reader reader(path, mistakes);
  try {
    std::string written = read_text(path);
    Document document = reader.read(toml::parse(written));
    if (!written.ends_with('\n')) written += '\n';
    for (const std::string& assignment : overrides) {
      reader.apply(assignment, document);
      written += "# --set " + text::printable(assignment) + "\n";
    }
    document.text = std::move(written);
    return document;
  } catch (const toml::parse_error& error) {
    mistakes.add(reader.place_at(error.source()),
                 fmt::format("not valid TOML at column {}: {}", error.source().begin.column,
                             error.description()));
    return std::nullopt;
  }
}

}  // namespace tailrace::runner
