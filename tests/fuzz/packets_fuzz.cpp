// Finds datagrams in any packets. What is given out must be there to read, and within its packet.

#include <fuzzer/FuzzedDataProvider.h>

#include "formats/checksum.hpp"
#include "memory_file.hpp"
#include "stock/live/packets.hpp"

namespace {

using namespace tailrace;
using namespace stock::live;

void check(const Datagram& datagram) {
  const auto [packet, port, payload, whole] = datagram;
  fuzz::require(payload.data() >= packet.data() + 28 &&
                    payload.data() + payload.size() <= packet.data() + packet.size(),
                "a payload lies in its packet, after the headers");
  const std::vector<std::byte> copy(packet.begin(), packet.end());
  fuzz::require(formats::checksum(copy) == formats::checksum(packet), "a packet can be read");
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  FuzzedDataProvider input(data, size);
  PacketReader reader(input.PickValueInArray(
      {LinkType::ethernet, LinkType::cooked, LinkType::cooked_v2, LinkType::raw, LinkType::null}));
  for (Time now{}; input.remaining_bytes() != 0;) {
    now += std::chrono::seconds(input.ConsumeIntegralInRange(0, 40));
    const auto frame = input.ConsumeBytes<std::byte>(input.ConsumeIntegral<std::uint8_t>());
    if (const auto datagram = reader.read(frame, now)) check(*datagram);
    while (const auto part = reader.give_up(input.remaining_bytes() == 0 ? no_time : now)) {
      fuzz::require(!part->whole, "what is given up is not whole");
      check(*part);
    }
  }
  return 0;
}
