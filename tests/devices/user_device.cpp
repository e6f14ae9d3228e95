// Users' devices for the tests of `tailrace run`. The first argument picks one.

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <optional>
#include <tailrace/tailrace.hpp>
#include <thread>

namespace {

using namespace std::chrono_literals;
using tailrace::Message;

/// Sends `frames` frames, each filled with its own id, once the file `gate` exists.
struct Count : tailrace::Device {
  void on_connect() override {
    if (announces) announce({source});
  }
  bool produce() override {
    if (!gate.empty() && !std::filesystem::exists(gate)) return wait_until(2ms);
    if (frame == frames) return false;
    tailrace::Buffer payload = allocate(size.bytes);
    std::ranges::fill(payload.bytes(), static_cast<std::byte>(frame));
    send({{.source = source, .frame = frame++}, std::move(payload)});
    return true;
  }

  std::uint64_t frames = option<std::uint64_t>("frames");
  std::uint32_t source = option("id.source", 0U);
  tailrace::Size size = option("size", tailrace::Size{1000});
  bool announces = option("announce", true);
  std::string gate = has_option("gate") ? path_option("gate") : "";
  std::uint64_t frame = 0;
};

/// Sends the frames that are listed in `picks` to "picked", and the others to "rest".
struct Split : tailrace::Device {
  Split() { no_output(); }
  void on_message(Message message) override {
    (std::ranges::count(picks, message[0].header.frame) > 0 ? picked : rest)
        .send(std::move(message));
  }

  std::vector<std::uint64_t> picks = option<std::vector<std::uint64_t>>("picks");
  tailrace::Output picked = output("picked");
  tailrace::Output rest = output("rest");
};

/// Forwards the port "keep", and discards the port "skip".
struct Join : tailrace::Device {
  Join() {
    input("keep", [this](Message message) { send(std::move(message)); });
    input("skip", [](Message) {});
  }
};

/// A relay that comes to grief on one frame, every time or only `times` times.
struct Crash : tailrace::Device {
  void on_message(Message message) override {
    if (message[0].header.frame == frame && count_crash()) {
      if (how == "throw") throw std::runtime_error("cannot digest \x1b[31m this");
      if (how == "exit") ::_exit(3);
      while (how == "hang") ::pause();
      if (how == "wait") wait_until(tailrace::Deadline::never());
      std::raise(how == "kill" ? SIGKILL : SIGABRT);
    }
    send(std::move(message));
  }

  bool count_crash() const {
    std::ofstream(tally, std::ios::app) << '.';
    return std::filesystem::file_size(tally) <= times;
  }

  std::uint64_t frame = option<std::uint64_t>("frame");
  std::string how = choice_option("how", {"abort", "throw", "exit", "kill", "hang", "wait"});
  std::uint64_t times = option<std::uint64_t>("times", UINT64_MAX);
  std::string tally = path_option("tally");
};

/// A builder that prints what it `says`, and whose options can be set while it runs.
struct Build : tailrace::Device {
  Build() { build_frames({.timeout = 20s}); }
  void on_connect() override {
    on_option("says");
    if (has_option("says")) std::fputs("\x1b unfinished", stderr);
  }
  void on_option(const std::string& key) override {
    delay = option("delay", 0s);
    says = option("says", "");
    if (key == "says" && !says.empty()) std::printf("%s to output\n", says.c_str());
    std::fflush(stdout);
  }
  void on_message(Message frame) override {
    std::this_thread::sleep_for(delay);
    send(std::move(frame));
  }

  std::chrono::nanoseconds delay = option("delay", 0s);
  std::string says = option("says", "");
};

/// Keeps every message until its run is drained.
struct Hoard : tailrace::Device {
  void on_message(Message message) override { kept.push_back(std::move(message)); }
  void on_run_drain() override {
    for (Message& message : std::exchange(kept, {})) send(std::move(message));
  }

  std::vector<Message> kept;
};

/// Makes only what is wanted of ten frames.
struct Lazy : tailrace::Device {
  bool produce() override {
    for (tailrace::Header header; header.frame < 10; ++header.frame) {
      if (wants(header)) send({header, allocate(0)});
      if (side.wants(header)) side.send({header, allocate(0)});
    }
    return false;
  }

  tailrace::Output side = output("side");
};

/// A relay that writes down which bytes of which memory file hold each payload.
struct Locate : tailrace::Device {
  void on_connect() override { log.open(path); }
  void on_message(Message message) override {
    for (const tailrace::Part& part : message) {
      log << part.header.frame << ' ' << part.header.source << ' '
          << place_of(reinterpret_cast<std::uintptr_t>(part.payload.view().data())) << '\n';
    }
    send(std::move(message));
  }
  void on_stop() override { log.close(); }

  static std::string place_of(std::uintptr_t address) {
    std::ifstream maps("/proc/self/maps");
    for (std::string line; std::getline(maps, line);) {
      std::uintptr_t from = 0;
      std::uintptr_t to = 0;
      std::uint64_t offset = 0;
      std::uint64_t inode = 0;
      std::sscanf(line.c_str(), "%" SCNxPTR "-%" SCNxPTR " %*s %" SCNx64 " %*s %" SCNu64, &from,
                  &to, &offset, &inode);
      if (inode != 0 && from <= address && address < to) {
        return std::to_string(inode) + "+" + std::to_string(offset + (address - from));
      }
    }
    throw std::runtime_error("a payload is in private memory");
  }

  std::string path = path_option("path");
  std::ofstream log;
};

/// Publishes the gain 7 and is killed at once. After its restart it just ends.
struct Calibrate : tailrace::Device {
  bool produce() override {
    if (restarted()) return false;
    const std::vector gains(1000, std::byte{7});
    tailrace::persistent::publish(node(), "gains", gains).value();
    return std::raise(SIGKILL) != 0;
  }
};

/// Sends the persistent buffer "gains" in place of each payload, and logs each version it meets.
struct Apply : tailrace::Device {
  void on_message(Message message) override {
    if (gains.version() == 0 || gains.superseded()) {
      gains = tailrace::persistent::get(node(), "gains").value();
      std::ofstream(log, std::ios::app)
          << gains.version() << ':' << static_cast<int>(gains.view()[0]) << ' ';
    }
    send({message[0].header, gains.part().payload.share()});
  }

  std::string log = path_option("log");
  tailrace::persistent::Snapshot gains;
};

/// Sends one frame after another, each once the file "NAME-FRAME" exists, and ends at "NAME-end".
struct Steps : tailrace::Device {
  bool produce() override {
    const bool over = next == frames.size();
    const std::string gate = name() + "-" + (over ? "end" : std::to_string(frames[next]));
    if (!std::filesystem::exists(gate)) return wait_until(2ms);
    if (!over) send({{.source = 99, .frame = frames[next++]}, allocate(200)});
    return !over;
  }

  std::vector<std::uint64_t> frames = option("frames", std::vector<std::uint64_t>{});
  std::size_t next = 0;
};

/// A sink that writes down each message's frame, and whether it could be written to.
struct Note : tailrace::Device {
  Note() { no_output(); }
  void on_connect() override { log.open(name() + ".log"); }
  void on_message(Message message) override {
    log << message[0].header.frame << (message[0].payload.writable() ? " w\n" : " r\n")
        << std::flush;
  }

  std::ofstream log;
};

/// A relay that writes down the calls that it gets, and refuses the run `shuns`.
struct Diary : tailrace::Device {
  void on_connect() override { log.open(name() + ".log", std::ios::app); }
  void on_run_start(std::uint64_t run) override {
    if (run == shuns) throw tailrace::InputError("the magnet is off");
    log << (restarted() ? "resume " : "start ") << run << '\n' << std::flush;
  }
  void on_message(Message message) override {
    ++count;
    send(std::move(message));
  }
  void on_run_drain() override { log << "drain " << std::exchange(count, 0) << '\n' << std::flush; }
  void on_run_stop() override { log << "stop" << '\n' << std::flush; }
  void on_stop() override { log << "end" << '\n' << std::flush; }

  std::uint64_t shuns = option<std::uint64_t>("shuns", UINT64_MAX);
  std::uint64_t count = 0;
  std::ofstream log;
};

/// Fills each payload with the run's number, and sends frames from 0 until the run is stopped.
struct Stamp : tailrace::Device {
  void on_connect() override { announce({replica()}); }
  void on_run_start(std::uint64_t number) override {
    run = number;
    frame = resume_frame();
  }
  bool produce() override {
    tailrace::Buffer payload = allocate(1000);
    std::ranges::fill(payload.bytes(), static_cast<std::byte>(run));
    send({{.source = replica(), .frame = frame++}, std::move(payload)});
    wait_until(500us);
    return true;
  }

  std::uint64_t run = 0;
  std::uint64_t frame = 0;
};

/// A relay that also forwards a channel of its own, which it closes after `limit` messages.
struct Listen : tailrace::Device {
  void on_connect() override {
    side = open_input(node().pull("local://side"), [this](Message message) {
      if (++heard == limit) side->close();
      send(std::move(message));
    });
  }
  void on_message(Message message) override {
    if (!side->is_open()) std::ofstream("side-closed") << heard;
    send(std::move(message));
  }
  void on_drain() override {
    if (side->is_open() || open_input(node().pull("local://late"), [](Message) {}).is_open()) {
      throw std::runtime_error("an input outlived the loop");
    }
  }

  std::uint64_t limit = option<std::uint64_t>("limit", UINT64_MAX);
  std::uint64_t heard = 0;
  std::optional<tailrace::Input> side;
};

/// Sends `frames` frames on a channel of its own, and `then` does as it is told.
struct Talk : tailrace::Device {
  bool produce() override {
    if (!side) {
      tailrace::Sender sender = publishes ? node().publish(address) : node().push(address);
      sender.wait_for_receivers(receivers).value();
      side = open_output(std::move(sender));
    }
    if (frame < frames) {
      side->send({{.source = 7, .frame = frame++}, allocate(1000)});
      return true;
    }
    if (then != "end") side->close();
    if (then == "send") side->send({{}, {}});
    if (then == "close-port") port.close();
    return then == "idle" && wait_until(tailrace::Deadline::never());
  }

  std::uint64_t frames = option<std::uint64_t>("frames");
  std::string address = option("address", "local://side");
  bool publishes = option("publish", false);
  std::size_t receivers = option<std::size_t>("receivers", 1);
  std::string then = choice_option("then", {"end", "idle", "send", "close-port"}, "end");
  tailrace::Output port = output("out");
  std::optional<tailrace::Output> side;
  std::uint64_t frame = 0;
};

/// Sends the 16-byte records of a file, which begin with a source and a stamp of 16 bits each.
struct Stamped : tailrace::Device {
  Stamped() { cut_by_time(16); }
  void on_run_start(std::uint64_t /*run*/) override { file = std::ifstream(path); }
  bool produce() override {
    tailrace::Buffer record = allocate(16);
    if (!file.read(reinterpret_cast<char*>(record.bytes().data()), 16)) return false;
    std::uint16_t fields[2];
    std::memcpy(fields, record.view().data(), sizeof fields);
    send_stamped(fields[0], fields[1], std::move(record));
    return true;
  }

  std::string path = path_option("path");
  std::ifstream file;
};

/// Sends an empty message, and once the file `gate` exists, more until it is busy. Then it only
/// waits, and writes down what its hook is told.
struct Vetoed : tailrace::Device {
  void on_busy(bool busy) override {
    if (frame != 0) std::ofstream(path, std::ios::app) << busy << ' ' << frame << '\n';
  }
  bool produce() override {
    if (!std::exchange(begun, true)) send({{}, {}});
    if (!std::filesystem::exists(gate)) return wait_until(std::chrono::milliseconds(1));
    if (!wait_while_busy()) return false;
    while (!busy()) send({{.source = 1, .frame = frame++}, allocate(1024)});
    return wait_until(tailrace::Deadline::never());
  }

  std::string path = path_option("log");
  std::string gate = path_option("gate");
  bool begun = false;
  std::uint64_t frame = 0;
};

}  // namespace

int main(int argc, char** argv) {
  const rlimit no_core_files{0, 0};
  ::setrlimit(RLIMIT_CORE, &no_core_files);
  const std::string kind = argc > 1 ? argv[1] : "";
  if (kind == "count") return tailrace::run<Count>(argc, argv);
  if (kind == "split") return tailrace::run<Split>(argc, argv);
  if (kind == "join") return tailrace::run<Join>(argc, argv);
  if (kind == "crash") return tailrace::run<Crash>(argc, argv);
  if (kind == "build") return tailrace::run<Build>(argc, argv);
  if (kind == "hoard") return tailrace::run<Hoard>(argc, argv);
  if (kind == "lazy") return tailrace::run<Lazy>(argc, argv);
  if (kind == "locate") return tailrace::run<Locate>(argc, argv);
  if (kind == "calibrate") return tailrace::run<Calibrate>(argc, argv);
  if (kind == "apply") return tailrace::run<Apply>(argc, argv);
  if (kind == "steps") return tailrace::run<Steps>(argc, argv);
  if (kind == "note") return tailrace::run<Note>(argc, argv);
  if (kind == "diary") return tailrace::run<Diary>(argc, argv);
  if (kind == "stamp") return tailrace::run<Stamp>(argc, argv);
  if (kind == "listen") return tailrace::run<Listen>(argc, argv);
  if (kind == "talk") return tailrace::run<Talk>(argc, argv);
  if (kind == "stamped") return tailrace::run<Stamped>(argc, argv);
  if (kind == "vetoed") return tailrace::run<Vetoed>(argc, argv);
  return 64;
}
