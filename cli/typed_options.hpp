#pragma once

#include <CLI/CLI.hpp>
#include <string>
#include <tailrace/error.hpp>
#include <tailrace/options.hpp>
#include <utility>
#include <vector>

namespace tailrace {

/// Has CLI11 report the InputError of a parser as a fault of that option.
template <class Parse>
auto checked(std::string name, const Parse& parse) {
  return [option = std::move(name), parse](const auto& given) {
    try {
      parse(given);
    } catch (const InputError& error) {
      throw CLI::ValidationError(option, error.what());
    }
  };
}

/// An option whose value is spelt as it would be in a topology.
template <class T>
CLI::Option* add_typed(CLI::App& command, const std::string& name, T& value, const char* help) {
  const auto parse = [&value](const std::string& text) { detail::parse_option(text, value); };
  return command.add_option_function<std::string>(name, checked(name, parse), help);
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

/// As add_typed(), for an option that may be repeated or take a list with commas.
template <class T>
CLI::Option* add_list(CLI::App& command, const std::string& name, std::vector<T>& values,
                      const char* help) {
  const auto parse = [&values](const std::vector<std::string>& texts) {
    for (const std::string& text : texts) detail::parse_option(text, values.emplace_back());
  };
  return command.add_option_function<std::vector<std::string>>(name, checked(name, parse), help)
      ->delimiter(',')
      ->allow_extra_args(false);
}

}  // namespace tailrace
