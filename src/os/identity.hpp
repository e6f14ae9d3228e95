#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace tailrace::os {

/// An id that no other object, in any process, is likely ever to have. Never 0.
std::uint64_t random_id();

/// As in "readout[4711]".
std::string process_label();

/// The same for processes that mean one directory, on one running kernel, by this path. It makes
/// the directory's parent if need be. 0 if that fails.
std::uint64_t directory_token(const std::string& path);

/// As directory_token(), for processes that also have one host name and one network. Containers and
/// network namespaces that share a directory are still different hosts.
std::uint64_t host_token(const std::string& domain_path);

/// Tells texts apart, though not against an adversary.
std::uint64_t fingerprint(std::string_view text) noexcept;

/// A file of up to 4 KiB. Throws Error if it is larger or unreadable, or if all users may read it.
std::string read_secret(const std::string& path);

/// The variable's value, or "" if it is not set.
std::string environment(const char* name);

}  // namespace tailrace::os
