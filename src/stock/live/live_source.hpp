#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "cluster/counters.hpp"
#include "formats/widener.hpp"
#include "stock/live/reorderer.hpp"
#include "stock/live/unwrapper.hpp"
#include "stock/source_device.hpp"

namespace tailrace::stock::live {

/// What the sources of datagrams and streams have in common: options, the way from a record's bytes
/// to the reorderer, and the counts and warnings.
class LiveSource : public SourceDevice, private Outlet {
 public:
  void on_run_start(std::uint64_t run) override;
  void on_run_drain() final;

 protected:
  enum class Medium : std::uint8_t { datagrams, stream };
  explicit LiveSource(Medium medium);

  /// A record that has been found good, and waits for its payload.
  struct Admitted {
    Reorderer::Track* track = nullptr;
    Arrival arrival{};
  };

  /// Whether a restart finds the data further on, and not at its beginning again.
  virtual bool goes_on() const { return true; }
  /// Submits what has come for the run and is still unread, just before the window is emptied.
  virtual void take_rest() {}

  const formats::Layout& layout() const noexcept { return layout_; }
  const Numbering& numbering() const noexcept { return numbering_; }
  /// The `sources` key, in rising order; or else 0 to `inlets` - 1, if records name no source.
  std::vector<std::uint32_t> listed_sources(std::size_t inlets) const;

  /// The header of a datagram that is exactly one record. One that names no source is of `inlet`.
  std::optional<formats::Record> parse_datagram(formats::Bytes datagram, std::uint32_t inlet);
  /// As admit(), for a datagram. It is counted, as malformed if need be.
  bool admit_datagram(formats::Bytes datagram, std::uint32_t inlet, Admitted& admitted);
  /// Returns false, with the reason in fault(), if the record cannot be placed.
  bool admit(const formats::Record& record, formats::Bytes bytes, Admitted& admitted);
  const std::string& fault() const noexcept { return fault_; }
  /// `nanoseconds` is when it was received, if `timestamps` are wanted.
  void submit(Admitted& admitted, Buffer payload, std::uint64_t nanoseconds = 0);
  bool wants_timestamps() const noexcept { return timestamps_; }

  /// As allocate(), but it never waits for memory that the window holds.
  Buffer allocate_past_window(std::size_t size);

  /// The window's clock is set by the caller, before it admits what came at that time.
  Time now() const noexcept { return now_; }
  void set_time(Time time) noexcept { now_ = std::max(now_, time); }
  /// Or it follows the real one. `looked` is from just before a read. If that read has left a
  /// backlog, little time passes: what the window waits for may be in it.
  enum class Backlog : std::uint8_t { none, unknown, some };
  void follow_clock(Clock::time_point looked, Backlog backlog) noexcept;
  /// When, by the real clock, the window next wants expire().
  Deadline window_deadline();
  Time next_due() { return reorderer_->next_due(); }
  void expire() { reorderer_->expire(now_); }

  detail::IntakeCounters& counts() const noexcept { return *counts_; }
  /// Whether this is the run's first trouble of the kind, which deserves a warning.
  bool is_first(const char* kind) { return warned_.insert(kind).second; }

 private:
  struct Feed {
    Reorderer::Track* track = nullptr;
    formats::Record first{};
    bool mixed = false;  ///< It carries several streams, whose numbering clashes.
    Unwrapper::Trail trail{};
    formats::Widener::Trail stream_trail{};
  };

  // In live_options.cpp.
  void read_numbering();
  void read_window();
  Time time_option(const char* key, Time fallback);

  Feed* feed_of(const formats::Record& record);
  bool check_origin(Feed& feed, const formats::Record& record);
  bool find_place(formats::Bytes bytes, Arrival& arrival);
  bool find_stamp(Feed& feed, const formats::Record& record, Arrival& arrival);
  void pass_on(Header header, Buffer payload) override;
  void note(Mishap mishap, std::uint32_t source, std::uint64_t stamp, std::uint64_t count) override;

  const formats::Layout layout_ = layout_option();
  Numbering numbering_;
  WindowLimits limits_;
  std::vector<std::uint32_t> sources_;
  bool timestamps_ = false;

  detail::IntakeCounters* counts_ = nullptr;
  std::optional<Reorderer> reorderer_;
  std::optional<Unwrapper> unwrapper_;
  std::optional<formats::Widener> widener_;
  std::unordered_map<std::uint32_t, Feed> feeds_;
  std::array<Feed*, 256> recent_feeds_{};  ///< By the source id's low bits.
  std::set<std::string_view> warned_;
  std::string fault_;
  Time now_{};
  Clock::time_point looked_{};
};

}  // namespace tailrace::stock::live
