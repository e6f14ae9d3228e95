#pragma once

// The two ends of a local link, made by hand, so that a test or a fuzzer can get any part wrong.

#include <cstring>
#include <vector>

#include "link/local/packets.hpp"
#include "os/events.hpp"

namespace tailrace::crash {

struct MockSender {
  static constexpr std::size_t segment_size = 65536;

  /// What goes with a hello.
  std::vector<int> descriptors() const {
    return {memory.get(), lease.second.get(), bell.descriptor().get(), bell.descriptor().get()};
  }

  static detail::Hello hello() { return {.lender = 1, .domain = {"default"}, .name = {"mock"}}; }

  void grant(std::uint32_t number, const os::Fd& granted) const {
    detail::send_record(socket, detail::GrantChange{{detail::PacketType::grant}, number, number},
                        std::array{granted.get()});
  }

  /// Fills in the next slot. It cannot be seen until publish().
  detail::Slot& write(const detail::SlotHead& head, const detail::SlotLoan& loan = {}) {
    detail::Slot& slot = page->ring[written++ % detail::LinkPage::ring_slots];
    slot.head = head;
    std::memcpy(slot.body.data(), &loan, sizeof loan);
    return slot;
  }

  void publish() {
    for (std::uint32_t at = written; at > published; --at) {
      page->ring[(at - 1) % detail::LinkPage::ring_slots].sequence =
          static_cast<detail::Sequence>(at);
    }
    published = written;
  }

  os::Fd socket{};
  os::Fd memory = os::create_sealed_memory("mock-link", sizeof(detail::LinkPage));
  std::shared_ptr<detail::LinkPage> page = detail::map_link_page(memory);
  os::Fd segment = os::create_sealed_memory("mock-pool", segment_size);
  std::pair<os::Fd, os::Fd> lease = os::socket_pair();
  os::Bell bell{};
  std::uint32_t written = 0;
  std::uint32_t published = 0;
};

struct MockReceiver {
  /// Takes the sender's hello, which must have come.
  explicit MockReceiver(os::Fd connection) : socket(std::move(connection)) {
    os::Packet hello;
    if (os::receive_packet(socket, hello) != os::Io::done) throw Error("no hello came");
    page = detail::map_link_page(hello.descriptors.at(0));
    lease = std::move(hello.descriptors.at(1));
  }

  void welcome(const detail::Welcome& terms = {.name = {"mock"}}) const {
    detail::send_record(socket, terms, std::array{bell.descriptor().get()});
  }

  os::Fd socket;
  std::shared_ptr<detail::LinkPage> page;
  os::Fd lease;
  os::Bell bell;
};

}  // namespace tailrace::crash
