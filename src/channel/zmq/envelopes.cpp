#include "channel/zmq/envelopes.hpp"

#include <algorithm>
#include <cstring>

#include "memory/small_block.hpp"

namespace tailrace::detail::zmq {
namespace {

// A docket's kinds.
constexpr std::uint16_t request_kind = 0;
constexpr std::uint16_t reply_kind = 1;
constexpr std::uint16_t too_large_kind = 3;

Prefix envelope_of(const std::vector<Frame>& frames, std::size_t length) {
  Prefix envelope;
  for (std::size_t at = 0; at < length; ++at) envelope.emplace_back(frames[at].text());
  return envelope;
}

}  // namespace

Envelopes::Wrapping Envelopes::wrap(const Message& message) {
  const Header& docket = message[message.size() - 1].header;
  if (role_ == Role::server) {
    Wrapping answer{std::move(senders_.extract(docket.frame).mapped()), message.size() - 1};
    if (docket.kind == reply_kind) return answer;
    // A REQ socket can do nothing more until it has some reply.
    answer.prefix.emplace_back();
    std::string& reason = answer.prefix.emplace_back();
    for (const Part& part : message) {
      reason.append(reinterpret_cast<const char*>(part.payload.view().data()), part.payload.size());
    }
    answer.parts = 0;
    return answer;
  }
  Wrapping request{.parts = message.size() - (role_ == Role::client ? 1 : 0)};
  if (role_ != Role::client && kind_ != Kind::req) return request;
  if (role_ == Role::client && style_ == Envelope::numbered) {
    request.prefix.emplace_back(reinterpret_cast<const char*>(&docket.frame), sizeof docket.frame);
  } else {
    unanswered_.push_back(docket.frame);
  }
  if (style_ != Envelope::none) request.prefix.emplace_back();
  return request;
}

Envelopes::Unwrapping Envelopes::unwrap_reply(const std::vector<Frame>& frames) {
  Unwrapping found;
  if (role_ == Role::client && style_ == Envelope::numbered) {
    found.skip = 2;
    found.wanted =
        frames.size() > 2 && frames[0].size() == sizeof found.number && frames[1].size() == 0;
    if (found.wanted) std::memcpy(&found.number, frames[0].text().data(), sizeof found.number);
    return found;
  }
  if (unanswered_.empty()) return {.wanted = false};
  found.number = unanswered_.front();
  unanswered_.pop_front();
  found.skip = style_ == Envelope::plain && frames.size() > 1 && frames[0].size() == 0 ? 1 : 0;
  return found;
}

Envelopes::Unwrapping Envelopes::unwrap(const std::vector<Frame>& frames) {
  if (role_ == Role::client || kind_ == Kind::req) return unwrap_reply(frames);
  if (!answers()) return {.skip = role_ == Role::receiver && kind_ == Kind::router ? 1U : 0U};
  // A DEALER need not send the empty frame. Then only its identity comes before the body.
  const auto is_empty = [](const Frame& frame) { return frame.size() == 0; };
  const auto empty = std::find_if(frames.begin(), frames.end() - 1, is_empty);
  if (style_ == Envelope::none || empty == frames.end() - 1) return {.skip = 1};
  return {.skip = static_cast<std::size_t>(empty - frames.begin()) + 1};
}

Prefix Envelopes::accept(const std::vector<Frame>& frames, const Unwrapping& found, Message& body) {
  if (role_ == Role::client) body.add({.frame = found.number, .kind = reply_kind}, {});
  if (!answers()) return {};
  Prefix envelope = envelope_of(frames, found.skip);
  if (role_ != Role::server) {
    envelope.emplace_back();
    return envelope;
  }
  senders_.emplace(++last_number_, std::move(envelope));
  body.add({.frame = last_number_, .kind = request_kind}, {});
  return {};
}

Prefix Envelopes::refuse(const std::vector<Frame>& frames, const Unwrapping& found,
                         const std::string& reason, Message& notice) const {
  if (role_ == Role::client) {
    for (std::size_t at = 0; at < reason.size(); at += inline_limit) {
      Buffer piece;
      SmallBlock::Cache::take()->fill(piece, std::min(inline_limit, reason.size() - at), true);
      std::memcpy(piece.bytes().data(), reason.data() + at, piece.size());
      notice.add({}, std::move(piece));
    }
    notice.add({.frame = found.number, .kind = too_large_kind}, {});
  }
  if (!answers()) return {};
  Prefix answer = envelope_of(frames, found.skip);
  answer.emplace_back();
  answer.push_back(reason);
  return answer;
}

}  // namespace tailrace::detail::zmq
