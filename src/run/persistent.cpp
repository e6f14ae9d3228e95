#include "run/persistent.hpp"

#include <fmt/core.h>

#include <cstdio>
#include <nlohmann/json.hpp>

#include "cluster/holder.hpp"
#include "formats/output.hpp"
#include "os/file.hpp"
#include "os/text.hpp"
#include "run/columns.hpp"

namespace tailrace::runner {
namespace {

using detail::Holder;

constexpr std::chrono::seconds wait_for_holders{5};

void check_usage(const PersistentOptions& options) {
  const std::vector<std::string> actions{"list", "put", "get", "remove"};
  const std::string& action = options.action;
  if (std::ranges::find(actions, action) == actions.end()) {
    throw InputError("unknown action " + text::quoted(action) + text::suggestion(action, actions));
  }
  const bool takes_name = action != "list";
  const bool takes_file = action == "put";
  if (options.name.empty() == takes_name || options.file.empty() == takes_file ||
      (options.json && takes_name)) {
    throw InputError(fmt::format("usage: tailrace persistent {} {}{} --domain NAME", action,
                                 takes_name ? "NAME" : "[--json]", takes_file ? " FILE" : ""));
  }
  if (takes_name) Holder::check_name(options.name);
}

[[noreturn]] void no_such_buffer(const PersistentOptions& options) {
  throw InputError(fmt::format("there is no persistent buffer {} in the domain {}",
                               text::quoted(options.name), text::quoted(options.domain)));
}

void list_buffers(Holder& holder, bool json) {
  auto buffers = nlohmann::ordered_json::array();
  Rows rows{{"name", "version", "size", "type"}};
  for (const detail::Edition& edition : holder.list(wait_for_holders).value()) {
    const std::uint64_t version = detail::version_of(edition.stamp);
    buffers.push_back({{"name", edition.name},
                       {"version", version},
                       {"bytes", edition.size},
                       {"type", edition.header.type}});
    rows.push_back({edition.name, std::to_string(version), text::bytes(edition.size),
                    std::to_string(edition.header.type)});
  }
  formats::put(stdout, json ? nlohmann::ordered_json{{"buffers", buffers}}.dump(2) + "\n"
                            : in_columns(rows, 1));
}

void put_buffer(Holder& holder, const PersistentOptions& options) {
  const os::File file = os::File::for_reading(options.file);
  const auto read = [&](std::span<std::byte> bytes) { file.read(0, bytes); };
  Result<Holder::Published> published =
      holder.publish(detail::make_edition(options.name, file.size(), read, {}));
  if (published.status() == Status::too_large) throw InputError(published.reason());
  if (!published.value().kept) {
    throw Error(fmt::format("nobody in the domain {} could take {}; all have ended or are paused",
                            text::quoted(options.domain), text::quoted(options.name)));
  }
  formats::put(stdout, fmt::format("{}\n", published->version));
}

void get_buffer(Holder& holder, const PersistentOptions& options) {
  if (!detail::is_published(holder.roster().current(options.name))) no_such_buffer(options);
  const detail::Edition edition = holder.get(options.name, 0, wait_for_holders).value().edition;
  if (edition.size == 0) return;
  const os::Mapping pages = os::Mapping::shared(edition.memory->file, edition.size, false);
  formats::put(stdout, formats::Bytes(pages.data(), pages.size()));
}

}  // namespace

int manage_persistent(const PersistentOptions& options) {
  check_usage(options);
  const os::DomainDirectory directory(options.domain);
  const auto holder =
      Holder::create(directory, std::make_shared<detail::Engine>(), detail::Holding::on_demand);
  // The engine may have the last handle, and the program would not wait for it to leave.
  const std::unique_ptr<Holder, void (*)(Holder*)> leaving(holder.get(),
                                                           [](Holder* it) { it->leave(); });
  if (!holder->roster().has_keeper()) {
    throw InputError(fmt::format("there is no run and no node in the domain {} (looked in {})",
                                 text::quoted(directory.name()), text::quoted(directory.path())));
  }
  if (options.action == "list") list_buffers(*holder, options.json);
  if (options.action == "put") put_buffer(*holder, options);
  if (options.action == "get") get_buffer(*holder, options);
  if (options.action == "remove" && !holder->remove(options.name).value()) no_such_buffer(options);
  if (std::fflush(stdout) != 0) os::fail("cannot write to standard output");
  return 0;
}

}  // namespace tailrace::runner
