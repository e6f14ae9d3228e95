#include "stock/live/live_source.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "device/runtime.hpp"

namespace tailrace::stock::live {

void LiveSource::on_run_start(std::uint64_t /*run*/) {
  counts_ = &detail::counters_of(*this).intake;
  numbering_.sparse = detail::source_terms_of(*this).free_running;
  reorderer_.emplace(layout_, numbering_, limits_, static_cast<Outlet&>(*this));
  // After a restart, narrow ids go on from where they were.
  const std::uint64_t reached =
      goes_on() ? std::max(resume_frame(), detail::counters_of(*this).highest_frame.get()) : 0;
  unwrapper_.emplace(layout_.stamp_bits(), layout_.first_frame + reached * layout_.frame_length,
                     reached != 0);
  widener_.emplace(layout_.stamp_bits(), layout_.first_frame);
  feeds_.clear();
  recent_feeds_ = {};
  warned_.clear();
  now_ = {};
  looked_ = Clock::now();
}

void LiveSource::on_run_drain() {
  detail::as_produced(*this, [&] {
    take_rest();
    reorderer_->flush();
  });
}

std::optional<formats::Record> LiveSource::parse_datagram(formats::Bytes datagram,
                                                          std::uint32_t inlet) {
  std::optional<formats::Record> record = layout_.parse(datagram, fault_, inlet);
  if (record && record->size != datagram.size()) {
    fault_ = fmt::format("it should be one record, which would have {} bytes", record->size);
    record.reset();
  }
  return record;
}

bool LiveSource::admit_datagram(formats::Bytes datagram, std::uint32_t inlet, Admitted& admitted) {
  counts_->received.add();
  const std::optional<formats::Record> record = parse_datagram(datagram, inlet);
  if (record && admit(*record, datagram, admitted)) return true;
  counts_->malformed.add();
  if (is_first("malformed")) {
    detail::warn(*this, fmt::format("discarded a malformed datagram of {} bytes: {}",
                                    datagram.size(), fault_));
  }
  return false;
}

bool LiveSource::admit(const formats::Record& record, formats::Bytes bytes, Admitted& admitted) {
  if (!find_place(bytes, admitted.arrival)) return false;
  Feed* const feed = feed_of(record);
  if (feed == nullptr || !check_origin(*feed, record)) return false;
  // One front end's stop bit says nothing of the other's pages.
  if (feed->mixed && numbering_.lossless) admitted.arrival.ends = false;
  admitted.track = feed->track;
  return find_stamp(*feed, record, admitted.arrival);
}

bool LiveSource::find_place(formats::Bytes bytes, Arrival& arrival) {
  const std::optional<formats::Field>& sequence = numbering_.sequence;
  const std::optional<formats::Field>& last = numbering_.last;
  const std::size_t needed = std::max(sequence ? sequence->end() : 0, last ? last->end() : 0);
  if (bytes.size() < needed) {
    fault_ = fmt::format("the record's length is {} bytes, but its fields take {}", bytes.size(),
                         needed);
    return false;
  }
  const std::uint64_t place = sequence ? sequence->read(bytes) - numbering_.first_in_sequence : 0;
  if (place >= (numbering_.count != 0 ? numbering_.count : Numbering::place_limit - 1)) {
    fault_ = fmt::format("its `sequence` of {} is out of range; that counts from {} in each frame",
                         sequence->read(bytes), numbering_.first_in_sequence);
    if (numbering_.count != 0)
      fault_ += fmt::format(", and `records_per_id` is {}", numbering_.count);
    return false;
  }
  arrival.place = static_cast<std::uint32_t>(place);
  arrival.ends =
      (last && last->read(bytes) != 0) || (numbering_.ordered() && place + 1 == numbering_.count);
  return true;
}

LiveSource::Feed* LiveSource::feed_of(const formats::Record& record) {
  Feed*& recent = recent_feeds_[record.source % recent_feeds_.size()];
  if (recent != nullptr && recent->first.source == record.source) return recent;
  if (const auto known = feeds_.find(record.source); known != feeds_.end()) {
    return recent = &known->second;
  }
  // However many ids garbage has used up, the listed ones have room.
  if (feeds_.size() >= Message::part_limit &&
      !std::ranges::binary_search(sources_, record.source)) {
    fault_ = formats::describe_too_many_sources();
    return nullptr;
  }
  return recent = &(feeds_[record.source] = {&reorderer_->add_source(record.source), record});
}

bool LiveSource::check_origin(Feed& feed, const formats::Record& record) {
  if (!feed.first.origin) feed.first = record;
  const bool clash = record.origin && record.origin != feed.first.origin;
  if (!clash && record.front_end == feed.first.front_end) return true;
  if (clash && numbering_.lossless) {
    fault_ = layout_.describe_clash(feed.first, record);
    return false;
  }
  // Among datagrams the first may have been the odd one out, so neither is refused.
  if (std::exchange(feed.mixed, true) || !is_first("mixed")) return true;
  detail::warn(*this, clash ? layout_.describe_clash(feed.first, record)
                            : formats::describe_mixing(feed.first, record));
  return true;
}

bool LiveSource::find_stamp(Feed& feed, const formats::Record& record, Arrival& arrival) {
  std::optional<std::uint64_t> stamp;
  if (numbering_.lossless) {
    stamp = widener_->widen(feed.stream_trail, record.stamp);
    if (widener_->wraps_lacking() != 0) stamp.reset();
  } else {
    stamp = unwrapper_->widen(feed.trail, record.stamp, now_);
  }
  arrival.stamp = stamp.value_or(0);
  if (stamp && *stamp >= layout_.first_frame) return true;
  fault_ = layout_.describe_early(record, !stamp);
  return false;
}

void LiveSource::submit(Admitted& admitted, Buffer payload, std::uint64_t nanoseconds) {
  admitted.arrival.payload = std::move(payload);
  if (timestamps_) admitted.arrival.user = UserBytes(formats::bytes_of(nanoseconds));
  reorderer_->add(*admitted.track, std::move(admitted.arrival), now_);
}

Buffer LiveSource::allocate_past_window(std::size_t size) {
  if (Result<Buffer> buffer = node().try_allocate(size)) return std::move(*buffer);
  reorderer_->spill();
  return allocate(size);
}

void LiveSource::follow_clock(Clock::time_point looked, Backlog backlog) noexcept {
  constexpr Time in_a_backlog = std::chrono::microseconds(100);
  const Time passed = looked - std::exchange(looked_, looked);
  if (backlog == Backlog::none) now_ += passed;
  if (backlog == Backlog::some) now_ += std::min(passed, in_a_backlog);
  if (backlog == Backlog::unknown) {
    now_ +=
        std::min(passed, std::max(std::min(limits_.time, limits_.share_timeout) / 4, in_a_backlog));
  }
}

Deadline LiveSource::window_deadline() {
  const Time due = next_due();
  return due == no_time ? Deadline::never() : Deadline(looked_ + (due - now_));
}

void LiveSource::pass_on(Header header, Buffer payload) {
  send({std::move(header), std::move(payload)});
}

void LiveSource::note(Mishap mishap, std::uint32_t source, std::uint64_t stamp,
                      std::uint64_t count) {
  const auto tell = [&](detail::Counter* counter, const char* what) {
    if (counter != nullptr) counter->add(count);
    if (is_first(what))
      detail::warn(*this, fmt::format("source {}, id {}: {}", source, stamp, what));
  };
  switch (mishap) {
    case Mishap::missing: return tell(&counts_->missing, "datagrams before this one are missing");
    case Mishap::repeated:
      return tell(&counts_->repeated, numbering_.lossless
                                          ? "a record came twice, and goes on marked late"
                                          : "discarded a repeated datagram");
    case Mishap::late:
      return tell(&counts_->late,
                  "a record came after its turn, and goes on out of order; see `reorder.time` and "
                  "`share_timeout`");
    case Mishap::stray:
      return tell(&counts_->stray,
                  "discarded a datagram whose id is far from the others; see `reorder.horizon`");
    case Mishap::jump: return tell(nullptr, "the ids have jumped back to here");
  }
}

}  // namespace tailrace::stock::live
