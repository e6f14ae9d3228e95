#include "message/sieve.hpp"

#include <fmt/core.h>

#include "message/access.hpp"

namespace tailrace::detail {

std::string filter_fault(const Filter& filter) {
  const std::size_t longest = std::max(filter.sources.size(), filter.kinds.size());
  if (longest > Filter::list_limit) {
    return fmt::format("a filter may list {} {}, not {}", Filter::list_limit,
                       longest == filter.sources.size() ? "sources" : "kinds", longest);
  }
  if (filter.every == 0) return "a filter's `every` must be 1 or more";
  if (const std::uint32_t both = filter.flags & filter.without_flags; both != 0) {
    return fmt::format("a filter cannot want the flags {:#x} both set and clear", both);
  }
  if ((filter.flags & flag::packed) != 0) {
    return "a filter sees headers as they were before compression, so never with flag::packed";
  }
  return "";
}

Sieve::Sieve(Filter filter) : filter_(std::move(filter)) {
  std::sort(filter_.sources.begin(), filter_.sources.end());
  std::sort(filter_.kinds.begin(), filter_.kinds.end());
  filter_.without_flags &= ~flag::packed;
  passes_all_ = filter_.sources.empty() && filter_.kinds.empty() && filter_.flags == 0 &&
                filter_.without_flags == 0 && filter_.every <= 1;
}

bool Sieve::matches(const Header& header) const noexcept {
  const auto allows = [](const auto& list, auto value) {
    return list.empty() || std::binary_search(list.begin(), list.end(), value);
  };
  return (header.flags & (filter_.flags | filter_.without_flags)) == filter_.flags &&
         (filter_.every <= 1 || header.frame % filter_.every == 0) &&
         allows(filter_.sources, header.source) && allows(filter_.kinds, header.kind);
}

Message Sieve::share(Message& message) const {
  Message wanted;
  for (Part& part : message) {
    if (passes(part.header)) wanted.add(part.header, part.payload.share());
  }
  if (MessageAccess::has_receipts(message)) {
    MessageAccess::receipts(wanted) = MessageAccess::receipts(message);
  }
  return wanted;
}

void Sieve::sift(Message& message) const {
  const auto passing = [&](const Part& part) { return passes(part.header); };
  if (std::all_of(message.begin(), message.end(), passing)) return;
  Message wanted;
  for (Part& part : message) {
    if (passing(part)) wanted.add(std::move(part.header), std::move(part.payload));
  }
  if (MessageAccess::has_receipts(message)) {
    MessageAccess::receipts(wanted).swap(MessageAccess::receipts(message));
  }
  message = std::move(wanted);
}

}  // namespace tailrace::detail
