#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <tailrace/frame_builder.hpp>
#include <vector>

#include "device/spans.hpp"
#include "message/notice.hpp"
#include "message/receipt.hpp"

namespace tailrace::detail {

/// Sorts parts into frames. It knows nothing of channels or clocks: its owner says when a frame has
/// waited long enough. Not thread-safe.
class Assembler {
 public:
  /// How many finished frames are remembered. A part for an older one than those is late.
  static constexpr std::size_t remembered_frames = 65536;

  explicit Assembler(std::vector<std::uint32_t> sources);

  /// Calls `opened(frame)` for each frame that this message starts and does not finish.
  /// With `may_repeat`, a part that has come before is discarded.
  template <class Opened>
  void add(Message message, bool may_repeat, Opened opened) {
    sort(std::move(message), may_repeat);
    for (const std::uint64_t frame : fresh_) {
      if (is_open(frame)) opened(frame);
    }
  }
  /// Passes an open frame on as it is.
  void close(std::uint64_t frame) { close(open_.find(frame)); }

  // In assembler_notices.cpp.

  /// Takes in a gap or a drop.
  void hear(const Notice& notice);
  /// The source has jumped back to that frame, so its gaps from there on were false.
  void retract_gaps(std::size_t index, std::uint64_t frame);
  /// While a source is absent, no frame waits for it: its share is missing unless it comes in time.
  void set_absent(std::uint32_t source, bool absent);
  /// Forgets the finished frames from that one on, so that they may be built again.
  void forget_from(std::uint64_t frame);
  /// Gives its output and its counts to another.
  void hand_over(Assembler& to);
  std::vector<std::uint64_t> open_frames() const;
  const std::vector<std::uint32_t>& sources() const noexcept { return sources_; }
  /// The source's place among those.
  std::optional<std::size_t> index_of(std::uint32_t source) const noexcept;
  /// Frames that a source has dropped, whichever builder they were for.
  std::uint64_t dropped() const noexcept { return dropped_; }

  /// The first source that brought a frame to Message::part_limit, and so closed it.
  std::optional<std::uint32_t> overfilled_by() const noexcept { return overfilled_by_; }

  bool has_output() const noexcept { return !output_.empty(); }
  const Message& next() const noexcept { return output_.front().first; }
  Message pop();

  bool empty() const noexcept { return open_.empty(); }
  bool is_open(std::uint64_t frame) const { return open_.contains(frame); }
  std::uint64_t lowest() const { return open_.begin()->first; }
  /// The sources that an open frame still waits for.
  void awaited(std::uint64_t frame, std::vector<std::uint32_t>& sources) const;
  std::vector<Part>& parts(std::uint64_t frame) { return open_.at(frame).parts; }

  /// What open frames pin: their payloads, wherever those live, and their bookkeeping.
  std::size_t held_bytes() const noexcept { return payload_bytes_ + own_bytes_; }
  std::size_t own_bytes() const noexcept { return own_bytes_; }
  /// Messages that have gone in and not yet come out.
  std::uint64_t held_messages() const noexcept { return held_messages_; }
  const FrameStats& stats() const noexcept { return stats_; }

 private:
  /// What a share is taken to be without any part of it saying so.
  enum class Presumed : std::uint8_t { nothing, empty, missing };
  struct Share {
    std::uint32_t next = 0;    ///< Every part before this index has come.
    std::uint64_t length = 0;  ///< Known once the last part has come.
    bool settled = false;      ///< Whole, or declared missing by a builder upstream.
    bool heard = false;
    Presumed presumed = Presumed::nothing;
  };
  struct Hearsay {
    Spans gaps;
    bool absent = false;
  };
  struct Frame {
    std::vector<Part> parts;
    std::vector<Share> shares;
    std::set<std::pair<std::uint32_t, std::uint32_t>> strays;  ///< Out of order, or unexpected.
    std::size_t unsettled = 0;
    std::size_t to_mark = 0;  ///< The shares for which close() would have to add a part.
    std::size_t payload_bytes = 0;
    std::size_t own_bytes = 0;
    std::uint64_t messages = 0;
    bool declared_incomplete = false;
    Receipts receipts;
  };
  class Bundle;
  struct Closed {
    bool complete = false;
    std::uint64_t presumed = 0;  ///< A bit, modulo 64, for each source that was taken to be empty.
    std::weak_ptr<Bundle> receipts;  ///< Alive until the frame has been acknowledged.
  };
  using Open = std::map<std::uint64_t, Frame>;

  void sort(Message message, bool may_repeat);
  Open::iterator find_or_open(std::uint64_t frame);
  bool is_new(Frame& frame, const Header& header);
  void keep(Frame& frame, Part part);
  bool absorb_repeat(const Header& header, const Receipts& receipts);
  void close(Open::iterator open);
  void remember(std::uint64_t frame, Closed closed);

  void presume_all(Frame& frame, std::uint64_t id);
  void presume(std::size_t source, std::uint64_t first, std::uint64_t last, Presumed what);
  void discard(std::uint64_t first, std::uint64_t last);
  std::uint64_t horizon() const noexcept;

  std::vector<std::uint32_t> sources_;
  std::vector<Hearsay> hearsay_;  ///< For each of those, once there is any.
  Spans drops_;
  std::uint64_t dropped_ = 0;
  std::optional<std::uint32_t> overfilled_by_;
  Open open_;
  Open::node_type spare_;
  std::map<std::uint64_t, Closed> closed_;
  std::uint64_t forgotten_below_ = 0;
  std::deque<std::pair<Message, std::uint64_t>> output_;
  std::vector<std::uint64_t> fresh_, touched_;
  std::size_t payload_bytes_ = 0;
  std::size_t own_bytes_ = 0;
  std::uint64_t held_messages_ = 0;
  FrameStats stats_;
};

}  // namespace tailrace::detail
