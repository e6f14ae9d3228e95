#include "workers/notes.hpp"

#include "cluster/fields.hpp"

namespace tailrace::detail {

std::string pack_note(const SideNote& note) { return fields::pack(note); }

SideNote unpack_note(std::string_view bytes) { return fields::unpack<SideNote>(bytes); }

WorkerTicket ticket_of(const SideNote& note) {
  const auto own = [](const auto& one) -> WorkerTicket {
    if constexpr (requires { one.ticket; }) return one.ticket;
    return 0;
  };
  return std::visit(own, note);
}

}  // namespace tailrace::detail
