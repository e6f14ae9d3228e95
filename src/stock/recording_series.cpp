#include "stock/recording_series.hpp"

#include <algorithm>
#include <utility>

#include "formats/recording_reader.hpp"
#include "os/calendar.hpp"
#include "os/events.hpp"
#include "os/paths.hpp"
#include "os/text.hpp"

namespace tailrace::stock {

using formats::PathPattern;
using formats::RecordingWriter;

RecordingSeries::RecordingSeries(PathPattern path, const Terms& terms, formats::Label label,
                                 Ledger* resumed)
    : path_(std::move(path)), terms_(terms), label_(std::move(label)) {
  if (resumed == nullptr || !resume(*resumed)) begin();
  if (path_.has(PathPattern::file) || terms_.sync_interval.count() != 0) {
    thread_ = os::start_quiet_thread("recording", [this] { tend(); });
  }
}

/// A bare recording is none: it holds nothing, and is what a sink leaves behind when it, or the
/// run, fails while starting.
std::string RecordingSeries::find_obstacle(const PathPattern& path) {
  for (const PathPattern::Match& match : path.find()) {
    if (os::kind_of(match.path) == os::PathKind::regular &&
        !(os::why_unreadable(match.path).empty() &&
          RecordingWriter::is_bare(os::File::for_reading(match.path)))) {
      return match.path;
    }
  }
  return "";
}

std::string RecordingSeries::describe_obstacle(const std::string& path) {
  return text::printable(path) + " already exists; set overwrite = true to replace it";
}

void RecordingSeries::begin() {
  if (path_.text() == "-" || os::kind_of(path_.text()) == os::PathKind::other) {
    return adopt(os::File::for_streaming(path_.text()), 0);
  }
  const std::string obstacle = terms_.overwrite ? "" : find_obstacle(path_);
  if (!obstacle.empty()) throw InputError(describe_obstacle(obstacle));
  open_file();
  // Only now, with the first file's lock. They would pass for this run's after a restart.
  for (const PathPattern::Match& old : path_.find()) {
    if (old.numbers[PathPattern::file] != 0) os::remove_file(old.path);
  }
}

/// Cuts off the last file's torn tail, if it has one. Returns false if there is no file.
bool RecordingSeries::resume(Ledger& ledger) {
  const std::vector<PathPattern::Match> files = path_.find();
  if (files.empty()) return false;
  const auto enter = [&](const os::File& file) {
    // A crash can only shorten what was written, so a long recording need not be read through.
    formats::RecordingReader reader(file, formats::RecordingReader::Check::headers);
    has_records_ = false;
    for (formats::RecordedMessage message; reader.next(message); has_records_ = true)
      ledger.enter(message.parts);
    if (!reader.fault().empty()) throw Error("cannot append to " + reader.fault());
    return reader.sound_size();
  };
  for (std::size_t at = 0; at + 1 < files.size(); ++at)
    enter(os::File::for_reading(files[at].path));
  label_.file = static_cast<std::uint32_t>(files.back().numbers[PathPattern::file]);
  os::File last = RecordingWriter::claim(files.back().path, false);
  const std::uint64_t keep = enter(last);
  adopt(std::move(last), keep);
  return true;
}

void RecordingSeries::open_file() {
  const std::string path = path_.with(PathPattern::file, label_.file).text();
  const os::PathKind kind = os::kind_of(path);
  os::make_directories_for(path);
  os::File file = RecordingWriter::claim(path, !terms_.overwrite && kind == os::PathKind::absent);
  if (!terms_.overwrite && kind == os::PathKind::regular && !RecordingWriter::is_bare(file)) {
    throw InputError(describe_obstacle(path));
  }
  has_records_ = false;
  adopt(std::move(file), 0);
}

void RecordingSeries::adopt(os::File file, std::uint64_t keep) {
  label_.opened_ns = os::calendar_time();
  writer_ = std::make_shared<RecordingWriter>(std::move(file), keep, label_);
  const bool timed = has_records_ && terms_.rotate_time.count() != 0;
  rotate_at_ = timed ? Deadline(terms_.rotate_time).time() : Clock::time_point::max();
}

/// A frame that comes in several messages stays in one file, within reason.
bool RecordingSeries::is_full_for(const Message& message) const {
  if (terms_.rotate_size == 0 || !has_records_) return false;
  const std::uint64_t size = writer_->size_closed_after(message);
  return (message[0].header.frame == last_frame_ ? size / 2 : size) > terms_.rotate_size;
}

void RecordingSeries::append(const Message& message) {
  constexpr std::size_t most_closing = 2;
  std::unique_lock lock(mutex_);
  if (is_full_for(message))
    changed_.wait(lock, [&] { return failure_ || closing_.size() < most_closing; });
  if (failure_) std::rethrow_exception(failure_);
  if (is_full_for(message)) rotate();
  writer_->append(message);
  if (terms_.sync == Sync::message) writer_->file().sync();
  last_frame_ = message[0].header.frame;
  has_records_ = true;
  for (const auto& [time, span] :
       {std::pair(&rotate_at_, terms_.rotate_time), std::pair(&sync_at_, terms_.sync_interval)}) {
    if (span.count() == 0 || *time != Clock::time_point::max()) continue;
    *time = Deadline(span).time();
    changed_.notify_all();
  }
}

void RecordingSeries::rotate() {
  writer_->append_closing(formats::Closing{os::calendar_time(), true});
  closing_.push_back(writer_);
  changed_.notify_all();
  ++label_.file;
  open_file();
}

void RecordingSeries::tend() {
  std::unique_lock lock(mutex_);
  try {
    while (!stopping_ || !closing_.empty()) tend_once(lock);
  } catch (...) {
    if (!lock) lock.lock();
    failure_ = std::current_exception();
    changed_.notify_all();
  }
}

void RecordingSeries::tend_once(std::unique_lock<std::mutex>& lock) {
  const Clock::time_point due = std::min(rotate_at_, sync_at_);
  if (!closing_.empty()) {
    const Writer writer = closing_.front();
    lock.unlock();
    finish(*writer);
    lock.lock();
    closing_.pop_front();
    changed_.notify_all();
  } else if (due == Clock::time_point::max()) {
    changed_.wait(lock);
  } else if (Clock::now() < due) {
    changed_.wait_until(lock, due);
  } else if (due == rotate_at_) {
    rotate();
  } else {
    sync_at_ = Clock::time_point::max();
    const Writer writer = writer_;
    lock.unlock();
    writer->file().sync();
    lock.lock();
  }
}

void RecordingSeries::finish(RecordingWriter& writer) const {
  if (terms_.sync != Sync::never) writer.file().sync();
  writer.file().close();
}

void RecordingSeries::stop_thread() noexcept {
  if (!thread_.joinable()) return;
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  thread_.join();
}

void RecordingSeries::close() {
  stop_thread();
  if (failure_) std::rethrow_exception(failure_);
  writer_->append_closing(formats::Closing{os::calendar_time(), false});
  finish(*writer_);
}

}  // namespace tailrace::stock
