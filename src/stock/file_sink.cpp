#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "cluster/counters.hpp"
#include "device/runtime.hpp"
#include "formats/recording_reader.hpp"
#include "formats/recording_writer.hpp"
#include "os/text.hpp"
#include "stock/devices.hpp"
#include "stock/ledger.hpp"

namespace tailrace::stock {
namespace {

using formats::RecordingReader;
using formats::RecordingWriter;

class FileSink final : public Device {
 public:
  FileSink() {
    no_output();
    name_replica();
    if (const std::string why = os::why_unwritable(path_); !why.empty()) {
      reject_option("path", fmt::format("cannot write {}: {}", text::printable(path_), why));
    }
    if (may_not_reuse() && os::kind_of(path_) == os::PathKind::regular &&
        !(os::why_unreadable(path_).empty() &&
          RecordingWriter::is_bare(os::File::for_reading(path_)))) {
      reject_option("path", already_exists());
    }
  }

  void on_connect() override {
    ledger_.emplace(detail::may_see_repeats(*this));
    const os::PathKind kind = os::kind_of(path_);
    os::File file = RecordingWriter::claim(path_, may_not_reuse() && kind == os::PathKind::absent);
    if (may_not_reuse() && kind == os::PathKind::regular && !RecordingWriter::is_bare(file)) {
      throw InputError(already_exists());
    }
    const std::uint64_t keep = restarted() ? recover(file) : 0;
    writer_.emplace(std::move(file), keep);
    publish_counts();
  }

  /// Returning is the acknowledgement, so the message is in the file by then.
  void on_message(Message message) override {
    const auto is_repeat = [&](const Part& part) { return ledger_->is_repeat(part.header); };
    if (std::none_of(message.begin(), message.end(), is_repeat)) {
      record(message);
    } else if (const Message fresh = take_fresh_parts(message); !fresh.empty()) {
      record(fresh);
    }
  }

  void on_drain() override { writer_->close(); }

 private:
  /// Even so, a bare recording is taken over: it holds nothing, and is what a sink leaves behind
  /// when it, or the run, fails while starting.
  bool may_not_reuse() const { return !overwrite_ && !restarted(); }

  std::string already_exists() const {
    return fmt::format("{} already exists; set overwrite = true to replace it",
                       text::printable(path_));
  }

  void name_replica() {
    constexpr std::string_view mark = "{replica}";
    if (replicas() > 1 && path_.find(mark) == std::string::npos &&
        os::kind_of(path_) != os::PathKind::device) {
      reject_option("path", "each replica needs a file of its own; put {replica} in the path");
    }
    for (auto at = path_.find(mark); at != std::string::npos; at = path_.find(mark, at)) {
      path_.replace(at, mark.size(), std::to_string(replica()));
    }
  }

  /// Enters what the file holds in the ledger, and returns where its torn tail, if any, begins.
  std::uint64_t recover(const os::File& file) {
    // A crash can only shorten what was written, so a long recording need not be read through.
    RecordingReader reader(file, RecordingReader::Check::headers);
    for (formats::RecordedMessage message; reader.next(message);) ledger_->enter(message.parts);
    if (!reader.fault().empty()) throw Error("cannot append to " + reader.fault());
    return reader.sound_size();
  }

  Message take_fresh_parts(Message& message) {
    Message fresh;
    for (Part& part : message) {
      if (!ledger_->is_repeat(part.header)) {
        fresh.add(std::move(part.header), std::move(part.payload));
      } else if ((part.header.flags & flag::missing) == 0) {
        detail::counters_of(*this).repeats.add();
      }
    }
    return fresh;
  }

  void record(const Message& message) {
    writer_->append(message);
    ledger_->enter(message);
    publish_counts();
  }

  void publish_counts() {
    detail::Counters& counters = detail::counters_of(*this);
    counters.recorded_complete.set(ledger_->complete());
    counters.recorded_incomplete.set(ledger_->incomplete());
  }

  const bool overwrite_ = option("overwrite", false);
  std::string path_ = path_option("path");
  std::optional<Ledger> ledger_;
  std::optional<RecordingWriter> writer_;
};

}  // namespace

detail::DeviceType file_sink_type() { return detail::device_type<FileSink>(); }

}  // namespace tailrace::stock
