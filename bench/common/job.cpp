#include "common/job.hpp"

#include <sched.h>

#include <algorithm>
#include <cstdio>
#include <stdexcept>

namespace bench {

Job::Job(int argc, char** argv) : words_(argv + 1, argv + argc) {}

std::string Job::text(std::string_view key) const {
  const std::string prefix = std::string(key) + '=';
  for (const std::string& word : words_) {
    if (word.starts_with(prefix)) return word.substr(prefix.size());
  }
  throw std::runtime_error(prefix + "VALUE is missing; ./dev bench starts this program");
}

std::size_t Job::number(std::string_view key) const { return std::stoull(text(key)); }

bool Job::has(std::string_view key) const {
  const std::string prefix = std::string(key) + '=';
  return std::ranges::any_of(words_, [&](const auto& word) { return word.starts_with(prefix); });
}

bool Job::is(std::string_view key, std::string_view value) const {
  return std::ranges::count(words_, std::string(key).append("=").append(value)) > 0;
}

void Job::pin(std::size_t role) const {
  std::string cpus = text("cpus");
  if (cpus == "any") return;
  for (; role > 0; --role) cpus.erase(0, cpus.find(',') + 1);
  cpu_set_t set;
  CPU_ZERO(&set);
  CPU_SET(std::stoul(cpus), &set);
  require(sched_setaffinity(0, sizeof set, &set) == 0, "cannot pin to the given CPU");
}

void report(double reading) {
  std::printf("reading %.9g\n", reading);
  std::fflush(stdout);
}

void fail(const char* what) { throw std::runtime_error(what); }

int run(int argc, char** argv, void (*contender)(const Job&)) {
  try {
    contender(Job(argc, argv));
    return 0;
  } catch (const std::exception& error) {
    std::fprintf(stderr, "%s: %s\n", argv[0], error.what());
    return 1;
  }
}

void relax(bool yield) {
  if (yield) {
    sched_yield();
  } else {
#if defined(__x86_64__)
    __builtin_ia32_pause();
#endif
  }
}

}  // namespace bench
