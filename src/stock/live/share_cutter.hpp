#pragma once

#include <cstdint>
#include <optional>
#include <tailrace/message.hpp>

#include "device/cutter.hpp"
#include "stock/live/numbering.hpp"

namespace tailrace::stock::live {

enum class Mishap : std::uint8_t { missing, repeated, late, stray, jump };

/// Where the ordering's results go.
class Outlet {
 public:
  virtual void pass_on(Header header, Buffer payload) = 0;
  /// `count` records of a source, at or just before `stamp`.
  virtual void note(Mishap mishap, std::uint32_t source, std::uint64_t stamp,
                    std::uint64_t count) = 0;

 protected:
  ~Outlet() = default;
};

/// Gives records that are in order their frame, index and `last`.
///
/// Where a record is known to be missing, it leaves a hole in the indexes or sends no `last`, so
/// that whoever looks at the share finds it incomplete.
class ShareCutter {
 public:
  /// What the caller keeps for each source.
  struct Share {
    std::uint32_t source = 0;
    bool begun = false;
    bool open = false;
    bool holed = false;  ///< It lacks a record, and nothing can make it whole.
    std::uint64_t frame = 0;
    std::uint32_t next_index = 0;
    std::uint32_t late_parts = 0;
    /// Of the record before.
    std::uint64_t stamp = 0;
    std::uint32_t place = 0;
    bool ended = false;
    /// The latest part, while it is not known whether that is the last.
    std::optional<Part> kept{};
  };

  ShareCutter(const formats::Layout& layout, const Numbering& numbering, Outlet& outlet);

  /// Whether a share may end with no record that says so.
  bool is_open_ended() const noexcept { return windows_ || (!fixed_ && !strict_); }

  void add(Share& share, Arrival&& record);
  /// For a record whose turn has passed. A `surplus` one has no place of its own.
  void add_late(Share& share, Arrival&& record, bool surplus);
  /// No more of the open share will come.
  void close(Share& share);
  /// Sends the kept part now. If it turns out to have been the last, an empty one ends the share.
  void give_up_kept(Share& share);

 private:
  struct Position {
    std::uint64_t frame;
    std::uint64_t unit;  ///< Within the frame.
  };

  Position position_of(std::uint64_t stamp) const noexcept;
  bool follows(const Share& share, const Arrival& record, Position at) const noexcept;
  void append(Share& share, Arrival&& record, std::uint32_t index, bool last);
  void send_fixed(const Share& share, Arrival&& record, Position at);

  // In share_cutter_windows.cpp.
  void cut_windows_if_needed();
  void add_to_windows(detail::Cutter& windows, Share& share, Arrival&& record);
  void close_windows(detail::Cutter& windows, Share& share) const;

  const formats::Layout& layout_;
  const Numbering& numbering_;
  Outlet& outlet_;
  /// Every unit must come, and end, for a share to be whole.
  const bool strict_;
  /// A record alone gives its index and `last`, so a late one can still fill its hole.
  const bool fixed_;
  std::optional<detail::Cutter> windows_;
};

}  // namespace tailrace::stock::live
