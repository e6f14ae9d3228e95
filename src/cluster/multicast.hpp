#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

namespace tailrace::detail {

/// Messages from one host to many in one transmission, through NORM, which is loaded on first use
/// and repairs losses. A message arrives whole, at most once and only if it is the run's own; but
/// it may be out of order, or never come. No call blocks. One thread at a time.
class Multicast {
 public:
  /// In the organisation-local scope.
  static constexpr const char* default_group = "239.192.84.82:7584";
  static constexpr std::size_t message_limit = std::size_t{64} << 20U;
  /// The pace is at most this, and a message waits for those before it.
  static constexpr std::size_t bytes_a_second = std::size_t{32} << 20U;

  struct Terms {
    std::string group;    ///< GROUP:PORT, in IPv4. Other runs may use it too.
    std::string address;  ///< This host's, on the interface to use. It has no port.
    std::string key;      ///< Every message is signed with it, and with `run`.
    std::uint64_t run = 0;
    std::uint32_t rank = 0;  ///< Rank 0 sends, and the others receive.
    bool encrypt = false;    ///< Messages are also kept secret, with AES-256-GCM.
  };

  /// Throws InputError, with the cause, unless this is a multicast GROUP:PORT.
  static void check_group(const std::string& group);
  /// Throws Error, with the remedy, if NORM is not installed or the group cannot be joined.
  static std::unique_ptr<Multicast> join(const Terms& terms);
  /// What is still queued is never sent.
  virtual ~Multicast() = default;

  /// Watched for edges. After one, call receive() until it gives nothing: on the sender too.
  virtual int descriptor() const noexcept = 0;
  /// Returns false if it cannot be taken, as when it is too large or too much is queued.
  virtual bool send(const std::string& message) = 0;
  virtual std::optional<std::string> receive() = 0;
};

}  // namespace tailrace::detail
