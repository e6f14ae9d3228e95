#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <tailrace/persistent.hpp>

#include "channel/end.hpp"
#include "channel/node_core.hpp"
#include "cluster/holder.hpp"
#include "memory/block.hpp"
#include "os/text.hpp"

namespace tailrace {
namespace detail {
namespace {

/// A node's mapping of one version. As it goes, so do those of the nodes that it was sent to.
struct MappedEdition {
  explicit MappedEdition(std::shared_ptr<Segment> segment)
      : origin(std::make_shared<Origin>(std::move(segment), Leases{})) {}
  MappedEdition(const MappedEdition&) = delete;
  MappedEdition& operator=(const MappedEdition&) = delete;
  ~MappedEdition() { origin->retire(); }

  const std::shared_ptr<Origin> origin;
};

/// Stands behind the buffer of one get(), and the slices of it. It owns itself.
class EditionReader final : public BlockOwner {
 public:
  static Buffer open(const Edition& edition) {
    if (edition.size == 0) return BufferAccess::adopt(nullptr, nullptr, 0, false);
    auto* reader = new EditionReader(map(edition));
    return BufferAccess::adopt(&reader->block_, reader->origin_->segment().base(false),
                               edition.size, false);
  }

  void take_back(Block& /*block*/) noexcept override { delete this; }

 private:
  explicit EditionReader(std::shared_ptr<Origin> origin) : origin_(std::move(origin)) {
    block_.owner = this;
    block_.origin = origin_.get();
    block_.begin_use();
  }

  static std::shared_ptr<Origin> map(const Edition& edition) {
    EditionMemory& memory = *edition.memory;
    const std::lock_guard lock(memory.mutex);
    if (auto origin = memory.mapped.lock()) return origin;
    os::Fd file = os::duplicate(memory.file);
    if (!file) os::fail("cannot map the persistent buffer " + text::quoted(edition.name));
    const auto mapped = std::make_shared<MappedEdition>(
        Segment::over_file(std::move(file), {.size = edition.size}));
    std::shared_ptr<Origin> origin(mapped, mapped->origin.get());
    memory.mapped = origin;
    return origin;
  }

  const std::shared_ptr<Origin> origin_;
  Block block_;
};

/// A shortage is a status, as everywhere on the data path. Any other failure is one of set-up.
template <class Call>
auto with_holder(Node& node, Call call) -> decltype(call(std::declval<Holder&>())) {
  const std::shared_ptr<NodeCore> core = ChannelAccess::core(node);
  try {
    return call(core->holder());
  } catch (const os::SystemError& error) {
    constexpr std::array shortages{EMFILE, ENFILE, ENOMEM, ENOBUFS, ENOSPC, EFBIG};
    if (std::ranges::find(shortages, error.code()) == shortages.end()) throw;
    return Result<>(Status::exhausted, error.what());
  }
}

}  // namespace

struct PersistentAccess {
  static persistent::Snapshot snapshot(Holder::Found found) {
    persistent::Snapshot snapshot;
    snapshot.part_ = {found.edition.header, EditionReader::open(found.edition)};
    snapshot.version_ = version_of(found.edition.stamp);
    snapshot.latest_ = std::move(found.latest);
    return snapshot;
  }
};

}  // namespace detail

namespace persistent {

using detail::Holder;

Result<std::uint64_t> publish(Node& node, std::string_view name, std::size_t size,
                              const std::function<void(std::span<std::byte>)>& fill,
                              const Header& header) {
  Holder::check_name(name);
  constexpr std::size_t size_limit = std::size_t{1} << 40U;
  if (size > size_limit) {
    return Result<>(Status::too_large, fmt::format("a persistent buffer holds at most {}, not {}",
                                                   text::bytes(size_limit), text::bytes(size)));
  }
  return detail::with_holder(node, [&](Holder& holder) -> Result<std::uint64_t> {
    auto published = holder.publish(detail::make_edition(name, size, fill, header));
    if (!published) return std::move(static_cast<Result<>&>(published));
    return std::uint64_t{published->version};
  });
}

Result<std::uint64_t> publish(Node& node, std::string_view name, std::span<const std::byte> bytes,
                              const Header& header) {
  const auto copy = [&](std::span<std::byte> place) {
    std::ranges::copy(bytes, place.begin());
    if (bytes.size() > inline_limit) detail::ChannelAccess::core(node)->count_copy(bytes.size());
  };
  return publish(node, name, bytes.size(), copy, header);
}

Result<std::uint64_t> publish(Node& node, std::string_view name, const Part& part) {
  return publish(node, name, part.payload.view(), part.header);
}

Result<Snapshot> get(Node& node, std::string_view name, Deadline deadline) {
  return get_newer(node, name, 0, deadline);
}

Result<Snapshot> get_newer(Node& node, std::string_view name, std::uint64_t version,
                           Deadline deadline) {
  Holder::check_name(name);
  return detail::with_holder(node, [&](Holder& holder) -> Result<Snapshot> {
    auto found = holder.get(std::string(name), version, deadline);
    if (!found) return std::move(static_cast<Result<>&>(found));
    return detail::PersistentAccess::snapshot(std::move(*found));
  });
}

Result<std::vector<Entry>> list(Node& node, Deadline deadline) {
  return detail::with_holder(node, [&](Holder& holder) -> Result<std::vector<Entry>> {
    auto editions = holder.list(deadline);
    if (!editions) return std::move(static_cast<Result<>&>(editions));
    std::vector<Entry> entries;
    for (const detail::Edition& edition : *editions) {
      entries.push_back(
          {edition.name, detail::version_of(edition.stamp), edition.size, edition.header});
    }
    return entries;
  });
}

Result<bool> remove(Node& node, std::string_view name) {
  Holder::check_name(name);
  return detail::with_holder(node,
                             [&](Holder& holder) { return holder.remove(std::string(name)); });
}

}  // namespace persistent
}  // namespace tailrace
