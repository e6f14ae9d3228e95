#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "stock/live/packets.hpp"

struct pcap;
struct bpf_program;

/// All that uses libpcap, which is loaded when one of these is first made.
namespace tailrace::stock::live {

/// An expression as tcpdump takes, for packets that start at their IP header.
class PacketFilter {
 public:
  /// Throws InputError if it does not compile.
  explicit PacketFilter(const std::string& expression);
  bool passes(formats::Bytes packet) const;

 private:
  std::shared_ptr<bpf_program> program_;
};

/// The UDP datagrams of a pcap or pcapng file, in the order in which they were completed.
class Capture {
 public:
  /// Throws InputError unless it is a capture of a known link type.
  explicit Capture(const std::string& path);

  /// Nothing at the end, or at a bad packet.
  std::optional<Datagram> next();
  /// When the last packet read was captured, since 1970.
  Time time() const noexcept { return time_; }
  /// What ended it early, with the offset of the bad packet; or "".
  const std::string& fault() const noexcept { return fault_; }

 private:
  std::string name_;
  std::shared_ptr<pcap> handle_;
  std::optional<PacketReader> reader_;
  Time time_{};
  bool ended_ = false;
  std::string fault_;
};

}  // namespace tailrace::stock::live
