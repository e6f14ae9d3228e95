#pragma once

#include <gmock/gmock.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <vector>

/// Drives the tailrace program as a user would. A wait that outlasts the watchdog throws.
namespace tailrace::test {

using Words = std::vector<std::string>;

/// A JSON object that the program printed. A path reads as in "frames/complete".
class Json {
 public:
  explicit Json(const std::string& text);

  std::uint64_t number(const std::string& path) const;
  std::string text(const std::string& path) const;
  /// As compact JSON.
  std::string dump(const std::string& path) const;
  std::vector<Json> list(const std::string& path) const;
  /// The entry of "devices" that has this name.
  Json device(const std::string& name) const;

 private:
  struct Tree;
  explicit Json(std::shared_ptr<const Tree> tree) : tree_(std::move(tree)) {}

  std::shared_ptr<const Tree> tree_;
};

struct Ended {
  int status = 0;  ///< 128 plus the signal's number, if one ended it.
  std::string out;
  std::string err;
  std::uint64_t peak_bytes = 0;  ///< Resident in the largest of its processes.
};

#define ASSERT_EXIT_STATUS(ended, expected) ASSERT_EQ((ended).status, expected) << (ended).err

void wait_until(const std::string& what, const std::function<bool()>& condition);
std::string read_file(const std::string& path);
/// A letter for each thread, as in `ps`. A signal reaches them one by one.
std::string thread_states(int pid);
bool is_alive(int pid);
std::size_t occurrences(const std::string& text, const std::string& part);

/// Topology text. `keys` are lines of TOML, or several to a line with "; " between them.
std::string stock(const std::string& name, const std::string& type, const std::string& keys = "");
std::string custom(const std::string& name, const std::string& kind, const std::string& keys = "");
std::string channel(const std::string& from, const std::string& to, const std::string& keys = "");
/// A file-sink called "store", which writes out.tlr.
std::string store(const std::string& keys = "");

class Program {
 public:
  /// `stream`, if given, takes the place of both standard output and standard error.
  Program(const std::string& directory, Words arguments, int stream = -1);
  Program(const Program&) = delete;
  Program& operator=(const Program&) = delete;
  /// Ends the program, and its devices, if the test has not.
  ~Program();

  int pid() const { return pid_; }
  void signal(int number) const;
  void wait_to_say(const std::string& words) const;
  bool has_ended();
  Ended wait();

 private:
  std::string output_;
  int pid_ = 0;
  bool ended_ = false;
  Ended result_;
};

/// Gives each test a directory of its own, which is the program's working directory too.
class RunTest : public testing::Test {
 protected:
  RunTest();
  ~RunTest() override;

  std::string path(const std::string& name) const { return directory_ + "/" + name; }
  void write(const std::string& name, const std::string& bytes) const;
  bool exists(const std::string& name) const;

  Ended tailrace(Words arguments) const;
  /// Each saves the topology as t.toml. A run is in the domain "test", and writes report().
  Ended check(const std::string& topology, const Words& more = {}) const;
  Ended run(const std::string& topology, const Words& more = {}) const;
  Program start(const std::string& topology, const Words& more = {}, int stream = -1) const;

  Json report() const { return Json(read_file(path("report.json"))); }
  Json status() const;
  /// Waits until the run's status passes the test, and returns it.
  Json wait_for_status(const std::string& what, const std::function<bool(const Json&)>& test) const;
  Json wait_until_running() const;
  /// Waits until a device has taken in this many more messages, and returns its status.
  Json wait_for_messages(const std::string& device, std::uint64_t more) const;

  std::vector<Json> frames(const std::string& recording = "out.tlr") const;
  std::string extract(std::uint32_t source, const std::string& recording = "out.tlr") const;

 private:
  std::string directory_;
};

}  // namespace tailrace::test
