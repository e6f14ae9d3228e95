#include "stock/live/capture.hpp"

#include <fmt/core.h>
#include <pcap/pcap.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <tailrace/error.hpp>

#include "os/module.hpp"
#include "os/text.hpp"

namespace tailrace::stock::live {
namespace {

os::Module load_libpcap() {
  constexpr const char* remedy = "`pcap-source` needs libpcap: install the package libpcap0.8";
  try {
    return {"libpcap.so.1", remedy, {}};
  } catch (const Error&) {
    return {"libpcap.so.0.8", remedy, {}};  // Debian's name for the same library.
  }
}

struct Libpcap {
  const os::Module module = load_libpcap();

// NOLINTBEGIN(bugprone-macro-parentheses): it is a name
#define TAILRACE_PCAP(name)                                       \
  decltype(&pcap_##name) name =                                   \
      reinterpret_cast<decltype(&pcap_##name)>(module.find("pcap" \
                                                           "_" #name))
  TAILRACE_PCAP(open_offline_with_tstamp_precision);
  TAILRACE_PCAP(open_dead);
  TAILRACE_PCAP(close);
  TAILRACE_PCAP(file);
  TAILRACE_PCAP(datalink);
  TAILRACE_PCAP(datalink_val_to_description_or_dlt);
  TAILRACE_PCAP(next_ex);
  TAILRACE_PCAP(geterr);
  TAILRACE_PCAP(compile);
  TAILRACE_PCAP(freecode);
  TAILRACE_PCAP(offline_filter);
#undef TAILRACE_PCAP
  // NOLINTEND(bugprone-macro-parentheses)
};

const Libpcap& libpcap() {
  static const Libpcap loaded;
  return loaded;
}

std::optional<LinkType> link_type_of(int number) {
  switch (number) {
    case DLT_EN10MB: return LinkType::ethernet;
    case DLT_LINUX_SLL: return LinkType::cooked;
    case DLT_LINUX_SLL2: return LinkType::cooked_v2;
    case DLT_RAW:
    case DLT_IPV4:
    case DLT_IPV6: return LinkType::raw;
    case DLT_NULL:
    case DLT_LOOP: return LinkType::null;
    default: return std::nullopt;
  }
}

}  // namespace

PacketFilter::PacketFilter(const std::string& expression) {
  constexpr int longest_packet = 262144;
  const std::shared_ptr<pcap> compiler(libpcap().open_dead(DLT_RAW, longest_packet),
                                       libpcap().close);
  bpf_program program{};
  if (libpcap().compile(compiler.get(), &program, expression.c_str(), 1, PCAP_NETMASK_UNKNOWN) !=
      0) {
    throw InputError(text::printable(libpcap().geterr(compiler.get())));
  }
  program_ = {new bpf_program(program), [](bpf_program* old) {
                libpcap().freecode(old);
                delete old;
              }};
}

bool PacketFilter::passes(formats::Bytes packet) const {
  const auto size = static_cast<bpf_u_int32>(packet.size());
  const pcap_pkthdr header{{}, size, size};
  return libpcap().offline_filter(program_.get(), &header,
                                  reinterpret_cast<const u_char*>(packet.data())) != 0;
}

Capture::Capture(const std::string& path) : name_(text::printable(path)) {
  std::array<char, PCAP_ERRBUF_SIZE> why{};
  pcap* const opened = libpcap().open_offline_with_tstamp_precision(
      path.c_str(), PCAP_TSTAMP_PRECISION_NANO, why.data());
  if (opened == nullptr) {
    throw InputError(fmt::format("{}: offset 0: this is no pcap or pcapng capture: {}", name_,
                                 text::printable(why.data())));
  }
  handle_ = {opened, libpcap().close};
  const int number = libpcap().datalink(opened);
  const std::optional<LinkType> link = link_type_of(number);
  if (!link) {
    throw InputError(
        fmt::format("{}: its link type is {}, not Ethernet, Linux cooked, raw IP or BSD loopback",
                    name_, libpcap().datalink_val_to_description_or_dlt(number)));
  }
  reader_.emplace(*link);
  // Once it has sought, the C library knows the offset without asking the system.
  std::fseek(libpcap().file(opened), 0, SEEK_CUR);
}

std::optional<Datagram> Capture::next() {
  for (;;) {
    if (std::optional<Datagram> part = reader_->give_up(ended_ ? no_time : time_)) return part;
    if (ended_) return std::nullopt;
    const long offset = std::ftell(libpcap().file(handle_.get()));
    pcap_pkthdr* header = nullptr;
    const u_char* bytes = nullptr;
    const int result = libpcap().next_ex(handle_.get(), &header, &bytes);
    ended_ = result != 1;
    if (result == PCAP_ERROR) {
      fault_ = fmt::format("{}: offset {}: {}", name_, offset,
                           text::printable(libpcap().geterr(handle_.get())));
    }
    if (ended_) continue;
    constexpr std::int64_t latest_second = std::int64_t{1} << 32U;
    time_ = std::chrono::seconds(std::clamp<std::int64_t>(header->ts.tv_sec, 0, latest_second)) +
            Time(std::clamp<std::int64_t>(header->ts.tv_usec, 0, 999'999'999));
    const formats::Bytes frame(reinterpret_cast<const std::byte*>(bytes), header->caplen);
    if (std::optional<Datagram> datagram = reader_->read(frame, time_)) return datagram;
  }
}

}  // namespace tailrace::stock::live
