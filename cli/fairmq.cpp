#include "fairmq.hpp"

#include "device/fairmq/stand_in.hpp"
#include "os/signals.hpp"
#include "os/text.hpp"
#include "stock/catalogue.hpp"

namespace tailrace::cli {

void define_fairmq(CLI::App& app, std::string& configuration) {
  app.add_subcommand("import", "Print the topology that a FairMQ configuration describes")
      ->add_option("FILE", configuration, "The JSON file that --mq-config takes")
      ->required()
      ->type_name("");

  CLI::App& command = *app.add_subcommand(std::string(stand_in_command),
                                          "Run one stock device in a FairMQ device's place");
  const auto describe = [&](const char* name, const char* value, const char* help) {
    return command.add_option(name)->description(help)->type_name(value);
  };
  describe("TYPE", "", "The stock device; each of its options is --KEY VALUE")->required();
  describe("--id", "NAME", "The FairMQ device's id");
  describe("--mq-config", "FILE", "The JSON file that has its channels");
  describe("--config-key", "KEY", "Its entry in that file; by default its id");
  describe("--channel-config", "KEY=VALUE,...", "A channel, in place of that file");
  describe("--channel-port", "CHANNEL=PORT", "A channel's port; with none, it stays closed");
  describe("--memory", "SIZE", "The limit of its pool; default 1GiB");
  describe("--drain-timeout", "TIME",
           "Stop a drain in which nothing moves for so long; default 30s");
  command.callback([] { throw InputError("the device's TYPE comes first, before any option"); });
}

int stand_in(const std::string& type, const std::vector<std::string>& words) {
  std::vector<std::string> types;
  for (const stock::Entry& entry : stock::catalogue()) {
    types.emplace_back(entry.name);
    if (entry.name != type) continue;
    os::survive_failed_writes();
    return detail::fairmq::stand_in(entry.type, "tailrace", words);
  }
  throw InputError("unknown type " + text::quoted(type) + text::suggestion(type, types));
}

}  // namespace tailrace::cli
