#include "formats/recording_label.hpp"

#include <algorithm>
#include <span>
#include <string_view>

#include "formats/recording_layout.hpp"

namespace tailrace::formats {
namespace {

template <class Entry>
void add_entry(std::vector<std::byte>& table, const Entry& entry) {
  table.insert(table.end(), bytes_of(entry).begin(), bytes_of(entry).end());
}

void add_text(std::vector<std::byte>& table, tlr::EntryType type, std::string_view text) {
  constexpr std::size_t most = 0xffff - sizeof(tlr::EntryHeader);
  for (; !text.empty(); text.remove_prefix(std::min(most, text.size()))) {
    const Bytes piece = std::as_bytes(std::span(text.substr(0, most)));
    const std::size_t size = sizeof(tlr::EntryHeader) + piece.size();
    if (table.size() + size > tlr::table_limit) return;
    add_entry(table, tlr::EntryHeader{type, static_cast<std::uint16_t>(size)});
    table.insert(table.end(), piece.begin(), piece.end());
  }
}

/// Stops at an entry that does not fit.
template <class Visit>
void visit_entries(Bytes table, const Visit& visit) {
  while (table.size() >= sizeof(tlr::EntryHeader)) {
    const auto [type, size] = load<tlr::EntryHeader>(table);
    if (size < sizeof(tlr::EntryHeader) || size > table.size()) return;
    visit(type, table.first(size));
    table = table.subspan(size);
  }
}

}  // namespace

std::vector<std::byte> table_of(const Label& label) {
  std::vector<std::byte> table;
  add_entry(table, tlr::RunEntry{.replica = label.replica,
                                 .run = label.run,
                                 .started_ns = label.started_ns,
                                 .opened_ns = label.opened_ns,
                                 .file = label.file});
  add_text(table, tlr::EntryType::device, label.device);
  add_text(table, tlr::EntryType::topology, label.topology);
  return table;
}

std::vector<std::byte> table_of(const Closing& closing) {
  std::vector<std::byte> table;
  add_entry(table, tlr::ClosingEntry{.continued = closing.continued ? 1U : 0U,
                                     .closed_ns = closing.closed_ns});
  return table;
}

std::optional<Label> read_label(Bytes table) {
  std::optional<Label> label;
  visit_entries(table, [&](tlr::EntryType type, Bytes bytes) {
    if (type == tlr::EntryType::run && bytes.size() >= sizeof(tlr::RunEntry)) {
      const auto entry = load<tlr::RunEntry>(bytes);
      label = {entry.run, entry.started_ns, "", entry.replica, entry.file, entry.opened_ns};
    } else if (label && (type == tlr::EntryType::device || type == tlr::EntryType::topology)) {
      const Bytes text = bytes.subspan(sizeof(tlr::EntryHeader));
      (type == tlr::EntryType::device ? label->device : label->topology)
          .append(reinterpret_cast<const char*>(text.data()), text.size());
    }
  });
  return label;
}

std::optional<Closing> read_closing(Bytes table) {
  std::optional<Closing> closing;
  visit_entries(table, [&](tlr::EntryType type, Bytes bytes) {
    if (type != tlr::EntryType::closing || bytes.size() < sizeof(tlr::ClosingEntry)) return;
    const auto entry = load<tlr::ClosingEntry>(bytes);
    closing = {entry.closed_ns, entry.continued != 0};
  });
  return closing;
}

}  // namespace tailrace::formats
