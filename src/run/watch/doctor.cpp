#include "run/watch/doctor.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>

#include "os/fd.hpp"
#include "os/inet.hpp"
#include "os/module.hpp"
#include "os/text.hpp"

namespace tailrace::runner {
namespace {

namespace fs = std::filesystem;

std::vector<std::string> entries_of(const fs::path& folder) {
  std::vector<std::string> names;
  std::error_code absent;
  for (const fs::directory_entry& entry : fs::directory_iterator(folder, absent))
    names.push_back(entry.path().filename());
  std::ranges::sort(names);
  return names;
}

/// From /proc, which unlike /sys always shows this process's own network.
std::vector<std::string> interface_names() {
  std::vector<std::string> names;
  std::istringstream table(read_setting("/proc/self/net/dev"));
  for (std::string line; std::getline(table, line);) {
    const std::size_t start = line.find_first_not_of(' ');
    if (const std::size_t colon = line.find(':'); colon != std::string::npos)
      names.push_back(line.substr(start, colon - start));
  }
  return names;
}

/// Returns whether it can be a rail to other hosts.
bool check_interface(const std::string& name, std::vector<Finding>& findings) {
  const std::vector<std::string> addresses = os::own_addresses(name);
  if (addresses.empty()) return false;
  const std::string folder = "/sys/class/net/" + name + "/";
  Finding finding{"interface " + name, Finding::ok, ""};
  for (const std::string& address : addresses)
    finding.found += (finding.found.empty() ? "" : ", ") + address;
  const std::uint64_t mtu = std::strtoull(read_setting(folder + "mtu").c_str(), nullptr, 10);
  const std::int64_t megabits = std::strtoll(read_setting(folder + "speed").c_str(), nullptr, 10);
  if (mtu != 0) finding.found += fmt::format("; MTU {}", mtu);
  if (megabits > 0) finding.found += fmt::format("; {} Mbit/s", megabits);
  const bool has_carrier = read_setting(folder + "carrier") != "0";
  if (!has_carrier) {
    finding = {finding.check, Finding::note, finding.found + "; no carrier",
               "it is no rail until it has one: check its cable"};
  } else if (megabits >= 25000 && mtu <= 1500) {
    finding = {
        finding.check, Finding::note, finding.found,
        fmt::format(
            "if the whole network allows it, larger packets save CPU: ip link set {} mtu 9000",
            name)};
  }
  findings.push_back(finding);
  return has_carrier && name != "lo";
}

Finding check_rdma() {
  std::string active;
  std::string down;
  const fs::path root = "/sys/class/infiniband";
  for (const std::string& device : entries_of(root)) {
    for (const std::string& port : entries_of(root / device / "ports")) {
      const fs::path folder = root / device / "ports" / port;
      std::string& list = read_setting(folder / "state").ends_with("ACTIVE") ? active : down;
      list += fmt::format("{}{}:{} at {}", list.empty() ? "" : ", ", device, port,
                          read_setting(folder / "rate"));
    }
  }
  if (!down.empty()) {
    return {"RDMA rails", Finding::note,
            "not active: " + down + (active.empty() ? "" : "; active: " + active),
            "check the cable, and on InfiniBand that a subnet manager runs"};
  }
  if (active.empty())
    return {"RDMA rails", Finding::ok, "none, so --transport ucx would run over TCP"};
  return {"RDMA rails", Finding::ok, active + ", with --transport ucx"};
}

/// Loads each library, which shows that its own dependencies are there too, and calls nothing.
void check_modules(std::vector<Finding>& findings) {
  struct Wanted {
    const char *name, *file, *symbol, *package, *use;
  };
  constexpr std::array<Wanted, 6> modules{{
      {"UCX", "libucp.so.0", "ucp_tag_send_nbx", "libucx0", "RDMA and ucx:// addresses"},
      {"PMIx", "libpmix.so.2", "PMIx_Init", "libpmix2", "runs under mpirun or srun"},
      {"NORM", "libnorm.so.1", "NormCreateInstance", "libnorm1", "--multicast"},
      {"hwloc", "libhwloc.so.15", "hwloc_topology_load", "libhwloc15",
       "placing threads by cache and NUMA node"},
      {"ZeroMQ", "libzmq.so.5", "zmq_ctx_new", "libzmq5", "ZeroMQ peers"},
      {"libpcap", "libpcap.so.0.8", "pcap_open_offline", "libpcap0.8", "pcap-source"},
  }};
  for (const auto& [name, file, symbol, package, use] : modules) {
    try {
      // UCX would take signals and patch mmap() as it loads.
      os::Module(
          file, "it is needed only for this",
          {{"UCX_HANDLE_ERRORS", "none"}, {"UCX_MEM_EVENTS", "no"}, {"UCX_LOG_LEVEL", "fatal"}})
          .find(symbol);
      findings.push_back({name, Finding::ok, fmt::format("{}, for {}", file, use)});
    } catch (const Error& error) {
      const std::string why = error.what();
      findings.push_back({name, Finding::note, why.substr(0, why.find("; it is needed")),
                          fmt::format("for {}, install {}", use, package)});
    }
  }
}

constexpr std::array grade_names{"ok", "note", "warning", "failure"};

std::string findings_as_json(const std::vector<Finding>& findings) {
  nlohmann::ordered_json all;
  for (const Finding& finding : findings) {
    auto& entry = all["checks"].emplace_back();
    entry["check"] = finding.check;
    entry["grade"] = grade_names.at(finding.grade);
    entry["found"] = finding.found;
    entry["remedy"] = finding.remedy;
  }
  return all.dump(2, ' ', false, nlohmann::ordered_json::error_handler_t::replace) + "\n";
}

std::string findings_as_text(const std::vector<Finding>& findings) {
  std::size_t width = 0;
  for (const Finding& finding : findings) width = std::max(width, finding.check.size());
  std::string all;
  for (const Finding& finding : findings) {
    all += fmt::format("{:7}  {:{}}  {}\n", grade_names.at(finding.grade),
                       text::printable(finding.check), width, text::printable(finding.found));
    if (!finding.remedy.empty())
      all += fmt::format("{:{}}-> {}\n", "", width + 11, text::printable(finding.remedy));
  }
  return all;
}

}  // namespace

std::string read_setting(const std::string& path) {
  std::ostringstream all;
  all << std::ifstream(path).rdbuf();
  std::string setting = all.str();
  if (setting.ends_with('\n')) setting.pop_back();
  return setting;
}

std::vector<Finding> check_network() {
  std::vector<Finding> findings;
  std::string rails;
  std::size_t count = 0;
  for (const std::string& name : interface_names()) {
    if (check_interface(name, findings)) rails += (count++ == 0 ? "" : ",") + name;
  }
  if (os::own_addresses("lo").empty())
    findings.push_back({"interface lo", Finding::warning,
                        "it is down, so nothing can listen on 127.0.0.1", "ip link set lo up"});
  if (count == 0) {
    findings.push_back({"TCP rails", Finding::note, "no interface leads to another host",
                        "for a run on several hosts, bring one up and give it an address"});
  } else {
    findings.push_back(
        {"TCP rails", Finding::ok,
         count == 1 ? rails : "one is used, unless you name more, as in --interface " + rails});
  }
  findings.push_back(check_rdma());
  return findings;
}

int run_doctor(bool json) {
  std::vector<Finding> findings = check_limits();
  for (Finding& finding : check_network()) findings.push_back(std::move(finding));
  check_modules(findings);
  const std::string all = json ? findings_as_json(findings) : findings_as_text(findings);
  if (std::fputs(all.c_str(), stdout) < 0 || std::fflush(stdout) != 0)
    os::fail("cannot write to standard output");
  return std::ranges::count(findings, Finding::failure, &Finding::grade) == 0 ? 0 : 1;
}

}  // namespace tailrace::runner
