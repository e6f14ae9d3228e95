#include "message/notice.hpp"

#include <array>
#include <cstring>

#include "memory/small_block.hpp"

namespace tailrace::detail {
namespace {

using NoticeBody = std::array<std::uint64_t, 2>;

}  // namespace

void add_notice(Message& message, const Notice& notice) {
  const NoticeBody body{notice.last, notice.count};
  Buffer payload;
  std::memcpy(SmallBlock::Cache::take()->fill(payload, sizeof body, true), &body, sizeof body);
  // With its first frame in the header, the sender never seems further on than it is.
  message.add({.source = notice.source,
               .frame = notice.first,
               .kind = static_cast<std::uint16_t>(notice.kind),
               .flags = notice_flag},
              std::move(payload));
}

bool read_notice(const Part& part, Notice& notice) {
  const Header& header = part.header;
  NoticeBody body{};
  if (part.payload.size() != sizeof body) return false;
  std::memcpy(&body, part.payload.view().data(), sizeof body);
  notice = {static_cast<Notice::Kind>(header.kind), header.source, header.frame, body[0], body[1]};
  if (notice.kind == Notice::Kind::jump) return true;
  if (notice.first > notice.last) return false;
  return notice.kind == Notice::Kind::gap ||
         (notice.kind == Notice::Kind::drop && notice.count - 1 <= notice.last - notice.first);
}

}  // namespace tailrace::detail
