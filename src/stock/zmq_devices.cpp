// The devices at the border with ZeroMQ. Each is one channel of its node, with a zmq+ address.

#include <fmt/core.h>

#include <algorithm>
#include <optional>

#include "channel/node_core.hpp"
#include "channel/send_end.hpp"
#include "channel/zmq/address.hpp"
#include "cluster/counters.hpp"
#include "device/runtime.hpp"
#include "stock/devices.hpp"

namespace tailrace::stock {
namespace {

namespace zmq = detail::zmq;

class ZmqDevice : public Device {
 protected:
  /// Reads the keys that both devices have. The first of `sockets` is the default.
  zmq::Address address_option(std::initializer_list<std::string_view> sockets) {
    const std::vector<std::string>& names = zmq::kind_names();
    const std::string socket = choice_option("socket", sockets, *sockets.begin());
    zmq::Address address{
        .kind = static_cast<zmq::Kind>(std::ranges::find(names, socket) - names.begin())};
    for (const std::string key : {"bind", "connect"}) {
      for (const std::string& text : option(key, std::vector<std::string>{})) {
        const zmq::Endpoint endpoint{text.substr(zmq::is_address(text) ? 4 : 0), key == "bind"};
        if (const std::string why = endpoint.fault(); !why.empty()) reject_option(key, why);
        if (endpoint.binds && replicas() > 1) {
          reject_option(key, "replicas cannot all bind one address; have them connect");
        }
        address.endpoints.push_back(endpoint);
      }
    }
    if (address.endpoints.empty()) {
      reject_option("bind", R"(give it or `connect` an address, as in "tcp://127.0.0.1:5555")");
    }
    if (address.kind == zmq::Kind::pair && address.endpoints.size() > 1) {
      reject_option("socket", "a pair has one peer, and so one address");
    }
    address.identity = option("identity", "");
    check("identity", address);
    address.queue = option<std::uint32_t>("queue", 0);
    check("queue", address);
    return address;
  }

 private:
  void check(std::string_view key, const zmq::Address& address) const {
    try {
      zmq::Address::parse(address.spell());
    } catch (const Error& error) {
      reject_option(key, error.what());
    }
  }
};

class ZmqSource final : public ZmqDevice {
 public:
  ZmqSource() {
    address_.topics = option("subscribe", std::vector<std::string>{});
    if (!address_.topics.empty() && !subscribes()) {
      reject_option("subscribe", "only socket = \"sub\" has subscriptions");
    }
    address_.source = option<std::uint32_t>("source", 0) + replica();
    if (address_.source < replica()) reject_option("source", "the replicas' ids would not fit");
    announce({address_.source});
  }

  void on_connect() override { open(); }

  void on_run_start(std::uint64_t run) override {
    numbered_ = run != 0;
    // No id is used twice in a run, or a builder would take a new message for a repeat.
    const detail::Counters& counters = detail::counters_of(*this);
    const std::uint64_t last = std::max(resume_frame(), counters.highest_frame.get());
    next_frame_ = restarted() && (last != 0 || counters.messages_out.get() != 0) ? last + 1 : 0;
    // What was published before the run is no part of it.
    if (numbered_ && subscribes()) open();
  }

  bool produce() override {
    if (next_frame_ >= limit_) return false;
    if (!forward(Deadline::immediate())) wait_readable(descriptor_);
    return true;
  }

  void on_run_drain() override {
    if (!in_) return;
    if (!numbered_ || subscribes()) {
      border().end_streams();
      while (next_frame_ < limit_ && forward(Deadline::never())) {
      }
      return;
    }
    // The socket stays for the next run, and a peer that never pauses must not hold this one open.
    constexpr int most_queued = 1024;
    for (int count = 0; count < most_queued && next_frame_ < limit_; ++count) {
      if (!forward(Deadline::immediate())) break;
    }
  }

  void on_run_stop() override {
    if (subscribes()) in_.reset();
  }

  /// What came after the last numbered run belongs to none.
  void on_stop() override {
    if (!in_ || (!numbered_ && next_frame_ >= limit_)) return;
    border().end_streams();
    std::uint64_t left = 0;
    for (Status status = Status::ok; status != Status::end_of_stream && status != Status::closed;) {
      status = in_->receive().status();
      left += status == Status::ok ? 1 : 0;
    }
    if (left == 0) return;
    detail::counters_of(*this).dropped.add(left);
    detail::warn(*this, fmt::format("{} messages came outside a run, and were dropped", left));
  }

 private:
  bool subscribes() const { return address_.kind == zmq::Kind::sub; }

  zmq::Border& border() { return detail::ChannelAccess::core(node())->border(); }

  void open() {
    in_.reset();
    in_.emplace(subscribes() ? node().subscribe(address_.spell()) : node().pull(address_.spell()));
    descriptor_ = in_->descriptor();
  }

  /// Returns false if there is nothing more, for now or for good.
  bool forward(Deadline deadline) {
    Result<Message> message = in_->receive(deadline);
    if (message.status() == Status::too_large || message.status() == Status::refused) {
      detail::counters_of(*this).dropped.add(message.status() == Status::too_large ? 1 : 0);
      detail::warn(*this, message.reason());
      return true;
    }
    if (!message) return false;
    for (Part& part : *message) part.header.frame = next_frame_;
    ++next_frame_;
    send(std::move(*message));
    return true;
  }

  zmq::Address address_ = address_option({"pull", "sub", "pair", "dealer", "router", "rep"});
  const std::uint64_t limit_ = option("messages", ~std::uint64_t{0});

  std::optional<Receiver> in_;
  int descriptor_ = -1;
  std::uint64_t next_frame_ = 0;
  bool numbered_ = false;
};

class ZmqSink final : public ZmqDevice {
 public:
  ZmqSink() {
    no_output();
    address_.drops = choice_option("overflow", {"block", "drop-newest"}, "block") != "block";
    if (address_.drops && !publishes()) reject_option("overflow", "only socket = \"pub\" can drop");
  }

  void on_connect() override {
    Sender sender = publishes() ? node().publish(address_.spell()) : node().push(address_.spell());
    end_ = detail::ChannelAccess::end(sender);
    out_ = open_output(std::move(sender));
  }

  void on_run_start(std::uint64_t run) override { numbered_ = run != 0; }

  void on_message(Message message) override {
    if (peers_ != 0) wait_for_peers();
    out_->send(topic_ ? with_topic(std::move(message)) : std::move(message));
  }

  /// A numbered run has stopped only once its messages have left.
  void on_run_drain() override {
    while (numbered_ && !address_.drops && !end_->has_delivered(false) &&
           wait_until(std::chrono::milliseconds(5))) {
    }
  }

  /// Nothing of ours outlives the process to hold what a slow subscriber has yet to read.
  void on_drain() override {
    if (!publishes() || address_.drops) return;
    end_->begin_ending();
    end_->wait_for_delivery(Deadline::never()).value();
  }

 private:
  bool publishes() const { return address_.kind == zmq::Kind::pub; }

  /// Until they have come, or the run drains.
  void wait_for_peers() {
    const os::EventSet changes;
    changes.watch(end_->bell().descriptor());
    for (;; changes.wait(Deadline::immediate())) {
      const Result<> found = end_->wait_for_receivers(peers_, Deadline::immediate());
      if (found.status() == Status::refused) detail::warn(*this, found.reason());
      if (found || !wait_until(Deadline::immediate())) break;
      if (found.status() == Status::refused || wait_readable(changes.descriptor().get())) continue;
      // An order waits for this handler to return, and until then wait_readable() cannot sleep.
      wait_until(std::chrono::milliseconds(100));
    }
    peers_ = 0;
  }

  Message with_topic(Message message) {
    Buffer name = allocate(topic_->size());
    std::ranges::copy(std::as_bytes(std::span(*topic_)), name.bytes().begin());
    Message whole({}, std::move(name));
    whole.append(std::move(message));
    return whole;
  }

  zmq::Address address_ = address_option({"push", "pub", "pair", "dealer", "router", "req"});
  std::size_t peers_ = option<std::uint32_t>("peers", 0);
  const std::optional<std::string> topic_ =
      has_option("topic") ? std::optional(option<std::string>("topic")) : std::nullopt;

  std::shared_ptr<detail::SendEnd> end_;
  std::optional<Output> out_;
  bool numbered_ = false;
};

}  // namespace

detail::DeviceType zmq_source_type() { return detail::device_type<ZmqSource>(); }
detail::DeviceType zmq_sink_type() { return detail::device_type<ZmqSink>(); }

}  // namespace tailrace::stock
