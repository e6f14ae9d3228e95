#include "request/docket.hpp"

#include <fmt/core.h>

#include <cstring>

#include "channel/node_core.hpp"

namespace tailrace::detail {
namespace {

constexpr std::size_t longest_reason = 10 * inline_limit;

}  // namespace

void Docket::close(Message& message) const {
  message.add({.frame = number, .kind = static_cast<std::uint16_t>(kind)}, {});
}

std::optional<Docket> Docket::open(Message& message) {
  if (message.empty()) return std::nullopt;
  const Part& last = message[message.size() - 1];
  const Docket docket{static_cast<Kind>(last.header.kind), last.header.frame};
  if (!last.payload.empty() || docket.kind > Kind::too_large ||
      (docket.kind <= Kind::reply && message.size() == 1)) {
    return std::nullopt;
  }
  Message rest;
  for (Part* part = message.begin(); part != &last; ++part) {
    rest.add(std::move(part->header), std::move(part->payload));
  }
  message = std::move(rest);
  return docket;
}

Result<> check_enclosure(const Message& message, std::string_view what) {
  if (message.empty()) throw Error(fmt::format("a {} has no parts; was it sent already?", what));
  for (const Part& part : message) part.payload.view();
  if (message.size() < Message::part_limit) return {};
  return {Status::too_large, fmt::format("a {} may have {} parts, not {}", what,
                                         Message::part_limit - 1, message.size())};
}

std::string bare_reason(const Result<>& failure) {
  const std::string reason = failure.reason();
  const std::string prefix = std::string(to_string(failure.status())) + ": ";
  return reason.starts_with(prefix) ? reason.substr(prefix.size()) : reason;
}

Message reason_as_parts(NodeCore& node, std::string_view reason) {
  Message parts;
  for (reason = reason.substr(0, longest_reason); !reason.empty();) {
    Result<Buffer> piece =
        node.allocate(std::min(reason.size(), inline_limit), Deadline::immediate());
    if (!piece) break;
    std::memcpy(piece->bytes().data(), reason.data(), piece->size());
    reason.remove_prefix(piece->size());
    parts.add({}, std::move(*piece));
  }
  return parts;
}

std::string reason_in(const Message& parts) {
  std::string reason;
  for (const Part& part : parts) {
    const auto bytes = part.payload.view();
    reason.append(reinterpret_cast<const char*>(bytes.data()),
                  std::min(bytes.size(), longest_reason - reason.size()));
  }
  return reason;
}

}  // namespace tailrace::detail
