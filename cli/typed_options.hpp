#pragma once

#include <CLI/CLI.hpp>
#include <string>
#include <tailrace/options.hpp>

namespace tailrace {

/// An option whose value is spelt as it would be in a topology.
template <class T>
CLI::Option* add_typed(CLI::App& command, const std::string& name, T& value, const char* help) {
  const auto parse = [name, &value](const std::string& text) {
    try {
      detail::parse_option(text, value);
    } catch (const InputError& error) {
      throw CLI::ValidationError(name, error.what());
    }
  };
  return command.add_option_function<std::string>(name, parse, help);
}

/// As add_typed(), for a number that is at least 1.
template <class T>
CLI::Option* add_positive(CLI::App& command, const std::string& name, T& value, const char* help) {
  const auto check = [](const std::string& text) -> std::string {
    T number = 0;
    try {
      detail::parse_option(text, number);
    } catch (const InputError& error) {
      return error.what();
    }
    return number == 0 ? "it must be 1 or more" : "";
  };
  return add_typed(command, name, value, help)->check(check)->type_name("N");
}

}  // namespace tailrace
