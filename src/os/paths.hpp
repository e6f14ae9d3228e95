#pragma once

#include <string>
#include <vector>

namespace tailrace::os {

/// The paths that a pattern of glob(7) matches.
std::vector<std::string> matching_paths(const std::string& pattern);

/// Makes the directories that a file's path leads through. Throws SystemError.
void make_directories_for(const std::string& path);

/// Throws SystemError, unless the file is absent.
void remove_file(const std::string& path);

}  // namespace tailrace::os
