#pragma once

// What a device does about its outputs besides sending: its busy signal, the dropping of frames,
// and the notices that it makes or passes on. For the device's own thread alone.
//
// Sources drop the same frames with no word between them. Every frame id has a rank, and a source
// drops those below a level that rises with its fill; so the fullest source's drops include the
// others'. The builder, told of each, discards what the others sent.

#include <functional>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "device/gauge.hpp"
#include "device/timeline.hpp"

namespace tailrace::detail {

/// From 0 to under 1, the same everywhere, and unrelated to which builder has the frame.
double rank_of(std::uint64_t frame) noexcept;

class Outflow {
 public:
  using Warn = std::function<void(const std::string&)>;

  Outflow(NodeCore& node, Counters& counters, Warn warn);
  Outflow(const Outflow&) = delete;
  Outflow& operator=(const Outflow&) = delete;
  ~Outflow();

  /// For each named port in turn. `end` is null if it has no channel.
  void add_port(SendEnd* end, bool feeds_builder);

  /// Only for a device that produces.
  void start_run(Device& device, const SourceTerms& terms, bool restarted);
  /// Nothing more of the run will be sent.
  void drain_run(const std::vector<std::uint32_t>& announced);
  void close_run();

  Gauge& gauge() noexcept { return gauge_; }
  bool drops_frames() const noexcept { return terms_.drops_frames; }
  /// Whether messages have to go through admit().
  bool is_watchful() const noexcept { return watchful_; }

  /// Returns false if the message is dropped. If it can be, its parts must be of one frame.
  bool admit(std::size_t port, Message& message);
  /// After would_block, in place of waiting.
  void defer(std::size_t port, Message& message);
  /// Memory for a record that has no room in the pool. Empty if there is none of that either.
  Buffer allocate_spare(std::size_t size);

  /// As Timeline::reach(), on the port "out", with nothing in the frame.
  void pass(std::uint32_t source, std::uint64_t frame);
  /// Sends notices to every port that feeds a builder.
  void tell(const std::vector<Notice>& notices);
  /// The same for a message of them that has come in.
  void pass_on(const Message& notices, bool with_jumps);
  void report(const ClockJump& jump);

 private:
  struct Verdict {
    std::uint64_t frame = 0;
    bool known = false;
    bool dropped = false;
  };
  struct Port {
    SendEnd* end = nullptr;
    bool feeds_builder = false;
    std::optional<Timeline> timeline{};
    /// On recent frames. One that is forgotten is judged again, which the builder makes harmless.
    std::vector<Verdict> verdicts{};
  };

  static Verdict& verdict_on(Port& port, std::uint64_t frame);
  double level();
  bool bring_into_pool(Message& message);
  void drop(Port& port, Message& message);
  void tell(Port& port, std::span<const Notice> notices);
  void tell_timeline(Port& port);

  NodeCore& node_;
  Counters& counters_;
  const Warn warn_;
  Gauge gauge_;
  SourceTerms terms_;
  bool watchful_ = false;
  std::vector<Port> ports_;
  std::shared_ptr<Pool> spare_pool_;
  std::set<std::uint32_t> named_;  ///< The sources whose jumps the user has heard of in this run.
  std::vector<Notice> passing_;
};

}  // namespace tailrace::detail
