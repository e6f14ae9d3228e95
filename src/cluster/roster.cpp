#include "cluster/roster.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <tailrace/deadline.hpp>

#include "os/identity.hpp"
#include "os/tally.hpp"
#include "os/text.hpp"

namespace tailrace::detail {
namespace {

constexpr std::string_view member_prefix = ".member-";
constexpr std::string_view keeper_prefix = ".member-all-";
constexpr std::string_view guest_prefix = ".member-some-";
constexpr std::string_view claimed_prefix = ".tally-claimed-";
constexpr std::string_view current_prefix = ".tally-current-";

static_assert(claimed_prefix.starts_with(os::tally_prefix) &&
              current_prefix.starts_with(os::tally_prefix) && keeper_prefix < guest_prefix);

}  // namespace

Roster::Roster(os::DomainDirectory directory, Holding holding)
    : directory_(std::move(directory)),
      own_(fmt::format("{}{:016x}-{:016x}",
                       holding == Holding::everything ? keeper_prefix : guest_prefix,
                       Clock::now().time_since_epoch().count(), os::random_id())) {}

std::vector<std::string> Roster::others() const {
  std::vector<std::string> members = directory_.list(member_prefix);
  std::erase(members, own_);
  std::ranges::sort(members);
  return members;
}

bool Roster::holds_everything(const std::string& member) {
  return member.starts_with(keeper_prefix);
}

bool Roster::has_keeper() const {
  return std::ranges::any_of(others(), [&](const std::string& member) {
    return holds_everything(member) && directory_.is_listening(member);
  });
}

Roster::Call Roster::call(const std::string& member) const {
  try {
    return {directory_.connect(member)};
  } catch (const os::SystemError& error) {
    if (error.code() != EAGAIN) throw;
    return {{}, true};
  }
}

std::vector<std::string> Roster::names() const {
  std::vector<std::string> names = directory_.list(claimed_prefix);
  for (std::string& name : names) name.erase(0, claimed_prefix.size());
  std::erase_if(names,
                [](auto& name) { return !text::is_plain_name(name, persistent_name_limit); });
  std::ranges::sort(names);
  return names;
}

std::string Roster::path(std::string_view prefix, const std::string& name) const {
  return fmt::format("{}/{}{}", directory_.path(), prefix, name);
}

std::uint64_t Roster::claimed(const std::string& name) const {
  return os::read_tally(path(claimed_prefix, name));
}

Stamp Roster::current(const std::string& name) const {
  return os::read_tally(path(current_prefix, name));
}

std::uint64_t Roster::claim(const std::string& name, std::uint64_t known) const {
  reserve(name, std::max(known, version_of(current(name))));
  return os::advance_tally(path(claimed_prefix, name));
}

void Roster::reserve(const std::string& name, std::uint64_t version) const {
  os::raise_tally(path(claimed_prefix, name), version);
}

void Roster::commit(const std::string& name, Stamp stamp) const {
  os::raise_tally(path(current_prefix, name), stamp);
}

void Roster::tidy() const {
  // From the newest, so that a process that crashes over and over leaves one entry at most.
  const std::vector<std::string> members = others();
  const auto lives = [&](const std::string& member) { return directory_.is_listening(member); };
  if (std::any_of(members.rbegin(), members.rend(), lives)) return;
  directory_.sweep_unnamed();
  const std::vector<std::string> tallies = directory_.list(os::tally_prefix);
  if (tallies.empty()) return;
  for (const std::string& tally : tallies) directory_.remove(tally);
  // Somebody may have joined and published since we looked. A knock makes it put its tallies back.
  for (const std::string& member : others()) call(member);
}

}  // namespace tailrace::detail
