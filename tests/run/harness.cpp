#include "run/harness.hpp"

#include <fcntl.h>
#include <fmt/core.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <fstream>
#include <nlohmann/json.hpp>
#include <sstream>
#include <thread>

namespace tailrace::test {
namespace {

using namespace std::chrono_literals;

constexpr auto watchdog = 60s;

std::string lines(std::string keys) {
  for (auto at = keys.find("; "); at != std::string::npos; at = keys.find("; ")) {
    keys.replace(at, 2, "\n");
  }
  return keys.empty() || keys.ends_with('\n') ? keys : keys + "\n";
}

Words joined(Words first, const Words& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

}  // namespace

struct Json::Tree {
  nlohmann::json root;

  const nlohmann::json& at(const std::string& path) const {
    return root.at(nlohmann::json::json_pointer("/" + path));
  }
};

Json::Json(const std::string& text) : tree_(new Tree{nlohmann::json::parse(text)}) {}
std::uint64_t Json::number(const std::string& path) const { return tree_->at(path); }
std::string Json::text(const std::string& path) const { return tree_->at(path); }
std::string Json::dump(const std::string& path) const { return tree_->at(path).dump(); }

std::vector<Json> Json::list(const std::string& path) const {
  std::vector<Json> items;
  for (const auto& item : tree_->at(path)) {
    items.push_back(Json(std::make_shared<const Tree>(Tree{item})));
  }
  return items;
}

Json Json::device(const std::string& name) const {
  for (const Json& entry : list("devices")) {
    if (entry.text("name") == name) return entry;
  }
  throw std::runtime_error("no device is called " + name);
}

void wait_until(const std::string& what, const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + watchdog;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) {
      throw std::runtime_error("gave up waiting for " + what);
    }
    std::this_thread::sleep_for(2ms);
  }
}

std::string read_file(const std::string& path) {
  std::ostringstream bytes;
  bytes << std::ifstream(path, std::ios::binary).rdbuf();
  return bytes.str();
}

std::string thread_states(int pid) {
  std::string states;
  std::error_code gone;
  for (std::filesystem::directory_iterator task(fmt::format("/proc/{}/task", pid), gone);
       !gone && task != std::filesystem::directory_iterator(); task.increment(gone)) {
    const std::string stat = read_file(task->path() / "stat");
    if (!stat.empty()) states += stat[stat.rfind(')') + 2];
  }
  return states;
}

bool is_alive(int pid) { return thread_states(pid).find_first_not_of('Z') != std::string::npos; }

std::size_t occurrences(const std::string& text, const std::string& part) {
  std::size_t count = 0;
  for (auto at = text.find(part); at != std::string::npos; at = text.find(part, at + 1)) ++count;
  return count;
}

std::string stock(const std::string& name, const std::string& type, const std::string& keys) {
  return fmt::format("[device.{}]\ntype = '{}'\n{}", name, type, lines(keys));
}

std::string custom(const std::string& name, const std::string& kind, const std::string& keys) {
  return fmt::format("[device.{}]\ncommand = ['{}', '{}']\n{}", name, USER_DEVICE, kind,
                     lines(keys));
}

std::string channel(const std::string& from, const std::string& to, const std::string& keys) {
  return fmt::format("[[channel]]\nfrom = '{}'\nto = {}\n{}", from,
                     to.starts_with('[') ? to : "'" + to + "'", lines(keys));
}

std::string store(const std::string& keys) {
  return stock("store", "file-sink", "path = 'out.tlr'; overwrite = true; " + keys);
}

Program::Program(const std::string& directory, Words arguments, int stream) {
  static int programs = 0;
  output_ = fmt::format("{}/program-{}", directory, ++programs);
  const std::string out = output_ + ".out";
  const std::string err = output_ + ".err";
  arguments =
      joined({"env", "TAILRACE_DIR=" + directory + "/domains", TAILRACE_PROGRAM}, arguments);
  std::vector<char*> argv;
  for (std::string& word : arguments) argv.push_back(word.data());
  argv.push_back(nullptr);

  pid_ = ::fork();
  if (pid_ < 0) throw std::runtime_error("cannot fork");
  if (pid_ > 0) return;
  ::prctl(PR_SET_PDEATHSIG, SIGTERM);
  constexpr int flags = O_WRONLY | O_CREAT | O_CLOEXEC;
  ::dup2(stream >= 0 ? stream : ::open(out.c_str(), flags, 0600), STDOUT_FILENO);
  ::dup2(stream >= 0 ? stream : ::open(err.c_str(), flags, 0600), STDERR_FILENO);
  if (::chdir(directory.c_str()) == 0) ::execvp(argv[0], argv.data());
  ::_exit(127);
}

Program::~Program() {
  if (!has_ended())
    ADD_FAILURE() << "the program was left running:\n" << read_file(output_ + ".err");
  for (int round = 0; !has_ended(); ++round) {
    signal(round < 100 ? SIGTERM : SIGKILL);
    std::this_thread::sleep_for(50ms);
  }
}

void Program::signal(int number) const { ::kill(pid_, number); }

void Program::wait_to_say(const std::string& words) const {
  wait_until("the words " + words,
             [&] { return read_file(output_ + ".err").find(words) != std::string::npos; });
}

bool Program::has_ended() {
  int status = 0;
  rusage usage{};
  if (ended_ || ::wait4(pid_, &status, WNOHANG, &usage) != pid_) return ended_;
  result_ = {WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status),
             read_file(output_ + ".out"), read_file(output_ + ".err"),
             static_cast<std::uint64_t>(usage.ru_maxrss) * 1024};
  std::filesystem::remove(output_ + ".out");
  return ended_ = true;
}

Ended Program::wait() {
  wait_until("the program to end", [&] { return has_ended(); });
  return result_;
}

RunTest::RunTest() : directory_(testing::TempDir() + "tailrace-test-XXXXXX") {
  if (::mkdtemp(directory_.data()) == nullptr) throw std::runtime_error("cannot make a directory");
}

RunTest::~RunTest() {
  std::error_code ignored;
  std::filesystem::remove_all(directory_, ignored);
}

void RunTest::write(const std::string& name, const std::string& bytes) const {
  std::filesystem::create_directories(std::filesystem::path(path(name)).parent_path());
  std::ofstream(path(name), std::ios::binary) << bytes;
}

bool RunTest::exists(const std::string& name) const { return std::filesystem::exists(path(name)); }

Ended RunTest::tailrace(Words arguments) const {
  return Program(directory_, std::move(arguments)).wait();
}

Ended RunTest::check(const std::string& topology, const Words& more) const {
  write("t.toml", topology);
  return tailrace(joined({"check", "t.toml"}, more));
}

Ended RunTest::run(const std::string& topology, const Words& more) const {
  return start(topology, more).wait();
}

Program RunTest::start(const std::string& topology, const Words& more, int stream) const {
  write("t.toml", topology);
  return {directory_,
          joined({"run", "t.toml", "--domain", "test", "--report", "report.json"}, more), stream};
}

Json RunTest::status() const {
  return wait_for_status("a status", [](const Json&) { return true; });
}

Json RunTest::wait_for_status(const std::string& what,
                              const std::function<bool(const Json&)>& test) const {
  Ended asked;
  wait_until(what, [&] {
    asked = tailrace({"status", "--domain", "test", "--json"});
    return asked.status == 0 && test(Json(asked.out));
  });
  return Json(asked.out);
}

Json RunTest::wait_until_running() const {
  return wait_for_status("all devices to run", [](const Json& now) {
    return std::ranges::all_of(
        now.list("devices"), [](const Json& device) { return device.text("state") == "running"; });
  });
}

Json RunTest::wait_for_messages(const std::string& device, std::uint64_t more) const {
  const auto taken = [&](const Json& now) { return now.device(device).number("messages_in"); };
  const std::uint64_t wanted = taken(status()) + more;
  return wait_for_status("messages at " + device,
                         [&](const Json& now) { return taken(now) >= wanted; });
}

std::vector<Json> RunTest::frames(const std::string& recording) const {
  const Ended listed = tailrace({"inspect", recording, "--json"});
  EXPECT_EQ(listed.status, 0) << listed.err;
  return Json(listed.out).list("frames");
}

std::string RunTest::extract(std::uint32_t source, const std::string& recording) const {
  const Ended extracted = tailrace({"extract", recording, "--source", std::to_string(source)});
  EXPECT_EQ(extracted.status, 0) << extracted.err;
  return extracted.out;
}

}  // namespace tailrace::test
