// The frames that a session reads from its rails and writes to them.

#include "link/net/session.hpp"

namespace tailrace::detail::net {
namespace {

/// What one pass moves before it lets the engine's other tasks, and the lock's other users, in.
constexpr std::uint64_t bytes_a_pass = std::uint64_t{4} << 20U;

}  // namespace

void Session::exchange(bool thorough) noexcept {
  try {
    for (Track& track : tracks_) {
      if (!read(track, thorough) && !attended_) task_->schedule();
    }
  } catch (const std::exception& error) {
    break_off(error);
  }
  if (!over() && peers_.has(Standing::leaving) && done_with_peer()) {
    leaving_ = true;
    send_standing();
    finish();
  }
  write();
}

/// Returns false if it stopped with more to read.
bool Session::read(Track& track, bool thorough) {
  const std::uint64_t enough = track.bytes_moved() + bytes_a_pass;
  try {
    while (!track.closing && track.read_head()) {
      track.starved = !track.has_target() && !direct(track);
      if (track.starved || !track.read_content()) break;
      take_frame(track);
      // Relaxed: it only says when to take a break.
      if ((!thorough && satisfied()) || track.bytes_moved() >= enough ||
          waiting_for_lock_.load(std::memory_order_relaxed) != 0) {
        return false;
      }
    }
  } catch (const RailError& error) {
    give_up(track, error.hung_up());
  }
  return true;
}

bool Session::direct(Track& track) {
  if (track.head().type != FrameType::standing || track.head().length != sizeof(Standing)) {
    throw ProtocolError("it sent an unknown frame");
  }
  track.keep_content();
  return true;
}

void Session::take_frame(Track& track) {
  track.quiet_beats = 0;
  beats_to_live_ = 0;
  if (track.head().type == FrameType::standing) {
    const auto heard = record_at<Standing>(track.content.span().data());
    note_frames_read(track, heard.frames_read);
    if (heard.serial > peers_.serial) hear(heard);
  } else if (!track.discarding()) {
    accept(track);
  }
  track.next_frame();
}

void Session::send_standing() noexcept {
  for (Track& track : tracks_) track.owes_standing = true;
  write();
}

// Each rail takes the next load as soon as it has got rid of its last, so unequal rails add up.
void Session::write() noexcept {
  try {
    close_tracks();
    const std::uint64_t enough = bytes_moved() + bytes_a_pass;
    bool more = true;
    while (more && bytes_moved() < enough) {
      more = false;
      for (Track& track : tracks_) more |= write(track);
    }
    if (attended_) return;
    for (const Track& track : tracks_) more |= !track.starved && !track.arm();
    if (more) task_->schedule();
  } catch (const std::exception& error) {
    break_off(error);
  }
}

/// Returns whether a whole load went.
bool Session::write(Track& track) {
  if (!track.loaded()) {
    if (std::exchange(track.owes_standing, false)) {
      Standing own{.serial = ++serial_,
                   .frames_read = track.frames_read(),
                   .flags = leaving_ ? Standing::leaving : 0U};
      describe(own);
      track.add_head({FrameType::standing, sizeof own}, bytes_of(own));
    }
    if (track.quiet_beats < silence) load(track);
  }
  return track.loaded() && track.write();
}

}  // namespace tailrace::detail::net
