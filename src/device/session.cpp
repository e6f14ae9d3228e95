#include "device/session.hpp"

#include <utility>

#include "device/timing.hpp"
#include "message/access.hpp"
#include "os/kill_point.hpp"

namespace tailrace::detail {
namespace {

NodeOptions node_options(const Plan& plan) {
  NodeOptions options{.domain = plan.domain,
                      .name = plan.name,
                      .memory = plan.memory,
                      .pool = plan.heap ? Memory::heap : Memory::shared};
  if (!plan.spin) options.spin = {};
  return options;
}

}  // namespace

Session::Session(DeviceContext& context, const Connect& order, StandingOrders& orders,
                 const std::shared_ptr<Engine>& engine, const CounterPage& page)
    : context_(context),
      orders_(orders),
      counters_(page.counters()),
      resume_frame_(counters_.resume_frame.get()),
      resume_point_(std::make_shared<ResumePoint>(counters_)),
      node_(std::make_shared<NodeCore>(node_options(context.plan), engine, Holding::on_demand)),
      fellowship_(node_, context.plan, order, orders.liaison()),
      neighbours_(node_, context.plan, order, orders.shared_tether(), page),
      inputs_(node_, neighbours_, orders, context.plan, context.declared, page),
      outputs_(*node_, neighbours_, orders, context.plan, context.declared, page),
      opened_inputs_(inputs_, orders, counters_),
      opened_outputs_(outputs_.size(), orders, counters_),
      taps_(node_options(context.plan), context.declared.outputs, engine, node_->stalls(),
            counters_),
      owed_messages_(counters_.unacknowledged.get()),
      run_info_(order.run),
      topology_(order.topology) {
  if (counters_.highest_frame.get() != 0 || owed_messages_ != 0) {
    owed_through_ = counters_.highest_frame.get();
  }
  if (context.plan.restarted) restarting_.emplace(node_->stalls());
  if (!inputs_.empty()) node_->stalls().set_upstream([this] { return inputs_.lowest_held_up(); });
  drain_events_.watch(orders_.bell().descriptor());
  orders_.apply_to(node_, neighbours_, taps_);
  context_.connected = this;
}

Session::~Session() {
  fellowship_.leave();
  orders_.withdraw();
  abort();
  node_->stalls().set_upstream({});
  context_.connected = nullptr;
}

void Session::start(const Start& order) {
  if (counters_.first_start_ns.get() == 0) {
    counters_.first_start_ns.set(nanoseconds_since(Clock::time_point{}));
  }
  counters_.running_ns.start(Clock::now());
  inputs_.start(order);
  outputs_.introduce(outflow_, order);
  if (context_.plan.in_cluster() && !context_.plan.heap) orders_.exit_if_orphaned();
  started_ = true;
}

void Session::run(Device& device) {
  if (context_.plan.numbered_runs) {
    rest(false);
    outputs_.call_receivers();
  } else {
    open_run(device, run_info_);
    let_run_go();
  }
  for (Inputs::Arrival arrival;;) {
    if (orders_.has_chores()) do_chores(device);
    outflow_.gauge().check();
    if (may_produce()) {
      producing_ = true;
      produces_ = !draining() && device.produce();
      producing_ = false;
      if (!produces_) note_ran_out(device);
    }
    restarting_.reset();
    const Deadline look_again = run_.step ? answer_step() : Deadline::never();
    const bool busy = (!inputs_.resting() && opened_inputs_.serve()) || may_produce();
    if (may_produce() && inputs_.empty()) continue;

    Inputs::Look found = inputs_.look(arrival, false);
    if (found == Inputs::Look::nothing && !busy) found = inputs_.wait(arrival, look_again);
    if (found == Inputs::Look::arrived) handle(arrival);
    if (found != Inputs::Look::ended) continue;
    if (!produces_ && !has_more_runs())
      return run_.open ? opened_inputs_.finish() : opened_inputs_.hang_up();
    if (!busy) wait_for_chores(look_again);
  }
}

void Session::handle(Inputs::Arrival& arrival) {
  Message message = std::move(arrival.message);
  if (is_notice(message)) {
    // A builder's own frames would overtake a jump.
    if (run_.open) outflow_.pass_on(message, !context_.declared.frames);
    return inputs_.done();
  }
  if (!run_.open) {
    // A run closes only when all of it is acknowledged, so this is a crash's echo of it.
    counters_.repeats.add(message.size());
    return inputs_.done();
  }
  const MessageId id{message[0].header.source, message[0].header.frame, message[0].header.index};
  if (MessageAccess::has_receipts(message)) {
    if (orders_.is_set_aside(id)) return counters_.set_aside.add();
    receipts_ = MessageAccess::receipts(message);
    counters_.handling_source.set(id.source);
    counters_.handling_frame.set(id.frame);
    counters_.handling_index.set(id.index);
    counters_.handling.set(1);
  }
  os::kill_point("device.handling");
  arrival.port->handler(std::move(message));
  os::kill_point("device.handled");
  counters_.handling.set(0);
  inputs_.done();
  receipts_.clear();
}

void Session::note_produced(std::uint64_t frame) {
  restarting_.reset();
  if (!owed_through_) return;
  // A source that cannot go back, such as live hardware, has lost what was not acknowledged.
  if (!std::exchange(has_resumed_, true) && frame > resume_frame_) {
    counters_.lost.add(std::exchange(owed_messages_, 0));
  }
  if (frame >= *owed_through_) owed_through_.reset();
}

/// Ties the message to whatever must not be forgotten until it is safe.
void Session::cover(Message& message, bool at_least_once) {
  if (producing_) note_produced(message[0].header.frame);
  if (producing_ && at_least_once) {
    MessageAccess::receipts(message).push_back(resume_point_->hold(message[0].header.frame));
  } else if (producing_ && !outputs_.any_at_least_once()) {
    counters_.resume_frame.set(message[0].header.frame);
  }
  if (receipts_.empty() || !at_least_once) return;
  Receipts& carried = MessageAccess::receipts(message);
  if (carried != receipts_) carried.insert(carried.end(), receipts_.begin(), receipts_.end());
}

void Session::send(std::size_t port, Message& message) {
  if (!may_send_) {
    throw Error(
        context_.plan.numbered_runs
            ? "send() can only be called during a run: from produce(), a message's handler "
              "or on_run_drain()"
            : "send() can only be called from produce(), a message's handler or on_drain()");
  }
  if (message.empty()) throw Error("a message has no parts; was it sent already?");
  if (port >= outputs_.size()) {
    opened_outputs_.send(port, message);
    return outputs_.count_copies();
  }
  if (outflow_.is_watchful() && !admit(port, message)) return;
  taps_.sample(port, message);
  if (!outputs_.is_connected(port)) return counters_.unconnected.add();
  cover(message, outputs_.is_at_least_once(port));
  outputs_.send(port, message, outflow_);
}

std::size_t Session::open_output(Sender sender) {
  if (finished_) throw Error("open_output() cannot be called once the outputs are closed");
  return opened_outputs_.open(std::move(sender));
}

void Session::close_output(std::size_t port) {
  if (port < outputs_.size()) throw Error("only an output from open_output() can be closed");
  opened_outputs_.close(port);
}

Buffer Session::allocate(std::size_t size) {
  Result<Buffer> buffer = node_->allocate(size, Deadline::immediate());
  outflow_.gauge().note_allocation(size);
  if (buffer.status() != Status::would_block) return std::move(buffer).value();
  outflow_.gauge().raise();
  if (outflow_.drops_frames()) {
    if (Buffer spare = outflow_.allocate_spare(size); !spare.empty()) return spare;
  }
  const Blocked blocked(counters_, &Counters::memory_ns);
  constexpr auto long_enough_to_mention = std::chrono::seconds(10);
  buffer = node_->allocate(size, long_enough_to_mention);
  if (buffer.status() == Status::timeout) {
    warn("still waiting for memory: " + buffer.reason());
    buffer = node_->allocate(size, Deadline::never());
  }
  return std::move(buffer).value();
}

bool Session::wait_until(Deadline time) {
  const Spell paced(counters_.idle_ns, &counters_.paced_ns);
  restarting_.reset();
  while (!draining() && !time.passed()) sleep_until(time);
  return !draining();
}

void Session::finish() {
  finished_ = true;
  may_send_ = false;
  set_paused(false);
  resting_.reset();
  restarting_.reset();
  std::optional<Blocked> blocked(std::in_place, counters_, &Counters::delivery_ns);
  opened_inputs_.hang_up();
  // All ports end first, or a device downstream could wait on one while this waits on another.
  opened_outputs_.begin_ending();
  outputs_.finish();
  blocked.emplace(counters_, &Counters::outside_ns);
  opened_outputs_.finish();
}

void Session::abort() noexcept {
  counters_.running_ns.stop(Clock::now());
  outputs_.count_copies();
  resume_point_->freeze();
  inputs_.close();
  opened_inputs_.hang_up();
  node_->close(false);
  neighbours_.close();
  opened_outputs_.hang_up();
  outputs_.count_losses();
}

}  // namespace tailrace::detail
