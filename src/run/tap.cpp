#include "run/tap.hpp"

#include <fmt/core.h>

#include <cerrno>

#include "channel/node_core.hpp"
#include "channel/receive_end.hpp"
#include "formats/recording_writer.hpp"
#include "os/process.hpp"
#include "os/signals.hpp"
#include "os/text.hpp"
#include "run/console.hpp"
#include "run/desk_client.hpp"
#include "run/tap_lines.hpp"
#include "run/tap_protocol.hpp"

namespace tailrace::runner {
namespace {

void check_new_recording(const std::string& path) {
  if (os::kind_of(path) != os::PathKind::absent) {
    throw InputError(text::printable(path) + " already exists, and a tap never overwrites");
  }
  if (const std::string why = os::why_unwritable(path); !why.empty()) {
    throw InputError(fmt::format("cannot write {}: {}", text::printable(path), why));
  }
}

class TapClient {
 public:
  explicit TapClient(const TapOptions& options)
      : options_(options), directory_(options.domain.empty() ? only_live_run() : options.domain) {
    socket_ = directory_.connect(tap_entry);
    if (!socket_) throw no_run_in(directory_);
    events_.watch(signals_.descriptor());
    events_.watch(socket_);
  }
  TapClient(const TapClient&) = delete;
  TapClient& operator=(const TapClient&) = delete;
  ~TapClient() {
    if (end_) end_->hang_up();
  }

  /// Returns false if it is interrupted first.
  bool attach() {
    send_json(socket_, to_packet({options_.target,
                                  {.filter = options_.filter,
                                   .count = options_.count,
                                   .whole = !options_.record.empty(),
                                   .first_bytes = options_.hex}}));
    nlohmann::json answer;
    os::Io result = os::Io::again;
    for (; (result = receive_json(socket_, answer)) == os::Io::again;
         events_.wait(Deadline::never())) {
      if (signals_.take().interrupt) return false;
    }
    if (result != os::Io::done) throw run_has_ended(directory_);
    if (answer.contains("error")) throw InputError(answer.at("error").get<std::string>());
    listen(answer);
    if (!options_.record.empty()) {
      writer_.emplace(formats::RecordingWriter::claim(options_.record, true));
    }
    return true;
  }

  void take_samples() {
    constexpr std::uint64_t samples_between_looks = 16;
    for (bool idle = false; taken_ < options_.count && !reader_gone_;) {
      if (idle || taken_ % samples_between_looks == 0) {
        if (signals_.take().interrupt) return;
        hear_supervisor();
      }
      // Once the supervisor has ended the tap, all that the devices sent is queued here.
      idle = !take_sample();
      if (!idle) continue;
      if (ended_) return;
      check_output(std::fflush(stdout));
      if (!reader_gone_) events_.wait(Deadline::never());
    }
  }

  void detach() {
    send_json(socket_, nlohmann::json::object());
    if (!reader_gone_) check_output(std::fflush(stdout));
    if (writer_) writer_->close();
    // A supervisor that takes longer may be paused.
    const Deadline deadline = std::chrono::seconds(5);
    for (hear_supervisor(); !ended_ && !deadline.passed(); hear_supervisor()) {
      if (signals_.take().interrupt) break;
      events_.wait(deadline);
    }
    console_.say(fmt::format("{} message{}, {}", taken_, taken_ == 1 ? "" : "s",
                             missed_ ? fmt::format("{} missed", *missed_)
                                     : "and the run did not say how many it missed"));
  }

 private:
  void listen(const nlohmann::json& answer) {
    senders_ = answer.at("replicas").get<std::vector<std::string>>();
    port_ = options_.target.substr(0, options_.target.find('.')) + "." +
            answer.at("port").get<std::string>();
    // It holds no persistent buffer, so that nobody waits for a stopped tap to hand one over.
    end_ = detail::ReceiveEnd::create(
        std::make_shared<detail::NodeCore>(NodeOptions{.domain = directory_.name()},
                                           std::make_shared<detail::Engine>(),
                                           detail::Holding::on_demand),
        0);
    events_.watch(end_->bell().descriptor());
    // Expected senders may die and come back, and their feeds are numbered in this order.
    end_->listen({.address = answer.at("address").get<std::string>(), .shape = {}}, senders_);
  }

  void hear_supervisor() {
    nlohmann::json last_word;
    const os::Io result = ended_ ? os::Io::again : receive_json(socket_, last_word);
    if (result == os::Io::again) return;
    ended_ = true;
    if (result == os::Io::done) missed_ = last_word.at("missed").get<std::uint64_t>();
  }

  bool take_sample() {
    Message sample;
    std::uint64_t feed = 0;
    const Result<> taken = end_->take(sample, true, feed);
    if (!announced_ && (taken || end_->stats().senders != 0)) {
      announced_ = true;
      console_.say(fmt::format("tapping {} in the domain {}", port_, directory_.name()));
    }
    if (taken.status() == Status::would_block || taken.status() == Status::end_of_stream) {
      return false;
    }
    taken.value();
    ++taken_;
    if (writer_) {
      writer_->append(sample);
      return true;
    }
    const auto describe = options_.json ? tap_json : tap_line;
    check_output(
        std::fputs(describe(senders_.at(feed), sample, options_.hex != 0).c_str(), stdout));
    return true;
  }

  /// A reader such as head(1) that has seen enough is no failure.
  void check_output(int result) {
    if (result >= 0) return;
    if (errno != EPIPE) os::fail("cannot write to standard output");
    reader_gone_ = true;
  }

  const TapOptions& options_;
  const os::SignalWatch signals_;
  const os::DomainDirectory directory_;
  const os::EventSet events_;
  Console console_;
  os::Fd socket_;
  std::string port_;
  std::vector<std::string> senders_;
  std::shared_ptr<detail::ReceiveEnd> end_;
  std::optional<formats::RecordingWriter> writer_;
  std::uint64_t taken_ = 0;
  std::optional<std::uint64_t> missed_;
  bool announced_ = false;
  bool ended_ = false;
  bool reader_gone_ = false;
};

}  // namespace

int tap_run(const TapOptions& options) {
  os::survive_failed_writes();
  os::raise_descriptor_limit();
  if (!options.record.empty()) check_new_recording(options.record);
  TapClient client(options);
  if (!client.attach()) return 0;
  client.take_samples();
  client.detach();
  return 0;
}

}  // namespace tailrace::runner
