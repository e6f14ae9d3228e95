#pragma once

#include <atomic>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <tailrace/node.hpp>
#include <vector>

namespace tailrace::detail {
struct PersistentAccess;
}  // namespace tailrace::detail

#pragma GCC visibility push(default)

/// Named, versioned, read-only data, such as geometry and calibration, with one copy on a host. It
/// lasts while the domain's supervisor does, or else any of its nodes.
///
/// A name is up to 64 letters, digits, '_', '-' and '.', with no '.' first. Every call is
/// thread-safe, and throws Error for any other name, or if the domain's directory cannot be used.
namespace tailrace::persistent {

/// One version of a buffer. It never changes, and stays valid whatever becomes of the name, the
/// node or the publisher.
class Snapshot {
 public:
  /// Versions count from 1. An empty Snapshot has 0.
  std::uint64_t version() const noexcept { return version_; }
  /// The header that it was published with, and its bytes. These start on a page boundary, and can
  /// be sliced and sent with no copy.
  Part& part() noexcept { return part_; }
  const Part& part() const noexcept { return part_; }
  std::span<const std::byte> view() const { return part_.payload.view(); }

  /// Whether a newer version has reached the node. It only reads memory.
  bool superseded() const noexcept {
    return latest_ && latest_->load(std::memory_order_relaxed) > version_;
  }

 private:
  friend struct detail::PersistentAccess;

  Part part_;
  std::uint64_t version_ = 0;
  std::shared_ptr<const std::atomic<std::uint64_t>> latest_;
};

/// What list() says of a buffer.
struct Entry {
  std::string name;
  std::uint64_t version = 0;
  std::size_t size = 0;
  Header header{};
};

/// Makes a copy of the bytes the name's next version, and returns its number. From then on the data
/// does not depend on this process, and every get() gives that version or a newer one. It fails
/// with Status::too_large if the name is new and the domain has 128, or has used 4,096.
Result<std::uint64_t> publish(Node& node, std::string_view name, std::span<const std::byte> bytes,
                              const Header& header = {});
Result<std::uint64_t> publish(Node& node, std::string_view name, const Part& part);
/// The same with no copy: `fill` writes `size` bytes, which start as zeros, in their final place.
/// It must not keep a pointer to them. If it throws, nothing is published.
Result<std::uint64_t> publish(Node& node, std::string_view name, std::size_t size,
                              const std::function<void(std::span<std::byte>)>& fill,
                              const Header& header = {});

/// The current version. Waits for the name to be published.
Result<Snapshot> get(Node& node, std::string_view name, Deadline deadline = Deadline::never());
/// As get(), but waits for a version above `version`.
Result<Snapshot> get_newer(Node& node, std::string_view name, std::uint64_t version,
                           Deadline deadline = Deadline::never());

/// The domain's buffers, in order of name. Waits only to fetch what the node does not hold yet.
Result<std::vector<Entry>> list(Node& node, Deadline deadline = Deadline::never());

/// The value says whether there was such a buffer; the Result is true either way. Snapshots of it
/// stay valid, and if the name is published again its versions go on rising.
Result<bool> remove(Node& node, std::string_view name);

}  // namespace tailrace::persistent
#pragma GCC visibility pop
