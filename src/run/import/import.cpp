#include "run/import/import.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstdio>
#include <map>
#include <set>

#include "os/fd.hpp"
#include "os/text.hpp"
#include "run/console.hpp"
#include "run/import/chart.hpp"

namespace tailrace::runner {
namespace {

using detail::fairmq::DeviceConfig;

constexpr std::size_t longest_name = 64;

bool is_name(std::string_view word) {
  return text::is_plain_name(word, longest_name) && word.find('.') == std::string_view::npos;
}

/// A name that a topology allows, and that is not yet `taken`.
std::string take_name(std::string wanted, std::set<std::string>& taken) {
  std::ranges::replace_if(wanted, [](char letter) { return !is_name({&letter, 1}); }, '_');
  std::string name = wanted.substr(0, longest_name);
  for (std::size_t number = 2; !taken.insert(name).second; ++number) {
    const std::string suffix = fmt::format("-{}", number);
    name = wanted.substr(0, longest_name - suffix.size()) + suffix;
  }
  return name;
}

class Importer {
 public:
  explicit Importer(const std::string& path)
      : path_(path),
        devices_(detail::fairmq::read_config(path)),
        chart_(draw_chart(devices_)),
        inputs_(devices_.size()),
        outputs_(devices_.size()) {}

  std::string topology() {
    name_devices();
    for (const Chart::Arrow& arrow : chart_.arrows) {
      outputs_[arrow.from.device].channels.insert(arrow.from.channel);
      inputs_[arrow.to.device].channels.insert(arrow.to.channel);
    }
    std::string channels;
    for (const Chart::Arrow& arrow : chart_.arrows) channels += channel_table(arrow);
    std::vector<std::string> comments(devices_.size());
    for (const Chart::Note& note : chart_.notes) comments[note.device] += "# " + note.text + "\n";
    std::string all =
        "# Imported from FairMQ. Give each device its program as `command`, or a stock `type`.\n";
    for (std::size_t device = 0; device < devices_.size(); ++device) {
      all += fmt::format("\n{0}[device.{1}]\ncommand = [\"./{1}\"]\n", comments[device],
                         names_[device]);
    }
    return all + channels;
  }

  std::vector<std::string> warnings() const {
    std::vector<std::string> lines;
    lines.reserve(chart_.notes.size());
    for (const Chart::Note& note : chart_.notes) {
      lines.push_back(note.place + ": warning: " + note.text);
    }
    return lines;
  }

 private:
  /// A device's ports of one direction.
  struct Side {
    std::set<std::size_t> channels;
    std::set<std::string> taken;
    std::map<std::size_t, std::string> ports;  ///< Each channel's first.
  };

  void name_devices() {
    // Those that can keep their names do, whatever the others would become.
    std::set<std::string> taken;
    for (const DeviceConfig& device : devices_) {
      if (is_name(device.id)) taken.insert(device.id);
    }
    for (const DeviceConfig& device : devices_) {
      names_.push_back(is_name(device.id) ? device.id : take_name(device.id, taken));
      if (names_.back() == device.id) continue;
      chart_.notes.push_back({names_.size() - 1, text::printable(path_),
                              fmt::format("device {} is renamed {}", text::quoted(device.id),
                                          text::quoted(names_.back()))});
    }
  }

  const std::string& channel_name(Chart::End end) const {
    return devices_[end.device].channels[end.channel].name;
  }

  /// A device's only channel in or out is its usual port, so that a stock device can take its
  /// place.
  std::string new_port(Side& side, Chart::End end, const char* usual) const {
    const std::string port =
        take_name(side.channels.size() == 1 ? usual : channel_name(end), side.taken);
    side.ports.try_emplace(end.channel, port);
    return port;
  }

  std::string output_port(const Chart::Arrow& arrow) {
    Side& side = outputs_[arrow.from.device];
    const bool is_first = !side.ports.contains(arrow.from.channel);
    if (is_first && arrow.publishes) publishers_.insert(arrow.from);
    // One port can feed several devices only by publishing, and each of them once.
    const bool is_new_device = fed_.emplace(arrow.from, arrow.to.device).second;
    if (!is_first && arrow.publishes && publishers_.contains(arrow.from) && is_new_device) {
      return side.ports.at(arrow.from.channel);
    }
    const std::string port = new_port(side, arrow.from, "out");
    if (is_first) return port;
    const DeviceConfig& device = devices_[arrow.from.device];
    chart_.notes.push_back(
        {arrow.from.device, device.channels[arrow.from.channel].sockets.front().place,
         fmt::format("channel {} of {} has several receivers, so {} is fed from the further port "
                     "{}. To share work out as before, make them one device with `replicas`",
                     text::quoted(channel_name(arrow.from)), text::quoted(device.id),
                     text::quoted(names_[arrow.to.device]), text::quoted(port))});
    return port;
  }

  std::string channel_table(const Chart::Arrow& arrow) {
    Side& side = inputs_[arrow.to.device];
    if (!side.ports.contains(arrow.to.channel)) new_port(side, arrow.to, "in");
    const auto line = [&](const char* key, Chart::End end, const std::string& port,
                          const char* usual) {
      return fmt::format("{} = \"{}{}\"  # {}\n", key, names_[end.device],
                         port == usual ? "" : "." + port, text::printable(channel_name(end)));
    };
    return "\n[[channel]]\n" + line("from", arrow.from, output_port(arrow), "out") +
           line("to", arrow.to, side.ports.at(arrow.to.channel), "in") +
           (arrow.publishes ? "pattern = \"publish\"\n" : "");
  }

  const std::string path_;
  const std::vector<DeviceConfig> devices_;
  Chart chart_;
  std::vector<std::string> names_;
  std::vector<Side> inputs_;
  std::vector<Side> outputs_;
  std::set<Chart::End> publishers_;
  std::set<std::pair<Chart::End, std::size_t>> fed_;
};

}  // namespace

int import_topology(const std::string& path) {
  Console console;
  try {
    Importer importer(path);
    const std::string topology = importer.topology();
    console.show(importer.warnings());
    if (std::fputs(topology.c_str(), stdout) < 0 || std::fflush(stdout) != 0) {
      os::fail("cannot write the topology");
    }
    return 0;
  } catch (const InputError& error) {
    console.show({error.what()});
    return 2;
  }
}

}  // namespace tailrace::runner
