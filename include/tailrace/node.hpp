#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <tailrace/channel.hpp>
#include <tailrace/network.hpp>

namespace tailrace::detail {
class NodeCore;
}  // namespace tailrace::detail

#pragma GCC visibility push(default)
namespace tailrace {

/// What a node's pool is made of.
enum class Memory : std::uint8_t {
  shared,  ///< Reaches other processes on this host with no copy.
  heap,    ///< For threads of one process. A local:// channel has to copy it.
};

struct NodeOptions {
  /// Nodes meet only within a domain. Empty means $TAILRACE_DOMAIN, or else "default".
  std::string domain{};
  /// What peers call this node in their errors. Empty means the program's name and process id.
  std::string name{};
  /// The pool's limit in bytes. Memory is committed only as it is used.
  std::size_t memory = std::size_t{1} << 30U;
  Memory pool = Memory::shared;
  /// The longest that a waiting call spins before it sleeps. It stops spinning while that fails.
  std::chrono::nanoseconds spin = std::chrono::microseconds(50);
  /// Holds the domains' sockets. Empty means $TAILRACE_DIR, or else /tmp/tailrace-UID.
  std::string directory{};
  NetworkOptions network{};
};

struct NodeStats {
  std::size_t bytes_allocated = 0;  ///< Of this node's pool, whoever holds them.
  std::size_t bytes_lent = 0;       ///< Sent to other processes, and not yet returned.
  std::size_t bytes_borrowed = 0;   ///< Received from other processes, and not yet returned.
  std::uint64_t bytes_copied = 0;   ///< Payload that the library had to copy, inline parts aside.
};

/// A process's membership of a domain: a pool, and the channels opened on it. Thread-safe.
///
/// An address is "local://NAME", between processes of one host; "inproc://NAME", between threads;
/// or "tcp://HOST:PORT/NAME" or "ucx://HOST:PORT/NAME", between hosts. A channel may have any
/// number of ends on either side, opened in any order. Opening one throws Error if the address is
/// malformed, or if a living end disagrees about the channel; over a network a later call may say
/// that instead.
class Node {
 public:
  explicit Node(const NodeOptions& options = {});
  Node(Node&& other) noexcept = default;
  Node& operator=(Node&& other) noexcept;
  ~Node();

  /// A writable buffer with unspecified contents, aligned to 64 bytes. Waits while the pool is
  /// full; the reason for a failure names who holds how much.
  Result<Buffer> allocate(std::size_t size, Deadline deadline = Deadline::never());
  Result<Buffer> try_allocate(std::size_t size) { return allocate(size, Deadline::immediate()); }

  /// Compresses the part straight into the pool, waiting for room, and marks it with flag::packed.
  /// One that is inline, is encoded already or does not shrink stays as it is, as on a failure.
  /// Throws Error if the codec has no such level.
  Result<> compress(Part& part, Compression compression, Deadline deadline = Deadline::never());
  /// Undoes that, for a receiver that opted out. A part without flag::packed stays as it is.
  Result<> decompress(Part& part, Deadline deadline = Deadline::never());

  /// Each message goes to one receiver that has credit.
  Sender push(std::string_view address, const SenderOptions& options = {});
  Receiver pull(std::string_view address, const ReceiverOptions& options = {});

  /// Each message goes, read-only, to every subscriber.
  Sender publish(std::string_view address, const SenderOptions& options = {});
  Receiver subscribe(std::string_view address, const ReceiverOptions& options = {});

  /// All messages with one frame id, from every sender, go to the same one of `receivers`.
  Sender push_by_frame(std::string_view address, std::uint32_t receivers,
                       const SenderOptions& options = {});
  /// Takes the frames of receiver `index`, counted from 0, of `receivers`.
  Receiver pull_by_frame(std::string_view address, std::uint32_t index, std::uint32_t receivers,
                         const ReceiverOptions& options = {});

  /// Closes every channel as its destructor would. It waits for no peer on this host, and for those
  /// on others no longer than `network.linger`. Blocked calls return Status::closed. Buffers stay
  /// valid.
  void close() noexcept;

  NodeStats stats() const;

 private:
  friend struct detail::ChannelAccess;
  explicit Node(std::shared_ptr<detail::NodeCore>& core) noexcept : core_(core) {}

  std::shared_ptr<detail::NodeCore> core_;
};

}  // namespace tailrace
#pragma GCC visibility pop
