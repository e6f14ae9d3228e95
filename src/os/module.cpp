#include "os/module.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>
#include <tailrace/error.hpp>

namespace tailrace::os {

// NOLINTBEGIN(concurrency-mt-unsafe): a library that reads only the environment leaves no other way
Module::Module(const char* file, const char* remedy, std::initializer_list<Setting> settings)
    : file_(file) {
  for (const auto& [name, value] : settings) ::setenv(name, value, 0);
  handle_ = ::dlopen(file, RTLD_NOW | RTLD_GLOBAL | RTLD_NODELETE);
  if (handle_ == nullptr) throw Error(fmt::format("{}; {}", ::dlerror(), remedy));
}
// NOLINTEND(concurrency-mt-unsafe)

void* Module::find(const char* symbol) const {
  void* const address = ::dlsym(handle_, symbol);
  if (address == nullptr) throw Error(fmt::format("{} is too old: it lacks {}", file_, symbol));
  return address;
}

}  // namespace tailrace::os
