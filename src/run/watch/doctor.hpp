#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace tailrace::runner {

struct Finding {
  enum Grade : std::uint8_t {
    ok,
    note,     ///< It matters only to those who use some feature.
    warning,  ///< It is likely to get in the way of an ordinary run.
    failure,  ///< No run can work.
  };

  std::string check;
  Grade grade = ok;
  std::string found;
  std::string remedy{};
};

/// These only read. They send nothing, and change nothing outside this process.
std::vector<Finding> check_limits();
std::vector<Finding> check_network();

/// `tailrace doctor`. Returns 1 if there is a failure.
int run_doctor(bool json);

/// The file's text without its last newline; "" if it cannot be read.
std::string read_setting(const std::string& path);

}  // namespace tailrace::runner
