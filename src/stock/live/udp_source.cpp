#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "device/runtime.hpp"
#include "os/events.hpp"
#include "os/text.hpp"
#include "os/udp.hpp"
#include "stock/devices.hpp"
#include "stock/live/batching.hpp"
#include "stock/live/landing.hpp"
#include "stock/live/live_source.hpp"

namespace tailrace::stock::live {
namespace {

/// Receives one record a datagram, straight into the pool.
class UdpSource final : public LiveSource {
 public:
  UdpSource() : LiveSource(Medium::datagrams) {
    read_addresses();
    const std::size_t memory = detail::memory_of(*this);
    const bool one_size = layout().record_size != 0;
    std::size_t largest = layout().format == formats::Format::rdh ? 8192 : datagram_limit;
    largest = one_size ? layout().record_size : option("max_size", Size{largest}).bytes;
    const char* const key = one_size ? "record_size" : "max_size";
    if (largest < layout().header_size() || largest > datagram_limit) {
      reject_option(key, fmt::format("a datagram has from {} to {} bytes", layout().header_size(),
                                     datagram_limit));
    }
    if (largest > memory / 4) {
      reject_option(key,
                    fmt::format("a datagram may have {} bytes, which is over a quarter of this "
                                "device's `memory`; lower this, or raise that",
                                largest));
    }
    landing_.emplace(largest, one_size, memory);
  }

  void on_connect() override {
    if (const auto sources = listed_sources(addresses_.size()); !sources.empty()) announce(sources);
    for (std::size_t at = replica(); at < addresses_.size(); at += replicas()) listen(at);
    if (replica() == addresses_.size()) {
      detail::warn(*this, "there are more replicas than addresses in `listen`, so some are idle");
    }
    if (inlets_.size() < 2) return;
    events_.emplace();
    for (std::size_t at = 0; at < inlets_.size(); ++at) {
      events_->watch(inlets_[at].socket.descriptor(), at);
    }
  }

  void on_run_start(std::uint64_t run) override {
    LiveSource::on_run_start(run);
    detail::write_off_owed_frames(*this);
    drained_ = false;
    // The only run of a topology has everything since the socket was bound.
    if (run == 0) return;
    os::DatagramBatch nowhere;
    for (Inlet& inlet : inlets_) {
      take_backlog(inlet, [&] {
        return Taken{inlet.socket.receive(nowhere, os::DatagramBatch::limit), nowhere};
      });
      inlet.drops = inlet.socket.drops();
    }
  }

  bool produce() override {
    if (inlets_.empty()) return false;
    const bool backlog = std::ranges::any_of(inlets_, &Inlet::ready);
    if (!find_ready(backlog)) return true;
    const Clock::time_point looked = Clock::now();
    const std::uint64_t before = counts().received.get();
    receive_from_ready(looked, backlog);
    batching_.note(looked, counts().received.get() - before);
    expire();
    if (drops_due_ && *drops_due_ <= looked) count_drops();
    return true;
  }

 private:
  void take_rest() override {
    // A second call is for what was sent already. What the sockets hold by then came too late.
    if (std::exchange(drained_, true)) return;
    count_drops();
    for (Inlet& inlet : inlets_) take_backlog(inlet, [&] { return Taken{receive(inlet), batch_}; });
  }

  static constexpr std::size_t datagram_limit = 65527;

  struct Inlet {
    os::UdpSocket socket;
    std::uint32_t number = 0;  ///< Its place in `listen`.
    std::uint32_t drops = 0;   ///< Those counted so far.
    bool ready = true;         ///< It was not found empty.
  };
  struct Taken {
    std::size_t count;
    const os::DatagramBatch& batch;
  };

  void read_addresses() {
    for (const std::string& place : option<std::vector<std::string>>("listen")) {
      try {
        addresses_.push_back(os::parse_udp_place(place));
      } catch (const Error& error) {
        reject_option("listen", error.what());
      }
      const auto same = [&](const auto& other) {
        return other.place() == addresses_.back().place();
      };
      if (std::ranges::count_if(addresses_, same) > 1) {
        reject_option("listen", text::quoted(place) + " is listed twice");
      }
    }
    if (addresses_.empty()) reject_option("listen", "expected at least one address");
    if (!interface_.empty() && std::ranges::none_of(addresses_, os::is_multicast)) {
      reject_option("interface", "it is where to join a multicast group, and `listen` has none");
    }
  }

  void listen(std::size_t number) {
    constexpr std::size_t usual_buffer = std::size_t{64} << 20U;
    const std::size_t wanted = buffer_.value_or(usual_buffer);
    try {
      inlets_.push_back({{addresses_[number], interface_, wanted, wants_timestamps()},
                         static_cast<std::uint32_t>(number)});
    } catch (const Error& error) {
      reject_option("listen", error.what());
    }
    const std::size_t granted = inlets_.back().socket.buffer();
    batching_.fit(granted);
    if (granted >= (buffer_ ? wanted : usual_buffer / 16) || number != replica()) return;
    detail::warn(*this,
                 fmt::format("the kernel granted {} of a `receive_buffer` of {}; allow it with "
                             "`sysctl -w net.core.rmem_max={}`, or CAP_NET_ADMIN",
                             text::bytes(granted), text::bytes(wanted), wanted));
  }

  /// Sleeps unless there is a backlog. Returns false if it was woken to obey an order.
  bool find_ready(bool backlog) {
    if (!backlog && batching_.is_dense()) {
      wait_until(batching_.next_look());
    } else if (!backlog) {
      const Deadline deadline =
          std::min(window_deadline().time(), drops_due_.value_or(Clock::time_point::max()));
      const os::Fd& watched = events_ ? events_->descriptor() : inlets_[0].socket.descriptor();
      if (!wait_readable(watched.get(), deadline) && !deadline.passed()) return false;
    }
    if (!events_) return inlets_[0].ready = true;
    std::array<std::uint64_t, 64> tags{};
    for (const std::uint64_t at : events_->wait(Deadline::immediate(), tags))
      inlets_[at].ready = true;
    return true;
  }

  /// Takes one batch from each. The clock must be set before the first is delivered, when it is not
  /// yet known how much the others hold.
  void receive_from_ready(Clock::time_point looked, bool had_backlog) {
    const auto ready = std::ranges::count_if(inlets_, &Inlet::ready);
    if (ready == 0) follow_clock(looked, Backlog::none);
    Backlog elsewhere = had_backlog ? Backlog::some : Backlog::unknown;
    if (ready == 1) elsewhere = Backlog::none;
    for (Inlet& inlet : inlets_) {
      if (!inlet.ready) continue;
      const std::size_t count = fetch(inlet);
      follow_clock(looked, inlet.ready ? Backlog::some : elsewhere);
      deliver(inlet, count);
      // Asking costs a system call, so it is not done for each batch.
      if (count != 0 && !drops_due_) drops_due_ = looked + std::chrono::milliseconds(20);
    }
  }

  std::size_t receive(Inlet& inlet) {
    const std::size_t count = fetch(inlet);
    deliver(inlet, count);
    return count;
  }

  std::size_t fetch(Inlet& inlet) {
    const std::size_t places = landing_->prepare(batch_, [&](std::size_t size, bool needed) {
      if (needed) return allocate_past_window(size);
      Result<Buffer> buffer = node().try_allocate(size);
      return buffer ? std::move(*buffer) : Buffer();
    });
    const std::size_t count = inlet.socket.receive(batch_, places);
    inlet.ready = count == places;
    return count;
  }

  void deliver(const Inlet& inlet, std::size_t count) {
    Admitted admitted;
    for (std::size_t place = 0; place < count; ++place) {
      const std::size_t size = batch_.size(place);
      if (size > landing_->largest()) {
        note_truncated(size);
      } else if (admit_datagram(landing_->view(place, size), inlet.number, admitted)) {
        submit(admitted, landing_->take(place, size), wants_timestamps() ? batch_.time(place) : 0);
      }
    }
  }

  /// Takes at most as much as the socket can hold, however fast more is coming.
  template <class Take>
  static void take_backlog(const Inlet& inlet, Take take) {
    constexpr std::size_t least_overhead = 256;
    const std::size_t most = 2 * inlet.socket.buffer() + datagram_limit;
    for (std::size_t bytes = 0; bytes < most;) {
      const Taken taken = take();
      if (taken.count == 0) return;
      for (std::size_t at = 0; at < taken.count; ++at)
        bytes += taken.batch.size(at) + least_overhead;
    }
  }

  void note_truncated(std::size_t size) {
    counts().received.add();
    counts().truncated.add();
    if (!is_first("truncated")) return;
    detail::warn(*this, fmt::format("discarded a datagram of {} bytes, since `{}` is {}", size,
                                    layout().record_size != 0 ? "record_size" : "max_size",
                                    landing_->largest()));
  }

  void count_drops() {
    drops_due_.reset();
    for (Inlet& inlet : inlets_) {
      const std::uint32_t before = std::exchange(inlet.drops, inlet.socket.drops());
      if (inlet.drops == before) continue;
      counts().kernel_drops.add(inlet.drops - before);
      if (!is_first("drops")) continue;
      detail::warn(
          *this, fmt::format("the kernel is dropping datagrams for {}: they come faster "
                             "than they go on, or in bursts of over the `receive_buffer` "
                             "of {}",
                             addresses_[inlet.number].place(), text::bytes(inlet.socket.buffer())));
    }
  }

  std::vector<os::InetAddress> addresses_;
  const std::string interface_ = option("interface", "");
  const std::optional<std::size_t> buffer_ =
      has_option("receive_buffer") ? std::optional(option<Size>("receive_buffer").bytes)
                                   : std::nullopt;

  std::vector<Inlet> inlets_;
  std::optional<os::EventSet> events_;  // Only over several sockets.
  std::optional<Landing> landing_;
  Batching batching_{option("batch_time", std::chrono::microseconds(200))};
  os::DatagramBatch batch_;
  std::optional<Clock::time_point> drops_due_;
  bool drained_ = false;
};

}  // namespace
}  // namespace tailrace::stock::live

tailrace::detail::DeviceType tailrace::stock::udp_source_type() {
  return detail::device_type<live::UdpSource>();
}
