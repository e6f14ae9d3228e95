// One rank of a job. It takes the steps that its arguments name, in order, and prints what it sees.

#include <dlfcn.h>
#include <unistd.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iostream>
#include <tailrace/error.hpp>
#include <vector>

#include "cluster/launcher.hpp"
#include "os/process.hpp"

namespace {

using tailrace::Error;
using tailrace::detail::Launcher;

std::vector<std::unique_ptr<Launcher>> launchers;

void say(const std::string& line) { std::cout << line + '\n' << std::flush; }

/// Every rank gets what every rank has put.
void exchange(Launcher& launcher, const std::string& key) {
  const auto bytes_of = [&](std::uint32_t rank) {
    return key + std::string(std::size_t{3000} * rank, '\0') + "\xff";
  };
  launcher.put(key, tailrace::os::host_name());
  launcher.put(key + ".bytes", bytes_of(launcher.rank()));
  launcher.put(key + ".empty", "");
  launcher.fence();
  std::string line = key + " " + std::to_string(launcher.rank()) + ":";
  for (std::uint32_t rank = 0; rank < launcher.size(); ++rank) {
    line += " " + launcher.get(rank, key);
    if (launcher.get(rank, key + ".bytes") != bytes_of(rank)) throw Error("the bytes differ");
    if (!launcher.get(rank, key + ".empty").empty()) throw Error("an empty value grew");
  }
  launcher.fence();
  say(line);
}

template <class... Arguments>
void call_mpi(const char* name, Arguments... arguments) {
  if (reinterpret_cast<int (*)(Arguments...)>(::dlsym(RTLD_DEFAULT, name))(arguments...) != 0) {
    throw Error(name + std::string(" failed"));
  }
}

/// Which signals the process catches, and which its other threads block.
void show_signals() {
  for (const auto& task : std::filesystem::directory_iterator("/proc/self/task")) {
    const bool first = task.path().filename() == std::to_string(::getpid());
    std::ifstream status(task.path() / "status");
    for (std::string line; std::getline(status, line);) {
      if (line.starts_with(first ? "SigCgt" : "SigBlk")) say(line);
    }
  }
}

void take_step(const std::string& step) {
  if (step == "find") {
    launchers.push_back(Launcher::find());
    if (!launchers.back()) say("no launcher");
  } else if (step == "leave") {
    launchers.pop_back();
  } else if (step == "absent") {
    Launcher& launcher = *launchers.back();
    for (const std::uint32_t rank : {0U, launcher.size()}) {
      try {
        launcher.get(rank, "absent");
      } catch (const Error& error) {
        say(error.what());
      }
    }
    launcher.fence();
  } else if (step == "signals") {
    show_signals();
  } else if (step == "child") {
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread runs a command
    if (std::system("ls -l /proc/self/fd/") != 0) throw Error("ls failed");
  } else if (step.starts_with("await=")) {
    say("waiting");
    while (!std::filesystem::exists(step.substr(6))) ::usleep(5000);
  } else if (step == "load") {
    // By hand, so that the program can also be one that has no MPI.
    if (::dlopen("libmpi.so.40", RTLD_NOW | RTLD_GLOBAL) == nullptr) throw Error("no Open MPI");
  } else if (step == "MPI_Init") {
    call_mpi("MPI_Init", nullptr, nullptr);
  } else if (step == "MPI_Barrier") {
    call_mpi("MPI_Barrier", ::dlsym(RTLD_DEFAULT, "ompi_mpi_comm_world"));
  } else if (step == "MPI_Finalize") {
    call_mpi("MPI_Finalize");
  } else {
    exchange(*launchers.back(), step);
  }
}

}  // namespace

int main(int argc, char** argv) {
  int status = 0;
  try {
    for (int at = 1; at < argc; ++at) take_step(argv[at]);
  } catch (const Error& error) {
    say(error.what());
    status = 1;
  }
  launchers.clear();
  return status;
}
