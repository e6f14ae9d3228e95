// What `tailrace top` shows, and what gives way on a small terminal: first the replicas of a device
// share a row, and then the quietest rows go; columns go from the right.

#include <fmt/core.h>

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "os/text.hpp"
#include "run/columns.hpp"
#include "run/watch/top.hpp"

namespace tailrace::runner {
namespace {

using Json = nlohmann::ordered_json;

struct TopRow {
  std::vector<std::string> cells;
  double interest = 0;
  TopLine::Look look = TopLine::plain;
};

struct TopTable {
  std::vector<std::string> heading;
  std::size_t words = 1;  ///< As in in_columns().
  std::vector<TopRow> rows{};
};

std::string word_of(const Json& value) {
  return text::printable(value.get_ref<const std::string&>());
}
std::string percent(double part) { return fmt::format("{:.0f}%", 100 * part); }
std::string size_of(double bytes) { return text::bytes(static_cast<std::uint64_t>(bytes)); }

std::string amount(double count) {
  if (count >= 1e10) return fmt::format("{:.1f}G", count / 1e9);
  if (count >= 1e6) return fmt::format("{:.1f}M", count / 1e6);
  if (count >= 1e4) return fmt::format("{:.1f}k", count / 1e3);
  return count > 0 && count < 1 ? fmt::format("{:.1f}", count) : fmt::format("{:.0f}", count);
}

std::string latency_of(const Json& nanoseconds) {
  if (nanoseconds.is_null()) return "-";
  const double ns = nanoseconds;
  if (ns >= 999.5e6) return fmt::format("{:.1f} s", ns / 1e9);
  return ns >= 999.5e3 ? fmt::format("{:.3g} ms", ns / 1e6) : fmt::format("{:.3g} us", ns / 1e3);
}

/// One replica, or all of a device's: rates are added up, and shares are those of the busiest.
TopRow device_row(const Json& status, const std::vector<const Json*>& replicas) {
  const auto sum = [&](const char* key, bool recent) {
    double total = 0;
    for (const Json* replica : replicas)
      total += (recent ? replica->at("recent") : *replica).at(key).get<double>();
    return total;
  };
  const auto rank_of = [&](const Json* replica) {
    const bool troubled = std::ranges::any_of(status.at("troubles"), [&](const Json& trouble) {
      return trouble.at("name") == replica->at("name");
    });
    const bool failed = replica->at("state") == "failed" || replica->at("state") == "lost";
    return (troubled || failed ? 4 : 0) + (replica->at("name") == status.at("bottleneck") ? 2 : 0) +
           replica->at("recent").at("busy").get<double>();
  };
  const Json& worst = **std::ranges::max_element(replicas, {}, rank_of);
  const Json& recent = worst.at("recent");
  std::set<std::string> hosts;
  for (const Json* replica : replicas) hosts.insert(word_of(replica->at("host")));
  const bool stopped = worst.at("activity") == "stopped";
  const double rank = rank_of(&worst);
  return {
      {replicas.size() == 1 ? word_of(worst.at("name"))
                            : fmt::format("{} x{}", word_of(worst.at("device")), replicas.size()),
       stopped ? "SIGSTOP" : word_of(worst.at("state")), percent(recent.at("busy")),
       percent(recent.at("blocked")), amount(sum("messages_in", true)),
       amount(sum("messages_out", true)),
       size_of(std::max(sum("bytes_in", true), sum("bytes_out", true))),
       size_of(sum("bytes_held", false)), size_of(sum("bytes_lent", false)),
       amount(sum("restarts", false)),
       hosts.size() == 1 ? *hosts.begin() : fmt::format("{} hosts", hosts.size())},
      rank + recent.at("blocked").get<double>() / 2,
      rank >= 4   ? TopLine::alarm
      : rank >= 2 ? TopLine::marked
                  : TopLine::plain};
}

TopTable device_table(const Json& status, bool folded) {
  TopTable table{{"device", "state", "busy", "blocked", "in/s", "out/s", "bytes/s", "held", "lent",
                  "restarts", "host"},
                 2};
  std::vector<const Json*> group;
  for (const Json& replica : status.at("devices")) {
    if (!group.empty() && (!folded || group[0]->at("device") != replica.at("device")))
      table.rows.push_back(device_row(status, std::exchange(group, {})));
    group.push_back(&replica);
  }
  table.rows.push_back(device_row(status, group));
  return table;
}

TopTable channel_table(const Json& status) {
  TopTable table{{"channel", "msg/s", "bytes/s", "queued", "blocked", "p50", "p99", "dropped",
                  "repeats", "lent"}};
  const auto short_name = [](const Json& endpoint, const std::string& usual) {
    const std::string name = word_of(endpoint);
    return name.ends_with(usual) ? name.substr(0, name.size() - usual.size()) : name;
  };
  for (const Json& channel : status.at("channels")) {
    const Json& recent = channel.at("recent");
    table.rows.push_back(
        {{short_name(channel.at("from"), ".out") + " > " + short_name(channel.at("to"), ".in"),
          amount(recent.at("messages")), size_of(recent.at("bytes")), amount(channel.at("queued")),
          percent(recent.at("blocked")), latency_of(recent.at("latency").at("p50_ns")),
          latency_of(recent.at("latency").at("p99_ns")), amount(channel.at("dropped")),
          amount(channel.at("repeats")), size_of(channel.at("bytes_lent"))},
         recent.at("blocked")});
  }
  return table;
}

/// A blank line, the heading and the rows, in `room` lines.
void add_table(TopTable table, std::size_t columns, std::size_t room, std::vector<TopLine>& lines) {
  if (room < 3 || table.rows.empty()) return;
  std::size_t left_out = 0;
  const std::size_t kept =
      table.rows.size() + 2 <= room ? table.rows.size() : std::max<std::size_t>(room - 3, 1);
  for (; table.rows.size() > kept; ++left_out) {
    const auto dullest =
        std::min_element(table.rows.rbegin(), table.rows.rend(),
                         [](const TopRow& a, const TopRow& b) { return a.interest < b.interest; });
    table.rows.erase(std::prev(dullest.base()));
  }
  Rows cells{table.heading};
  for (const TopRow& row : table.rows) cells.push_back(row.cells);
  std::string all = in_columns(cells, table.words);
  while (all.find('\n') > columns && cells[0].size() > 1) {
    for (std::vector<std::string>& row : cells) row.pop_back();
    all = in_columns(cells, table.words);
  }
  lines.emplace_back();
  for (std::size_t row = 0, at = 0; row < cells.size(); ++row) {
    const std::size_t end = all.find('\n', at);
    lines.push_back(
        {all.substr(at, end - at), row == 0 ? TopLine::heading : table.rows[row - 1].look});
    at = end + 1;
  }
  if (left_out != 0 && room > 3) lines.push_back({fmt::format("and {} more", left_out)});
}

/// Breaks it at spaces.
void add_sentence(std::string sentence, TopLine::Look look, std::size_t columns,
                  std::vector<TopLine>& lines) {
  for (std::size_t space = 0;
       sentence.size() > columns && (space = sentence.rfind(' ', columns)) != std::string::npos;) {
    lines.push_back({sentence.substr(0, space), look});
    sentence.erase(0, space + 1);
  }
  lines.push_back({sentence, look});
}

std::vector<TopLine> head_of(const Json& status, std::size_t columns) {
  const auto seconds = static_cast<std::uint64_t>(status.at("seconds").get<double>());
  std::string title = fmt::format("{}  {}:{:02}:{:02}", word_of(status.at("domain")),
                                  seconds / 3600, seconds / 60 % 60, seconds % 60);
  if (status.contains("run")) {
    const Json& run = status.at("run");
    title += fmt::format("  run {} {}", run.at("number").dump(), word_of(run.at("state")));
  } else if (status.at("numbered_runs").get<bool>()) {
    title += "  no run yet";
  }
  if (status.at("paused").get<bool>()) title += "  paused";
  const auto mention = [&](const char* what, double count, double least) {
    if (count >= least) title += fmt::format("  {} {}", what, amount(count));
  };
  mention("hosts", static_cast<double>(status.at("hosts").size()), 2);
  mention("frames", status.at("frames").at("complete"), 1);
  mention("incomplete", status.at("frames").at("incomplete"), 1);
  for (const char* key : {"lost", "dropped", "restarts"}) mention(key, status.at(key), 0);
  mention("kernel drops", status.at("datagrams").at("kernel_drops"), 1);

  std::vector<TopLine> lines{{title}};
  constexpr std::size_t most_troubles = 3;
  const Json& troubles = status.at("troubles");
  for (std::size_t at = 0; at < std::min(troubles.size(), most_troubles); ++at)
    add_sentence(word_of(troubles[at].at("text")), TopLine::alarm, columns, lines);
  if (troubles.size() > most_troubles)
    lines.push_back({fmt::format("and {} more", troubles.size() - most_troubles), TopLine::alarm});
  if (!status.at("bottleneck").is_null()) {
    add_sentence("bottleneck: " + word_of(status.at("bottleneck")) + ", " +
                     word_of(status.at("bottleneck_reason")),
                 TopLine::marked, columns, lines);
  }
  return lines;
}

}  // namespace

std::vector<TopLine> lay_out_top(const std::string& text, std::size_t columns, std::size_t rows) {
  const Json status = Json::parse(text);
  std::vector<TopLine> lines = head_of(status, columns);
  const std::size_t room = rows - std::min(rows, lines.size());
  const TopTable channels = channel_table(status);
  // The channels get what the devices leave, and a third if they need it.
  const std::size_t for_devices = room - std::min(channels.rows.size() + 2, room / 3);
  add_table(device_table(status, status.at("devices").size() + 2 > for_devices), columns,
            for_devices, lines);
  add_table(channels, columns, rows - std::min(rows, lines.size()), lines);
  lines.resize(std::min(lines.size(), rows));
  for (TopLine& line : lines) {
    // No character is wider than its bytes are many.
    std::size_t end = std::min(line.text.size(), columns);
    while (end > 0 && (static_cast<unsigned char>(line.text[end]) & 0xc0U) == 0x80) --end;
    line.text.resize(end);
  }
  return lines;
}

}  // namespace tailrace::runner
