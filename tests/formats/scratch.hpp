#pragma once

#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <string>
#include <string_view>

namespace tailrace::formats {

inline std::string contents_of(const std::string& path) {
  std::ostringstream contents;
  contents << std::ifstream(path, std::ios::binary).rdbuf();
  return contents.str();
}

/// A directory for one test's files.
class Scratch {
 public:
  Scratch() {
    if (::mkdtemp(directory_.data()) == nullptr) throw std::runtime_error("no " + directory_);
  }
  Scratch(const Scratch&) = delete;
  Scratch& operator=(const Scratch&) = delete;
  ~Scratch() { std::filesystem::remove_all(directory_); }

  const std::string& directory() const { return directory_; }
  std::string path(const std::string& name) const { return directory_ + "/" + name; }

  /// Makes or replaces a file, and returns its path.
  std::string write(const std::string& name, std::string_view contents) const {
    // Truncating a file instead would make ext4 wait for the disk.
    std::filesystem::remove(path(name));
    std::ofstream(path(name), std::ios::binary) << contents;
    return path(name);
  }

 private:
  std::string directory_ = testing::TempDir() + "tailrace-test-XXXXXX";
};

}  // namespace tailrace::formats
