#include "cluster/edition.hpp"

#include <algorithm>
#include <array>
#include <cstring>
#include <type_traits>

#include "os/frozen_memory.hpp"
#include "os/mapping.hpp"
#include "os/text.hpp"

namespace tailrace::detail {
namespace {

struct ParcelHead {
  std::uint32_t protocol = 0x31505254;  // "TRP1"
  std::uint32_t errand = 0;
};

/// A packet is a head and any number of these. Each that is published has a descriptor, in order.
struct ParcelItem {
  std::uint64_t stamp;
  std::uint64_t size;
  std::uint64_t frame;
  std::uint32_t source;
  std::uint32_t index;
  std::uint32_t flags;
  std::uint32_t type;
  std::uint16_t kind;
  std::uint8_t last;
  std::uint8_t encoding;
  std::uint16_t name_size;
  std::uint16_t user_size;
  std::array<char, persistent_name_limit> name;
  std::array<std::byte, UserBytes::limit> user;
};

static_assert(sizeof(ParcelItem) == 208 && std::has_unique_object_representations_v<ParcelItem>);
static_assert(sizeof(ParcelHead) + request_limit * sizeof(ParcelItem) <= os::packet_byte_limit);

ParcelItem item_of(const Edition& edition) {
  const Header& header = edition.header;
  ParcelItem item{.stamp = edition.stamp,
                  .size = edition.size,
                  .frame = header.frame,
                  .source = header.source,
                  .index = header.index,
                  .flags = header.flags,
                  .type = header.type,
                  .kind = header.kind,
                  .last = static_cast<std::uint8_t>(header.last),
                  .encoding = static_cast<std::uint8_t>(header.encoding),
                  .name_size = static_cast<std::uint16_t>(edition.name.size()),
                  .user_size = static_cast<std::uint16_t>(header.user.view().size()),
                  .name = {},
                  .user = {}};
  edition.name.copy(item.name.data(), item.name.size());
  std::ranges::copy(header.user.view(), item.user.begin());
  return item;
}

std::optional<Edition> edition_of(const ParcelItem& item) {
  if (item.name_size > item.name.size() || item.user_size > item.user.size() ||
      item.encoding > static_cast<std::uint8_t>(Encoding::lz4)) {
    return std::nullopt;
  }
  Edition edition{{item.name.data(), item.name_size},
                  item.stamp,
                  item.size,
                  {.source = item.source,
                   .frame = item.frame,
                   .index = item.index,
                   .last = item.last != 0,
                   .kind = item.kind,
                   .flags = item.flags,
                   .encoding = static_cast<Encoding>(item.encoding),
                   .type = item.type}};
  if (!text::is_plain_name(edition.name, persistent_name_limit)) return std::nullopt;
  if (item.user_size != 0) edition.header.user = UserBytes({item.user.data(), item.user_size});
  return edition;
}

}  // namespace

Edition make_edition(std::string_view name, std::size_t size,
                     const std::function<void(std::span<std::byte>)>& fill, const Header& header) {
  const std::string label = "tailrace-persistent-" + std::string(name);
  return {std::string(name), 0, size, header,
          std::make_shared<EditionMemory>(os::create_frozen_memory(label.c_str(), size, fill))};
}

std::string flatten(const Edition& edition) {
  const ParcelItem item = item_of(edition);
  std::string bytes(reinterpret_cast<const char*>(&item), sizeof item);
  if (!edition.memory || edition.size == 0) return bytes;
  const os::Mapping pages = os::Mapping::shared(edition.memory->file, edition.size, false);
  return bytes.append(reinterpret_cast<const char*>(pages.data()), edition.size);
}

Edition unflatten(std::string_view bytes) {
  ParcelItem item{};
  bytes.remove_prefix(bytes.copy(reinterpret_cast<char*>(&item), sizeof item));
  std::optional<Edition> edition = edition_of(item);
  if (!edition || (is_published(item.stamp) && item.size != bytes.size())) {
    throw Error("a malformed persistent buffer came from another host");
  }
  if (!is_published(item.stamp)) return std::move(*edition);
  const auto fill = [&](std::span<std::byte> room) {
    bytes.copy(reinterpret_cast<char*>(room.data()), room.size());
  };
  edition->memory = make_edition(edition->name, bytes.size(), fill, {}).memory;
  return std::move(*edition);
}

void restamp(std::string& bytes, Stamp stamp) {
  bytes.replace(offsetof(ParcelItem, stamp), sizeof stamp, reinterpret_cast<const char*>(&stamp),
                sizeof stamp);
}

os::Io send_parcel(const os::Fd& socket, Errand errand, std::span<const Edition> editions) {
  const ParcelHead head{.errand = static_cast<std::uint32_t>(errand)};
  std::vector<std::byte> bytes(sizeof head + editions.size() * sizeof(ParcelItem));
  std::memcpy(bytes.data(), &head, sizeof head);
  std::vector<int> descriptors;
  for (std::size_t i = 0; i < editions.size(); ++i) {
    const ParcelItem item = item_of(editions[i]);
    std::memcpy(&bytes[sizeof head + i * sizeof item], &item, sizeof item);
    if (editions[i].memory) descriptors.push_back(editions[i].memory->file.get());
  }
  return os::send_packet(socket, bytes, descriptors);
}

std::optional<Parcel> open_parcel(os::Packet& packet) {
  ParcelHead head;
  if (packet.bytes.size() % sizeof(ParcelItem) != sizeof head) return std::nullopt;
  std::memcpy(&head, packet.bytes.data(), sizeof head);
  if (head.protocol != ParcelHead().protocol ||
      head.errand > static_cast<std::uint32_t>(Errand::last_answer)) {
    return std::nullopt;
  }
  Parcel parcel{static_cast<Errand>(head.errand), {}};
  auto descriptor = packet.descriptors.begin();
  for (std::size_t at = sizeof head; at < packet.bytes.size(); at += sizeof(ParcelItem)) {
    ParcelItem item{};
    std::memcpy(&item, &packet.bytes[at], sizeof item);
    std::optional<Edition> edition = edition_of(item);
    if (!edition) return std::nullopt;
    if (parcel.errand != Errand::request && is_published(item.stamp)) {
      if (descriptor == packet.descriptors.end() || !os::is_frozen_memory(*descriptor, item.size)) {
        return std::nullopt;
      }
      edition->memory = std::make_shared<EditionMemory>(std::move(*descriptor++));
    }
    parcel.editions.push_back(std::move(*edition));
  }
  if (descriptor != packet.descriptors.end()) return std::nullopt;
  return parcel;
}

}  // namespace tailrace::detail
