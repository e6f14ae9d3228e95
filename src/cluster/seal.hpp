#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>

#include "link/net/key.hpp"

namespace tailrace::detail {

/// Makes one sender's messages safe to carry where anyone may write. A sealed message is its number
/// in 8 bytes, low first; the body; and an HMAC-SHA-256 of both and of the run. A secret body is a
/// random nonce of 12 bytes, AES-256-GCM's output, and its tag of 16.
class Seal {
 public:
  /// The most that sealing adds.
  static constexpr std::size_t overhead = 8 + 12 + 16 + 32;
  /// A message that this many later ones have overtaken counts as a replay.
  static constexpr std::uint64_t window = 4096;

  Seal(const std::string& key, std::uint64_t run, bool encrypt);

  /// The same at every end of a run, and seldom in two runs. It is no secret.
  std::uint32_t mark() const;

  std::string close(std::string_view message);
  /// Nothing unless it is whole, of this run, and not opened before.
  std::optional<std::string> open(std::string_view sealed);

 private:
  net::Digest sign(std::string_view purpose, std::string_view bytes = {}) const;

  net::Key key_;
  std::uint64_t run_;
  bool encrypt_;
  std::uint64_t closed_ = 0;
  std::set<std::uint64_t> opened_;  // Those within the window.
};

}  // namespace tailrace::detail
