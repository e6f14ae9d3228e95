#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <exception>
#include <optional>
#include <utility>

#include "device/declaration.hpp"
#include "device/runtime.hpp"
#include "os/file.hpp"
#include "os/input_stream.hpp"
#include "os/text.hpp"
#include "stock/devices.hpp"
#include "stock/live/live_source.hpp"

namespace tailrace::stock::live {
namespace {

/// A `file-source` whose file cannot be indexed: it sends records as they come.
///
/// It reads into a chunk of the pool, and cuts records off its front. The end of a chunk is kept
/// for finishing the record in hand, so that none has to be moved unless it is the largest so far.
class StreamSource final : public LiveSource {
 public:
  StreamSource() : LiveSource(Medium::stream) {}

  void on_connect() override {
    if (const auto sources = listed_sources(1); !sources.empty()) announce(sources);
    if (replica() != 0) return;
    stream_.emplace(path_);
    if (restarted()) {
      throw InputError(
          fmt::format("cannot go on reading {} after a restart: what had been read "
                      "went with the process, and it may have ended inside a record",
                      stream_->name()));
    }
  }

  void on_run_start(std::uint64_t run) override {
    LiveSource::on_run_start(run);
    if (run == 0 || replica() != 0 || path_ == "-" || filled_ != 0 || fault_at_drain_) return;
    if (stream_ && !stream_->has_ended()) return;
    stream_ = os::InputStream(path_);  // For the next writer.
    offset_ = 0;
  }

  bool produce() override {
    if (fault_at_drain_) std::rethrow_exception(std::exchange(fault_at_drain_, nullptr));
    if (!stream_) return false;
    const Deadline deadline = window_deadline();
    const bool readable = wait_readable(stream_->descriptor().get(), deadline);
    if (!readable && !deadline.passed()) return true;
    follow_clock(Clock::now(), !readable || caught_up_ ? Backlog::none : Backlog::some);
    if (readable) read();
    expire();
    return true;
  }

  void on_stop() override {
    if (fault_at_drain_) std::rethrow_exception(fault_at_drain_);
  }

 private:
  void take_rest() override {
    try {
      const std::uint64_t end = offset_ + filled_ + (stream_ ? stream_->waiting() : 0);
      while (stream_ && offset_ + filled_ < end && stream_->waiting() != 0) read();
    } catch (const InputError& error) {
      if (detail::has_numbered_runs(*this)) detail::warn(*this, error.what());
      fault_at_drain_ = std::current_exception();  // The good records must still be delivered.
    }
  }

  void read() {
    const std::span<std::byte> room = make_room();
    const std::optional<std::size_t> got = stream_->read(room);
    caught_up_ = got < room.size();
    filled_ += got.value_or(0);
    cut_records();
    if (got) return;
    if (filled_ != 0 && layout().parse(chunk_.view().first(filled_), cause_)) {
      cause_ = fmt::format("the record is truncated: it needs {} bytes, and {} remain", needed_,
                           filled_);
    }
    if (filled_ != 0) fail(cause_);
    stream_.reset();
    chunk_ = {};
  }

  std::span<std::byte> make_room() {
    if (chunk_.size() < needed_ || (filled_ == 0 && chunk_.size() <= reserve_)) {
      Buffer next =
          allocate_past_window(std::min(bulk_ + reserve_, std::max(memory_ / 2, needed_)));
      if (filled_ != 0) std::memcpy(next.bytes().data(), chunk_.view().data(), filled_);
      detail::counters_of(*this).bytes_copied.add(filled_);
      chunk_ = std::move(next);
    }
    const std::size_t end = std::max(needed_, chunk_.size() - std::min(chunk_.size(), reserve_));
    return chunk_.bytes().first(end).subspan(filled_);
  }

  /// Neighbours that nothing tells apart go as one part.
  void cut_records() {
    const bool may_join = !numbering().ordered() && numbering().count == 0;
    Admitted piece;
    std::size_t piece_size = 0;
    const auto send_piece = [&] {
      if (piece_size == 0) return;
      filled_ -= piece_size;
      offset_ += piece_size;
      submit(piece, chunk_.split(std::exchange(piece_size, 0)));
    };
    for (Admitted next;;) {
      const formats::Bytes rest = chunk_.view().first(filled_).subspan(piece_size);
      needed_ = layout().header_size();
      if (rest.size() < needed_) break;
      const std::optional<formats::Record> record = parse(rest);
      if (record) needed_ = record->size;
      if (record && rest.size() < needed_) break;
      if (!record || !admit(*record, rest.first(needed_), next)) {
        send_piece();
        fail(record ? fault() : cause_);
      }
      if (!may_join || piece.track != next.track || piece.arrival.stamp != next.arrival.stamp ||
          piece.arrival.ends) {
        send_piece();
      }
      piece = std::exchange(next, {});
      piece_size += needed_;
    }
    send_piece();
  }

  std::optional<formats::Record> parse(formats::Bytes bytes) {
    const std::optional<formats::Record> record = layout().parse(bytes, cause_);
    if (record && record->size > memory_ / 4) {
      cause_ = fmt::format(
          "the record has {} bytes, and in a stream it may have a quarter of `memory`, "
          "which is {}",
          record->size, text::bytes(memory_));
      return std::nullopt;
    }
    if (record) reserve_ = std::max<std::size_t>(reserve_, record->size);
    return record;
  }

  [[noreturn]] void fail(const std::string& cause) {
    const std::string name = std::exchange(stream_, std::nullopt)->name();
    throw InputError(fmt::format("{}: offset {}: {}", name, offset_, cause));
  }

  const std::string path_ = option<std::string>("path") == "-" ? "-" : path_option("path");
  const std::size_t memory_ = detail::memory_of(*this);
  const std::size_t bulk_ = std::min(std::size_t{512} << 10U, memory_ / 16);
  /// Room for the largest record so far.
  std::size_t reserve_ = std::max({bulk_ / 8, layout().header_size(), layout().record_size});

  std::optional<os::InputStream> stream_;
  Buffer chunk_;
  std::size_t filled_ = 0;
  std::size_t needed_ = layout().header_size();  // For the record at the chunk's front.
  std::uint64_t offset_ = 0;                     // Of that record.
  bool caught_up_ = true;
  std::string cause_;
  std::exception_ptr fault_at_drain_;
};

bool names_a_stream(const detail::Plan& plan) {
  const auto option = plan.options.find("path");
  if (option == plan.options.end() || option->second.list) return false;
  const std::string& path = option->second.values.front();
  return path == "-" || os::is_named_pipe(path.starts_with('/') ? path : plan.base + "/" + path);
}

}  // namespace
}  // namespace tailrace::stock::live

tailrace::detail::DeviceType tailrace::stock::file_or_stream_source_type() {
  detail::DeviceType type = file_source_type();
  type.make = []() -> std::unique_ptr<Device> {
    if (!live::names_a_stream(detail::DeviceContext::being_made().plan)) {
      return file_source_type().make();
    }
    return std::make_unique<live::StreamSource>();
  };
  return type;
}
