#include "manual.hpp"

#include <CLI/CLI.hpp>
#include <cstdio>
#include <string>

namespace tailrace::cli {
namespace {

/// Text that roff shows as it is, with what stood between backquotes in bold.
std::string roff(std::string_view text) {
  std::string shown = text.starts_with('.') ? "\\&" : "";
  bool bold = false;
  for (const char letter : text) {
    if (letter == '`') {
      bold = !bold;
      shown += bold ? "\\fB" : "\\fR";
    } else if (letter == '-') {
      shown += "\\-";
    } else if (letter == '\\') {
      shown += "\\e";
    } else if (letter == '\'') {
      shown += "\\(aq";
    } else {
      shown += letter == '\n' ? ' ' : letter;
    }
  }
  return shown;
}

/// As in "--domain NAME".
std::string spelling(const CLI::Option& option) {
  if (!option.nonpositional()) return "\\fI" + roff(option.get_name(true)) + "\\fR";
  std::string words = "\\fB" + roff(option.get_name(false, true)) + "\\fR";
  if (option.get_items_expected_max() > 0) words += " \\fI" + roff(option.get_type_name()) + "\\fR";
  return words;
}

std::string section(const CLI::App& command, const std::string& name) {
  std::string usage;
  std::string entries;
  bool has_more = false;
  for (const CLI::Option* option : command.get_options()) {
    if (option == command.get_help_ptr() || option->get_group().empty()) continue;
    if (option->get_required()) {
      usage += " " + spelling(*option);
    } else if (option->nonpositional()) {
      has_more = true;
    } else {
      usage += " [" + spelling(*option) + "]";
    }
    entries += ".TP\n" + spelling(*option) + "\n" + roff(option->get_description()) + ".\n";
  }
  return ".SS " + roff(name) + "\n\\fB" + roff(name) + "\\fR" + (has_more ? " [options]" : "") +
         usage + "\n.PP\n" + roff(command.get_description()) + ".\n" + entries;
}

std::string sections(const CLI::App& parent, const std::string& name) {
  std::string all;
  for (const CLI::App* command : parent.get_subcommands({})) {
    if (command->get_group().empty()) continue;
    const std::string full_name = name + " " + command->get_name();
    all += section(*command, full_name) + sections(*command, full_name);
  }
  return all;
}

}  // namespace

int print_manual(const CLI::App& app) {
  return std::fputs(sections(app, app.get_name()).c_str(), stdout) < 0 ? 1 : 0;
}

}  // namespace tailrace::cli
