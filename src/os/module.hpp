#pragma once

#include <initializer_list>
#include <string>
#include <utility>

namespace tailrace::os {

/// A shared library that is loaded at run time, and stays for good.
class Module {
 public:
  using Setting = std::pair<const char*, const char*>;

  /// First puts those `settings` in the environment that are not there. Throws Error, ending with
  /// `remedy`, if the library cannot be loaded.
  Module(const char* file, const char* remedy, std::initializer_list<Setting> settings);

  /// Throws Error if it has no such symbol.
  void* find(const char* symbol) const;

 private:
  std::string file_;
  void* handle_;
};

}  // namespace tailrace::os
