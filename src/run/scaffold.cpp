#include "run/scaffold.hpp"

#include <fmt/core.h>

#include <cctype>
#include <filesystem>
#include <span>
#include <string_view>
#include <system_error>
#include <tailrace/error.hpp>

#include "os/file.hpp"
#include "os/text.hpp"
#include "run/scaffold_files.hpp"

namespace tailrace::runner {
namespace {

/// The name goes unquoted into CMake, and becomes that of a program beside `tailrace`.
void check_project_name(const std::string& name) {
  constexpr std::size_t limit = 64;
  if (!text::is_plain_name(name, limit) || name.find('.') != std::string::npos ||
      std::isalpha(static_cast<unsigned char>(name[0])) == 0) {
    throw InputError(fmt::format(
        "{} cannot name a project: use up to {} letters, digits, '_' and '-', with a letter first",
        text::quoted(name), limit));
  }
  for (const char* taken :
       {"tailrace", "cmake", "all", "clean", "help", "edit_cache", "rebuild_cache"}) {
    if (text::lower_case(name) != taken) continue;
    throw InputError(text::quoted(name) + " cannot name a project: its build needs that name");
  }
}

void fill_in(std::string& text, std::string_view blank, std::string_view value) {
  for (std::size_t at = 0; (at = text.find(blank, at)) != std::string::npos; at += value.size()) {
    text.replace(at, blank.size(), value);
  }
}

void claim_directory(const std::filesystem::path& path) {
  std::error_code error;
  if (std::filesystem::create_directory(path, error)) return;
  const std::string shown = text::quoted(path.native());
  if (!error || error == std::errc::file_exists) {
    throw InputError(shown + " exists already; a new project needs a new directory");
  }
  throw InputError(fmt::format("cannot make the directory {}: {}", shown, error.message()));
}

}  // namespace

int make_project(const std::string& directory, const std::string& version) {
  const std::filesystem::path path = directory.substr(0, directory.find_last_not_of('/') + 1);
  const std::string name = path.filename();
  check_project_name(name);
  claim_directory(path);
  try {
    for (const ProjectFile& planned : project_files) {
      std::string text(planned.text);
      fill_in(text, "@NAME@", name);
      fill_in(text, "@VERSION@", version);
      os::File file = os::File::for_writing(path / planned.name, true);
      file.write(0, std::as_bytes(std::span(text)));
      file.sync_and_close();
    }
  } catch (const Error&) {
    std::error_code ignored;
    for (const ProjectFile& planned : project_files) {
      std::filesystem::remove(path / planned.name, ignored);
    }
    std::filesystem::remove(path, ignored);
    throw;
  }
  fmt::print(
      "Made {}. To build and run it, in that directory:\n\n"
      "  cmake -B build && cmake --build build\n"
      "  tailrace run topology.toml\n",
      text::quoted(path.native()));
  return 0;
}

}  // namespace tailrace::runner
