#include "formats/recording_set.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>
#include <tuple>

#include "formats/path_pattern.hpp"
#include "formats/recording_layout.hpp"
#include "os/calendar.hpp"
#include "os/text.hpp"

namespace tailrace::formats {
namespace {

using Member = RecordingSet::Member;

bool same_series(const Member& a, const Member& b) {
  return a.label && b.label && a.label->device == b.label->device &&
         a.label->replica == b.label->replica;
}

bool comes_before(const Member& a, const Member& b) {
  if (!a.label || !b.label)
    return std::make_tuple(!a.label, a.path) < std::make_tuple(!b.label, b.path);
  return std::tie(a.label->device, a.label->replica, a.label->file) <
         std::tie(b.label->device, b.label->replica, b.label->file);
}

std::string describe_run(const Member& member) {
  const Label& label = *member.label;
  return fmt::format("{} is of {} that started at {}", member.name,
                     label.run == 0 ? "a run" : fmt::format("run {},", label.run),
                     os::iso_time(label.started_ns));
}

void shift(RecordedMessage& message, std::uint64_t base) {
  message.offset += base;
  for (RecordedPart& part : message.parts) part.offset += base;
}

}  // namespace

RecordingSet::RecordingSet(const std::vector<std::string>& paths) {
  std::set<std::filesystem::path> seen;
  for (const std::string& pattern : paths) {
    std::vector<std::string> found =
        pattern == "-" ? std::vector{pattern} : PathPattern(pattern).expand();
    if (found.empty() && pattern.find_first_of("*?{") != std::string::npos) {
      throw InputError("no file matches " + text::printable(pattern));
    }
    if (found.empty()) found = {pattern};  // Opening it says what is wrong.
    for (const std::string& path : found) {
      std::error_code unknown;
      const std::filesystem::path whole = std::filesystem::canonical(path, unknown);
      if (seen.insert(unknown ? std::filesystem::path(path) : whole).second) add(path);
    }
  }
  std::ranges::sort(members_, comes_before);
  check_one_run();
  label_ = open(0).reader.label();
}

void RecordingSet::add(const std::string& path) {
  if (members_.size() >> (64 - offset_bits) != 0) {
    throw InputError(fmt::format("a run may have {} files", members_.size()));
  }
  if (path == "-" || os::kind_of(path) == os::PathKind::other)
    spooled_[path] = os::File::spool(path, bytes_of(tlr::magic));
  Member& member = members_.emplace_back(Member{path});
  const Open opened(0, open_file(member));
  member.name = opened.file.name();
  member.label = opened.reader.label();
  if (member.label) member.label->topology = std::string();
  if (opened.file.size() >> offset_bits != 0) throw InputError(member.name + " is over 64 TiB");
}

void RecordingSet::check_one_run() const {
  for (std::size_t at = 1; at < members_.size() && members_[at].label; ++at) {
    const Member& a = members_[at - 1];
    const Member& b = members_[at];
    if (a.label->run != b.label->run || a.label->started_ns != b.label->started_ns) {
      throw InputError(
          fmt::format("{}, and {}; name the files of one run", describe_run(a), describe_run(b)));
    }
    if (!comes_before(a, b)) throw InputError(fmt::format("{} is a copy of {}", b.name, a.name));
  }
}

std::string RecordingSet::name() const {
  if (members_.size() == 1) return members_.front().name;
  return fmt::format("the run in {} and {} more", members_.front().name, members_.size() - 1);
}

bool RecordingSet::next(RecordedMessage& message) {
  while (reading_ || next_member_ < members_.size()) {
    if (!reading_) reading_.emplace(next_member_, open_file(members_[next_member_]));
    RecordingReader& reader = reading_->reader;
    if (reader.next(message)) {
      shift(message, std::uint64_t{next_member_} << offset_bits);
      return true;
    }
    Member& member = members_[next_member_++];
    member.closing = reader.closing();
    member.size = reading_->file.size();
    member.cut = reader.cut();
    if (member.cut) gaps_.push_back(reader.describe_cut());
    if (fault_.empty()) fault_ = reader.fault();
    reading_.reset();
    if (next_member_ < members_.size()) continue;
    open_.clear();  // They may have been opened before the files had grown as far.
    find_missing();
  }
  return false;
}

void RecordingSet::find_missing() {
  for (std::size_t at = 0; at < members_.size() && members_[at].label; ++at) {
    const Member& member = members_[at];
    const bool follows = at > 0 && same_series(members_[at - 1], member);
    if (const std::uint32_t lacking =
            member.label->file - (follows ? members_[at - 1].label->file + 1 : 0)) {
      gaps_.push_back(fmt::format("the run has {} more file{} before {}", lacking,
                                  lacking == 1 ? "" : "s", member.name));
    }
    const bool is_last = at + 1 == members_.size() || !same_series(member, members_[at + 1]);
    if (is_last && member.closing && member.closing->continued) {
      gaps_.push_back("the run goes on after " + member.name + ", in another file");
    }
  }
}

std::optional<std::uint64_t> RecordingSet::stopped_ns() const {
  std::uint64_t latest = 0;
  for (const Member& member : members_) {
    if (!member.closing || !gaps_.empty()) return std::nullopt;
    latest = std::max(latest, member.closing->closed_ns);
  }
  return latest;
}

void RecordingSet::read_again(std::uint64_t offset, RecordedMessage& message) {
  open(offset >> offset_bits).reader.read_again(within_file(offset), message);
  shift(message, offset - within_file(offset));
}

std::function<Bytes()> RecordingSet::pieces(std::uint64_t offset, std::uint64_t size) {
  return open(offset >> offset_bits).reader.pieces(within_file(offset), size);
}

os::File RecordingSet::open_file(const Member& member) const {
  const auto spooled = spooled_.find(member.path);
  return spooled == spooled_.end() ? os::File::for_reading(member.path)
                                   : spooled->second.duplicate();
}

RecordingSet::Open& RecordingSet::open(std::size_t member) {
  constexpr std::size_t most_open = 64;
  const auto found = std::ranges::find(open_, member, &Open::member);
  if (found != open_.end()) {
    open_.splice(open_.begin(), open_, found);
  } else {
    if (open_.size() == most_open) open_.pop_back();
    open_.emplace_front(member, open_file(members_.at(member)));
  }
  return open_.front();
}

}  // namespace tailrace::formats
