#pragma once

// The files that one sink writes in one run. The device's thread appends. Where files are rotated
// or synced by the clock, a second thread does that, and all the waiting for the disk, so that
// neither an idle sink nor a slow disk puts it off. mutex_ guards every field that changes, and is
// never held by that thread while it waits for the disk.

#include <chrono>
#include <condition_variable>
#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <tailrace/deadline.hpp>
#include <thread>

#include "formats/path_pattern.hpp"
#include "formats/recording_writer.hpp"
#include "stock/ledger.hpp"

namespace tailrace::stock {

class RecordingSeries {
 public:
  enum class Sync : std::uint8_t { never, close, message };

  /// A size or a time of 0 is none.
  struct Terms {
    bool overwrite = false;
    std::uint64_t rotate_size = 0;
    std::chrono::nanoseconds rotate_time{};
    Sync sync = Sync::close;
    std::chrono::nanoseconds sync_interval{};
  };

  /// `path` has no mark but {file}, or is "-". With `resumed`, it goes on where an earlier process
  /// stopped, and enters what that wrote there.
  RecordingSeries(formats::PathPattern path, const Terms& terms, formats::Label label,
                  Ledger* resumed);
  ~RecordingSeries() { stop_thread(); }

  /// The first file of such a series that holds something; or "".
  static std::string find_obstacle(const formats::PathPattern& path);
  static std::string describe_obstacle(const std::string& path);

  /// Both throw Error if a file cannot be written, whichever thread found that.
  void append(const Message& message);
  void close();

 private:
  using Writer = std::shared_ptr<formats::RecordingWriter>;

  void begin();
  bool resume(Ledger& ledger);
  void open_file();
  void adopt(os::File file, std::uint64_t keep);
  bool is_full_for(const Message& message) const;
  void rotate();
  void tend();
  void tend_once(std::unique_lock<std::mutex>& lock);
  void finish(formats::RecordingWriter& writer) const;
  void stop_thread() noexcept;

  const formats::PathPattern path_;
  const Terms terms_;

  std::mutex mutex_;
  std::condition_variable changed_;
  formats::Label label_;
  Writer writer_;
  std::deque<Writer> closing_;
  std::uint64_t last_frame_ = 0;
  bool has_records_ = false;
  Clock::time_point rotate_at_ = Clock::time_point::max();
  Clock::time_point sync_at_ = Clock::time_point::max();
  std::exception_ptr failure_;
  bool stopping_ = false;
  std::thread thread_;
};

}  // namespace tailrace::stock
