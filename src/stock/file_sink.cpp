#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "cluster/counters.hpp"
#include "device/runtime.hpp"
#include "os/text.hpp"
#include "stock/devices.hpp"
#include "stock/ledger.hpp"
#include "stock/recording_series.hpp"

namespace tailrace::stock {
namespace {

using formats::PathPattern;

class FileSink final : public Device {
 public:
  FileSink() {
    no_output();
    read_terms();
    check_marks();
    if (path_.text() == "-") return;
    if (const std::string why = os::why_unwritable(own_path().first_marked()); !why.empty()) {
      reject_option("path",
                    fmt::format("cannot write {}: {}", text::printable(own_path().text()), why));
    }
    if (terms_.overwrite || restarted() || numbered_) return;
    if (const std::string found = RecordingSeries::find_obstacle(own_path()); !found.empty()) {
      reject_option("path", RecordingSeries::describe_obstacle(found));
    }
  }

  void on_connect() override {
    // No data flows until every device is connected, so the only run's file is opened here.
    if (!numbered_) return open();
    if (terms_.overwrite) return;
    for (const PathPattern::Match& found : path_.find()) {
      detail::note_recorded_run(*this, found.numbers[PathPattern::run]);
    }
  }

  void on_run_start(std::uint64_t run) override {
    if (run == 0) return;
    try {
      open();
    } catch (const os::SystemError& error) {
      if (restarted()) throw;
      throw InputError(error.what());
    }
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

  void on_run_stop() override {
    series_->close();
    series_.reset();
  }

 private:
  PathPattern own_path() const { return path_.with(PathPattern::replica, replica()); }

  void read_terms() {
    terms_.overwrite = option("overwrite", false);
    terms_.rotate_size = option("rotate_size", Size{0}).bytes;
    terms_.rotate_time = option("rotate_time", std::chrono::nanoseconds(0));
    if (has_option("rotate_size") && terms_.rotate_size == 0)
      reject_option("rotate_size", "it must be over 0");
    if (has_option("rotate_time") && terms_.rotate_time.count() == 0)
      reject_option("rotate_time", "it must be over 0");
    const std::string sync = text::lower_case(option("sync", "close"));
    if (sync == "never") {
      terms_.sync = RecordingSeries::Sync::never;
    } else if (sync == "message") {
      terms_.sync = RecordingSeries::Sync::message;
    } else if (sync != "close") {
      if (sync.find_first_of("0123456789") != std::string::npos) {
        terms_.sync_interval = option<std::chrono::nanoseconds>("sync");
      }
      if (terms_.sync_interval.count() != 0) return;
      reject_option("sync", R"(expected "close", "message", "never", or a time such as "5s")");
    }
  }

  void check_marks() const {
    if (path_.is_ambiguous())
      reject_option("path", "put something other than digits between its marks");
    const bool rotates = terms_.rotate_size != 0 || terms_.rotate_time.count() != 0;
    if (rotates && !path_.has(PathPattern::file)) {
      reject_option("path", "rotation makes several files; put {file} in the path");
    }
    if (os::kind_of(path_.text()) == os::PathKind::device) return;
    if (replicas() > 1 && !path_.has(PathPattern::replica)) {
      reject_option("path", "each replica needs a file of its own; put {replica} in the path");
    }
    if (numbered_ && !path_.has(PathPattern::run)) {
      reject_option("path", "each run needs a file of its own; put {run} in the path");
    }
  }

  void open() {
    const detail::RunInfo& run = detail::run_of(*this);
    detail::Counters& counters = detail::counters_of(*this);
    if (!restarted()) {
      counters.recorded_earlier_complete = counters.recorded_complete;
      counters.recorded_earlier_incomplete = counters.recorded_incomplete;
    }
    const PathPattern path = own_path().with(PathPattern::run, run.number);
    formats::Label label{.run = run.number,
                         .started_ns = run.started_ns,
                         .device = name().substr(0, name().find('/')),
                         .replica = replica(),
                         .topology = detail::topology_of(*this) + run.changes};
    ledger_.emplace(detail::may_see_repeats(*this));
    series_.emplace(path, terms_, std::move(label), restarted() ? &*ledger_ : nullptr);
    publish_counts();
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
    series_->append(message);
    ledger_->enter(message);
    publish_counts();
  }

  void publish_counts() {
    detail::Counters& counters = detail::counters_of(*this);
    counters.recorded_complete.set(counters.recorded_earlier_complete.get() + ledger_->complete());
    counters.recorded_incomplete.set(counters.recorded_earlier_incomplete.get() +
                                     ledger_->incomplete());
  }

  const bool numbered_ = detail::has_numbered_runs(*this);
  const PathPattern path_{option<std::string>("path") == "-" ? "-" : path_option("path")};
  RecordingSeries::Terms terms_;
  std::optional<Ledger> ledger_;
  std::optional<RecordingSeries> series_;
};

}  // namespace

detail::DeviceType file_sink_type() { return detail::device_type<FileSink>(); }

}  // namespace tailrace::stock
