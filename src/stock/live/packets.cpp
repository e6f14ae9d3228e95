#include "stock/live/packets.hpp"

#include <algorithm>
#include <cstring>
#include <iterator>

namespace tailrace::stock::live {
namespace {

using formats::Bytes;

constexpr std::size_t v4_header = 20;
constexpr std::size_t v6_header = 40;
constexpr std::size_t udp_header = 8;
constexpr std::size_t ip_size_limit = 65535;
constexpr std::uint8_t udp_protocol = 17;
constexpr std::uint8_t v6_fragment = 44;

std::uint8_t octet(Bytes bytes, std::size_t at) { return formats::load<std::uint8_t>(bytes, at); }

std::uint16_t big16(Bytes bytes, std::size_t at) {
  return __builtin_bswap16(formats::load<std::uint16_t>(bytes, at));
}

void store_big16(std::span<std::byte> bytes, std::size_t at, std::size_t value) {
  bytes[at] = static_cast<std::byte>(value >> 8U);
  bytes[at + 1] = static_cast<std::byte>(value);
}

/// Empty unless the frame holds an IP packet.
Bytes packet_in(LinkType link, Bytes frame) {
  if (link == LinkType::raw) return frame;
  // Its address family differs between systems, so the IP version has to do.
  if (link == LinkType::null) return frame.subspan(std::min<std::size_t>(4, frame.size()));
  std::size_t start = link == LinkType::ethernet ? 14 : link == LinkType::cooked ? 16 : 20;
  if (frame.size() < start) return {};
  std::uint16_t type = big16(frame, link == LinkType::cooked_v2 ? 0 : start - 2);
  // VLAN tags, which may be stacked.
  for (; (type == 0x8100 || type == 0x88a8 || type == 0x9100) && frame.size() >= start + 4;
       start += 4) {
    type = big16(frame, start + 2);
  }
  return type == 0x0800 || type == 0x86dd ? frame.subspan(start) : Bytes{};
}

/// Steps over IPv6's hop-by-hop, routing and destination headers.
void skip_extensions(std::uint8_t& protocol, Bytes& rest) {
  while ((protocol == 0 || protocol == 43 || protocol == 60) && rest.size() >= 8) {
    const std::size_t size = (std::size_t{octet(rest, 1)} + 1) * 8;
    protocol = octet(rest, 0);
    rest = rest.subspan(std::min(size, rest.size()));
  }
}

/// `whole` says whether all of the IP packet was captured.
std::optional<Datagram> datagram_in(Bytes packet, std::uint8_t protocol, Bytes rest, bool whole) {
  if (protocol != udp_protocol || rest.size() < udp_header) return std::nullopt;
  const std::size_t size = big16(rest, 4);
  if (size < udp_header) return std::nullopt;
  return Datagram{packet, big16(rest, 2),
                  rest.first(std::min(size, rest.size())).subspan(udp_header),
                  whole && size <= rest.size()};
}

}  // namespace

std::optional<Datagram> PacketReader::read(Bytes frame, Time now) {
  const Bytes packet = packet_in(link_, frame);
  if (packet.size() >= v4_header && octet(packet, 0) >> 4U == 4) return read_v4(packet, now);
  if (packet.size() >= v6_header && octet(packet, 0) >> 4U == 6) return read_v6(packet, now);
  return std::nullopt;
}

std::optional<Datagram> PacketReader::read_v4(Bytes packet, Time now) {
  const std::size_t header = std::size_t{octet(packet, 0) & 0xfU} * 4;
  const std::size_t size = big16(packet, 2);
  const bool whole = size <= packet.size();
  if (whole) packet = packet.first(size);  // Ethernet pads short frames.
  if (header < v4_header || header > packet.size() || octet(packet, 9) != udp_protocol) {
    return std::nullopt;
  }
  const std::size_t offset = std::size_t{big16(packet, 6) & 0x1fffU} * 8;
  const bool more = (big16(packet, 6) & 0x2000U) != 0;
  const Bytes rest = packet.subspan(header);
  if (offset == 0 && !more) return datagram_in(packet, udp_protocol, rest, whole);
  return join({packet.first(v4_header), udp_protocol, big16(packet, 4), offset, more, rest, whole},
              now);
}

std::optional<Datagram> PacketReader::read_v6(Bytes packet, Time now) {
  const std::size_t size = v6_header + big16(packet, 4);
  const bool whole = size <= packet.size();
  if (whole) packet = packet.first(size);
  std::uint8_t protocol = octet(packet, 6);
  Bytes rest = packet.subspan(v6_header);
  skip_extensions(protocol, rest);
  if (protocol != v6_fragment || rest.size() < 8) return datagram_in(packet, protocol, rest, whole);
  return join({packet.first(v6_header), octet(rest, 0), formats::load<std::uint32_t>(rest, 4),
               big16(rest, 2) & 0xfff8U, (big16(rest, 2) & 1U) != 0, rest.subspan(8), whole},
              now);
}

PacketReader::Partials::iterator PacketReader::partial_for(const Fragment& fragment, Time now) {
  const Bytes addresses = fragment.header.subspan(fragment.header.size() == v4_header ? 12 : 8);
  Identity identity{static_cast<std::uint8_t>(addresses.size())};
  std::memcpy(&identity[1], &fragment.id, sizeof fragment.id);
  std::memcpy(&identity[5], addresses.data(), addresses.size());
  const auto [known, is_new] = by_identity_.try_emplace(identity);
  if (is_new) known->second = partials_.insert(partials_.end(), {identity, now});
  return known->second;
}

std::optional<Datagram> PacketReader::join(const Fragment& fragment, Time now) {
  constexpr std::size_t bookkeeping = 384;
  const std::size_t end = fragment.offset + fragment.data.size();
  if (fragment.data.empty() || end > ip_size_limit) return std::nullopt;
  auto partial = partial_for(fragment, now);
  const auto after = partial->pieces.lower_bound(end);
  const auto* const nearest = after == partial->pieces.begin() ? nullptr : &*std::prev(after);
  const bool overlaps =
      nearest != nullptr && nearest->first + nearest->second.size() > fragment.offset;
  if (overlaps && nearest->first == fragment.offset &&
      std::ranges::equal(nearest->second, fragment.data)) {
    return std::nullopt;
  }
  // An IPv4 id comes round again within a second, and must not complete an older datagram that
  // lost a fragment. Linux bounds the distance in the same way (ipfrag_max_dist).
  constexpr std::uint64_t furthest = 4096;
  const bool stale = !partial->pieces.empty() && fragments_ - partial->last_fragment > furthest;
  const bool misfits =
      (partial->size && end > *partial->size) || (!fragment.more && after != partial->pieces.end());
  std::optional<Datagram> given_up;
  if (overlaps || stale || misfits) {
    given_up = finish(partial);
    partial = partial_for(fragment, now);
  }
  if (fragment.offset == 0) {
    partial->header.assign(fragment.header.begin(), fragment.header.end());
    partial->protocol = fragment.protocol;
  }
  if (!fragment.more && fragment.whole) partial->size = end;
  partial->last_fragment = ++fragments_;
  partial->pieces.emplace(fragment.offset, Storage(fragment.data.begin(), fragment.data.end()));
  partial->bytes += fragment.data.size();
  partial->cost += fragment.data.size() + bookkeeping;
  cost_ += fragment.data.size() + bookkeeping;
  return partial->bytes == partial->size ? finish(partial) : given_up;
}

/// Makes one packet of what there is, up to the first hole.
std::optional<Datagram> PacketReader::finish(Partials::iterator partial) {
  const std::size_t header = partial->header.size();
  const bool whole = partial->bytes == partial->size;
  std::uint8_t protocol = partial->protocol;
  joined_ = partial->header;
  for (const auto& [offset, piece] : partial->pieces) {
    if (header + offset != joined_.size()) break;
    joined_.insert(joined_.end(), piece.begin(), piece.end());
  }
  cost_ -= partial->cost;
  by_identity_.erase(partial->identity);
  partials_.erase(partial);
  if (header == 0) return std::nullopt;

  Bytes rest = Bytes(joined_).subspan(header);
  if (header == v4_header) {
    joined_[0] = std::byte{0x45};
    store_big16(joined_, 2, std::min(joined_.size(), ip_size_limit));
    store_big16(joined_, 6, 0);
  } else {
    store_big16(joined_, 4, rest.size());
    joined_[6] = std::byte{protocol};
    skip_extensions(protocol, rest);
  }
  return datagram_in(joined_, protocol, rest, whole);
}

std::optional<Datagram> PacketReader::give_up(Time now) {
  while (!partials_.empty() && (cost_ > memory_limit || now - partials_.front().begun > patience)) {
    if (std::optional<Datagram> datagram = finish(partials_.begin())) return datagram;
  }
  return std::nullopt;
}

}  // namespace tailrace::stock::live
