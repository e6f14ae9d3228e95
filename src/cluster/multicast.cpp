// NORM has a thread of its own, which sends, receives and repairs; every call here stops it for a
// moment. It reads a queued message in place until it reports it purged.
//
// Runs that share a group are told apart by the sender's NORM id, in the kernel, so they neither
// wake each other nor ask for each other's repairs. That id proves nothing: the Seal does. Someone
// who can write to the network can spoil a transmission, but cannot have a message accepted.

#include "cluster/multicast.hpp"

#include <fmt/core.h>
#include <normApi.h>

#include <array>
#include <charconv>
#include <cstdlib>
#include <map>
#include <tailrace/error.hpp>

#include "cluster/seal.hpp"
#include "os/datagrams.hpp"
#include "os/fd.hpp"
#include "os/foreign.hpp"
#include "os/identity.hpp"
#include "os/module.hpp"
#include "os/text.hpp"

namespace tailrace::detail {
namespace {

struct Norm {
  os::Module module{"libnorm.so.1", "install libnorm1 to use multicast", {}};
  // clang-format off
// NOLINTBEGIN(bugprone-macro-parentheses): it is a name
#define TAILRACE_NORM(name) \
  decltype(&::Norm##name) name = reinterpret_cast<decltype(name)>(module.find("Norm" #name));
  TAILRACE_NORM(CreateInstance) TAILRACE_NORM(DestroyInstance) TAILRACE_NORM(OpenDebugLog)
  TAILRACE_NORM(SuspendInstance) TAILRACE_NORM(ResumeInstance) TAILRACE_NORM(GetDescriptor)
  TAILRACE_NORM(GetNextEvent) TAILRACE_NORM(SetAllocationFunctions) TAILRACE_NORM(CreateSession)
  TAILRACE_NORM(SetRxPortReuse) TAILRACE_NORM(SetTxPort) TAILRACE_NORM(GetTxPort)
  TAILRACE_NORM(SetMulticastInterface) TAILRACE_NORM(SetMulticastLoopback) TAILRACE_NORM(SetTTL)
  TAILRACE_NORM(SetTxRate) TAILRACE_NORM(SetGrttEstimate) TAILRACE_NORM(SetGrttProbingMode)
  TAILRACE_NORM(SetTxRobustFactor) TAILRACE_NORM(SetTxCacheBounds) TAILRACE_NORM(StartSender)
  TAILRACE_NORM(DataEnqueue) TAILRACE_NORM(SetDefaultSyncPolicy) TAILRACE_NORM(SetRxCacheLimit)
  TAILRACE_NORM(StartReceiver) TAILRACE_NORM(SetRxSocketBuffer) TAILRACE_NORM(ObjectGetType)
  TAILRACE_NORM(ObjectGetSize) TAILRACE_NORM(DataAccessData) TAILRACE_NORM(ObjectCancel)
  TAILRACE_NORM(PreallocateRemoteSender)
#undef TAILRACE_NORM
  // NOLINTEND(bugprone-macro-parentheses)
  // clang-format on
};

const Norm& norm() {
  static const Norm loaded;
  return loaded;
}

constexpr std::size_t sealed_limit = Multicast::message_limit + Seal::overhead;
/// How many of the latest messages can still be repaired, if they fit in twice the largest.
constexpr unsigned short repairable_messages = 1024;
constexpr unsigned repair_buffer_size = 8U << 20U;
constexpr std::uint16_t norm_packet_size = 1344;  // With the headers, it fits most tunnels too.
constexpr std::uint16_t norm_block_packets = 64;
constexpr std::uint16_t norm_parity_packets = 8;  // Sent only as repairs.
static_assert(repairable_messages < Seal::window);

struct MulticastGroup {
  std::string address;
  std::uint16_t port = 0;
};

MulticastGroup parse_multicast_group(const std::string& group) {
  const std::size_t colon = std::min(group.rfind(':'), group.size());
  MulticastGroup parsed{group.substr(0, colon)};
  const char* const end = group.data() + group.size();
  const auto port = std::from_chars(std::min(group.data() + colon + 1, end), end, parsed.port);
  const char* fault = nullptr;
  if (!os::is_multicast_group(parsed.address)) {
    fault = "its address must be from 224.0.0.0 to 239.255.255.255";
  } else if (port.ec != std::errc() || port.ptr != end || parsed.port == 0) {
    fault = "it needs a port from 1 to 65535";
  }
  if (fault == nullptr) return parsed;
  throw InputError(fmt::format("{} is no multicast group: {}, as in {}", text::quoted(group), fault,
                               Multicast::default_group));
}

/// Passes what receivers say to this sender, and to a receiver also what the sender says (RFC
/// 5740).
std::array<sock_filter, 10> packets_of(NormNodeId sender, bool sending) {
  constexpr std::uint32_t start = 8;  // After UDP's header.
  constexpr std::uint32_t nack = 4;
  constexpr std::uint32_t all = ~0U;
  return {{
      BPF_STMT(BPF_LD | BPF_B | BPF_ABS, start),
      BPF_STMT(BPF_ALU | BPF_AND | BPF_K, 0xF),  // The packet's type. From NACK on, a receiver's.
      BPF_JUMP(BPF_JMP | BPF_JGE | BPF_K, nack, 3, 0),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, start + 4),  // Whom it is from.
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, sender, 0, 4),
      BPF_STMT(BPF_RET | BPF_K, sending ? 0 : all),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, start + 8),  // Whom it is for.
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, sender, 0, 1),
      BPF_STMT(BPF_RET | BPF_K, all),
      BPF_STMT(BPF_RET | BPF_K, 0),
  }};
}

/// The child of a fork has no NORM thread to stop.
struct EndNorm {
  void operator()(NormInstanceHandle instance) const noexcept {
    if (generation == os::fork_generation()) norm().DestroyInstance(instance);
  }
  std::uint32_t generation = os::fork_generation();
};

class NormMulticast final : public Multicast {
 public:
  explicit NormMulticast(const Terms& terms)
      : seal_(terms.key, terms.run, terms.encrypt), sending_(terms.rank == 0) {
    const MulticastGroup group = parse_multicast_group(terms.group);
    const std::string interface = os::interface_with(terms.address);
    const auto require = [&](bool done, std::string_view cause) {
      if (done) return;
      throw Error(fmt::format("cannot join the multicast group {} from {}: {}", terms.group,
                              text::quoted(terms.address), cause));
    };
    require(!interface.empty(), "that is no IPv4 address of this host; choose another interface");

    const os::ForeignSetUp set_up;
    instance_.reset(norm().CreateInstance(false));
    require(instance_ != nullptr, "NORM cannot start its thread (see `ulimit -u` and `ulimit -n`)");
    norm().OpenDebugLog(instance_.get(), "/dev/null");
    // Ids of 0 and of all ones are reserved.
    const NormNodeId sender = (seal_.mark() >> 1U) + 1;
    session_ = norm().CreateSession(instance_.get(), group.address.c_str(), group.port,
                                    sender + terms.rank);
    require(session_ != nullptr, "NORM cannot make a session");
    norm().SetRxPortReuse(session_, true, group.address.c_str(), nullptr, 0);
    norm().SetTxPort(session_, 0, false, terms.address.c_str());
    norm().SetMulticastInterface(session_, interface.c_str());
    norm().SetMulticastLoopback(session_, true);  // For other ranks on this host.
    norm().SetTTL(session_, 32);

    // Its thread must read nothing before the sockets have their filters.
    require(norm().SuspendInstance(instance_.get()), "NORM's thread has stopped");
    const std::unique_ptr<const void, void (*)(const void*)> suspension(instance_.get(),
                                                                        norm().ResumeInstance);
    require(sending_ ? start_sending() : start_receiving(),
            "another program has the port to itself, or the interface has no multicast; choose "
            "another group, or do without multicast");
    auto filter = packets_of(sender, sending_);
    for (const int opened : set_up.opened()) {
      const std::uint16_t port = os::datagram_port(opened);
      if (port == group.port || (port != 0 && port == norm().GetTxPort(session_))) {
        os::restrict_datagrams(opened, filter);
      }
    }
  }

  int descriptor() const noexcept override { return norm().GetDescriptor(instance_.get()); }

  bool send(const std::string& message) override {
    if (!sending_ || message.size() > message_limit) return false;
    auto sealed = std::make_unique<std::string>(seal_.close(message));
    const NormObjectHandle object = norm().DataEnqueue(
        session_, sealed->data(), static_cast<std::uint32_t>(sealed->size()), nullptr, 0);
    if (object == nullptr) return false;
    queued_[object] = std::move(sealed);
    // A receiver heeds no reminder until it has had some data, so the first message has company.
    for (; companions_ > 0; --companions_) norm().DataEnqueue(session_, "", 1, nullptr, 0);
    return true;
  }

  std::optional<std::string> receive() override {
    // An event's object stays, under its handle, until the next event is asked for.
    for (NormEvent event{}; norm().GetNextEvent(instance_.get(), &event, false);) {
      if (event.type == NORM_TX_OBJECT_PURGED) queued_.erase(event.object);
      if (event.type != NORM_RX_OBJECT_NEW && event.type != NORM_RX_OBJECT_COMPLETED) continue;
      const auto size = static_cast<std::size_t>(norm().ObjectGetSize(event.object));
      if (norm().ObjectGetType(event.object) != NORM_OBJECT_DATA || size > sealed_limit) {
        norm().ObjectCancel(event.object);
      } else if (event.type == NORM_RX_OBJECT_COMPLETED) {
        if (auto message = seal_.open({norm().DataAccessData(event.object), size})) return message;
      }
    }
    return std::nullopt;
  }

 private:
  /// NORM's congestion control probes for ever and starts slowly, so the pace is fixed, and so is
  /// the round trip from which its timers are reckoned.
  bool start_sending() {
    constexpr double round_trip_seconds = 0.005;
    constexpr int reminders = 8;  // After the last packet, for those who missed it.
    norm().SetTxRate(session_, 8.0 * bytes_a_second);
    norm().SetGrttEstimate(session_, round_trip_seconds);
    norm().SetGrttProbingMode(session_, NORM_PROBE_NONE);
    norm().SetTxRobustFactor(session_, reminders);
    norm().SetTxCacheBounds(session_, 2 * sealed_limit, 1, repairable_messages);
    return norm().StartSender(session_, static_cast<NormSessionId>(os::random_id()),
                              repair_buffer_size, norm_packet_size, norm_block_packets,
                              norm_parity_packets, 0);
  }

  bool start_receiving() {
    // A packet may claim any size for its message.
    norm().SetAllocationFunctions(
        instance_.get(),
        [](std::size_t size) {
          return size > sealed_limit ? nullptr : static_cast<char*>(std::calloc(size + 1, 1));
        },
        [](char* bytes) { std::free(bytes); });
    // Otherwise it would not ask for what was lost before the first packet that it saw.
    norm().SetDefaultSyncPolicy(session_, NORM_SYNC_ALL);
    norm().SetRxCacheLimit(session_, repairable_messages);
    if (!norm().StartReceiver(session_, repair_buffer_size)) return false;
    // The first message need not wait for this.
    norm().PreallocateRemoteSender(session_, repair_buffer_size, norm_packet_size,
                                   norm_block_packets, norm_parity_packets, 0);
    norm().SetRxSocketBuffer(session_, 4U << 20U);
    return true;
  }

  Seal seal_;
  bool sending_;
  int companions_ = 2;
  std::map<NormObjectHandle, std::unique_ptr<std::string>> queued_;
  // After queued_, so that its thread has ended before the messages go.
  std::unique_ptr<const void, EndNorm> instance_;
  NormSessionHandle session_ = nullptr;
};

}  // namespace

void Multicast::check_group(const std::string& group) { parse_multicast_group(group); }

std::unique_ptr<Multicast> Multicast::join(const Terms& terms) {
  return std::make_unique<NormMulticast>(terms);
}

}  // namespace tailrace::detail
