#include "os/exec.hpp"

#include <sys/prctl.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>

#include "os/identity.hpp"
#include "os/process.hpp"
#include "os/text.hpp"

namespace tailrace::os {

std::string find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) return is_executable(name) ? name : "";
  std::string path = environment("PATH");
  if (path.empty()) path = "/bin:/usr/bin";
  for (std::size_t at = 0; at <= path.size();) {
    const std::size_t end = std::min(path.find(':', at), path.size());
    std::string candidate = end == at ? "." : path.substr(at, end - at);
    if (is_executable(candidate.append("/").append(name))) return candidate;
    at = end + 1;
  }
  return "";
}

void become(int parent, std::vector<std::string> words,
            const std::vector<std::pair<const char*, std::string>>& variables) {
  ::prctl(PR_SET_PDEATHSIG, SIGKILL);
  if (::getppid() != parent) throw Error("the process that started this one has gone");
  // NOLINTNEXTLINE(concurrency-mt-unsafe): there is no other thread
  for (const auto& [name, value] : variables) ::setenv(name, value.c_str(), 1);
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  ::execvp(argv[0], argv.data());
  fail("cannot start " + text::quoted(words[0]));
}

void ask_to_end(int child) noexcept {
  ::kill(-child, SIGTERM);
  ::kill(-child, SIGCONT);
}

}  // namespace tailrace::os
