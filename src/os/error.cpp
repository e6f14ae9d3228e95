#include <tailrace/error.hpp>

namespace tailrace {

std::string_view to_string(Status status) noexcept {
  switch (status) {
    case Status::ok: return "ok";
    case Status::would_block: return "would block";
    case Status::timeout: return "timed out";
    case Status::end_of_stream: return "end of stream";
    case Status::peer_lost: return "peer lost";
    case Status::closed: return "closed";
    case Status::too_large: return "too large";
    case Status::refused: return "refused";
    case Status::exhausted: return "out of resources";
    case Status::cancelled: return "cancelled";
  }
  return "unknown status";
}

Result<void>::Result(Status status, std::string reason)
    : status_(status), reason_(std::make_unique<std::string>(std::move(reason))) {}

std::string Result<void>::reason() const {
  std::string text(to_string(status_));
  if (reason_) text += ": " + *reason_;
  return text;
}

void Result<void>::raise() const { throw Error(reason()); }

}  // namespace tailrace
