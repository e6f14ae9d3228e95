#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace tailrace::detail::net {

using Digest = std::array<std::byte, 32>;

/// A domain's secret. No key gives its bytes away, so they cannot end up in an error.
class Key {
 public:
  /// With "", the file that $TAILRACE_KEY_FILE names, or else no key. Throws Error if the file is
  /// unreadable, too short, or open to all users.
  explicit Key(std::string file);
  /// With "", no key.
  static Key of(std::string secret);
  /// What Key(file) would hold, for a supervisor to hand to its devices.
  static std::string secret_in(std::string file);

  explicit operator bool() const noexcept { return !secret_.empty(); }
  /// HMAC-SHA-256 of the label, a zero byte and the bytes.
  Digest sign(std::string_view label, std::span<const std::byte> bytes) const;

 private:
  Key() = default;

  std::string secret_;
};

Digest random_digest();
/// Takes the same time wherever they differ.
bool same_digest(const Digest& one, const Digest& other) noexcept;

}  // namespace tailrace::detail::net
