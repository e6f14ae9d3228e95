#include "run/supervisor.hpp"

#include <algorithm>
#include <array>

namespace tailrace::runner {
namespace {

using detail::Tree;

// A replica's descriptors are watched under the replica's index.
constexpr std::uint64_t signal_tag = ~std::uint64_t{0};
constexpr std::uint64_t thread_tag = signal_tag - 1;
constexpr std::uint64_t desk_tag = signal_tag - 2;
constexpr std::uint64_t tap_tag = signal_tag - 3;
constexpr std::uint64_t courier_tag = signal_tag - 4;
constexpr std::uint64_t tree_tag = signal_tag - 5;

Site site_of(const RunOptions& options, const Membership& member) {
  const Charter& charter = member.welcome.charter;
  Site site{.domain = charter.domain,
            .threads = options.threads,
            .cores = os::usable_cores(),
            .launched = member.launched,
            .host_timeout = member.in_cluster ? charter.host_timeout : Clock::duration{},
            .reach = {member.own.host, {}, member.key, options.encrypt, options.threads},
            .transport = options.transport,
            .addresses = addresses_of(options.interfaces)};
  if (site.addresses.empty() && !member.welcome.address.empty())
    site.addresses = {member.welcome.address};
  return site;
}

/// Half of a host's time goes on noticing its silence, and half on waiting for it.
Tree::Terms tree_terms(const Welcome& welcome) {
  return {welcome.charter.run, welcome.rank, welcome.ancestors, welcome.charter.host_timeout / 2,
          welcome.broadcasts_before};
}

}  // namespace

Supervisor::Supervisor(const Topology& topology, const RunOptions& options, Membership membership)
    : member_(std::move(membership)),
      site_(site_of(options, member_)),
      thread_ended_(options.threads ? std::make_shared<os::Bell>() : nullptr),
      tree_(tree_terms(member_.welcome), *member_.wires, Clock::now()),
      desk_(charter_.domain, tree_, events_, desk_tag),
      holder_(detail::Holder::create(os::DomainDirectory(charter_.domain), member_.engine,
                                     detail::Holding::everything)),
      crew_(topology, state_, site_, tree_, events_, thread_ended_),
      taps_(charter_.domain, tree_.rank() == 0, topology, state_, crew_.replicas(), events_,
            tap_tag) {
  events_.watch(signals_.descriptor(), signal_tag);
  events_.watch(member_.wires->bell().descriptor(), tree_tag);
  events_.watch(crew_.spawner().descriptor(), tree_tag);
  if (thread_ended_) events_.watch(thread_ended_->descriptor(), thread_tag);
  member_.wires->set_silence(charter_.host_timeout / 2);
  if (member_.in_cluster && member_.welcome.keeps_persistent) {
    events_.watch(courier_.emplace(*holder_, tree_, console_).bell().descriptor(), courier_tag);
  }
  if (tree_.rank() == 0) {
    director_.emplace(topology, options, member_, tree_, console_,
                      [this] { return crew_.tallies(false); });
  }
  join_multicast();
}

Outcome Supervisor::direct() {
  run_until([&] { return director_->done(); });
  return director_->outcome();
}

void Supervisor::dismiss(int exit_status) {
  tree_.broadcast(pack<Decree>(Finish{exit_status}));
  wait_for_subtree();
}

int Supervisor::follow() {
  run_until([&] { return exit_status_ || stranded_; });
  // A launcher would end the whole job for one rank that fails. The root gives the verdict.
  if (!exit_status_) return member_.launched ? 0 : 1;
  wait_for_subtree();
  return *exit_status_;
}

void Supervisor::wait_for_subtree() {
  run_until(
      [&] { return tree_.acknowledged() == tree_.received() && member_.wires->all_written(); },
      charter_.host_timeout);
}

template <class Done>
void Supervisor::run_until(Done done, Deadline deadline) {
  for (Clock::time_point next = act(); !done() && !deadline.passed(); next = act()) {
    wait(std::min(next, deadline.time()));
  }
}

void Supervisor::wait(Clock::time_point until) {
  std::array<std::uint64_t, 64> tags{};
  bool deaths = false;
  for (const std::uint64_t tag : events_.wait(until, tags)) {
    if (tag == signal_tag) {
      const os::SignalWatch::Seen seen = signals_.take();
      if (seen.interrupt) interrupt();
      deaths = deaths || seen.child;
    } else if (tag == thread_tag) {
      deaths = true;
    } else if (tag == desk_tag) {
      desk_.listen();
    } else if (tag == tap_tag) {
      taps_.listen();
    } else if (tag == courier_tag) {
      courier_->collect();
    } else if (tag != tree_tag) {
      crew_.note_readable(tag);
    }
  }
  if (deaths) crew_.reap();
}

/// Does all that is due, and returns when more will be.
Clock::time_point Supervisor::act() {
  while (std::optional<detail::TcpWires::Event> event = member_.wires->take_event()) {
    const bool is_message = event->kind == detail::TcpWires::Event::message;
    is_message ? tree_.hear(event->wire, event->text) : tree_.note_failure(event->wire);
  }
  while (const std::optional<std::string> message =
             multicast_ ? multicast_->receive() : std::nullopt) {
    tree_.hear_multicast(*message);
  }
  // First, so that a broadcast is on its way down before this host sets about obeying it.
  tree_.tick(Clock::now());
  hear_news();

  Clock::time_point next = std::min(crew_.tick(), send_tallies());
  // The root's own reports must be heard before its answer is, as any other host's are.
  if (hear_news()) next = Clock::now();
  if (director_) next = std::min(next, director_->tick());
  taps_.tick(state_.configured());
  next = std::min(next, tree_.tick(Clock::now()));
  return tree_.has_news() ? Clock::now() : next;
}

/// Returns whether there was any.
bool Supervisor::hear_news() {
  const bool any = tree_.has_news();
  while (std::optional<Tree::News> news = tree_.take_news()) hear(*news);
  return any;
}

void Supervisor::hear(const Tree::News& news) {
  switch (news.kind) {
    case Tree::News::broadcast: return obey(unpack<Decree>(news.payload));
    case Tree::News::letter: return desk_.answer(unpack<Reply>(news.payload));
    case Tree::News::note: return crew_.directory().hear(news.wire, news.payload, Clock::now());
    case Tree::News::stranded:
      if (!exit_status_)
        console_.say("[" + member_.own.host_name + "] " + news.payload + "; stopping its devices");
      stranded_ = true;
      return;
    default:
      if (director_) director_->hear(news);
  }
}

void Supervisor::obey(const Decree& decree) {
  apply(decree, state_);
  crew_.obey(decree);
  if (std::holds_alternative<Proceed>(decree)) join_multicast();
  if (const auto* const finish = std::get_if<Finish>(&decree)) exit_status_ = finish->exit_status;
  const auto* const publish = std::get_if<Publish>(&decree);
  if (publish != nullptr && courier_) courier_->deliver(publish->edition);
}

void Supervisor::interrupt() {
  // timeout(1) signals its child and then its whole group, which is one request.
  constexpr std::chrono::milliseconds same_interrupt{20};
  if (first_interrupt_ && Clock::now() - *first_interrupt_ <= same_interrupt) return;
  tree_.report(pack<Report>(Interrupted{first_interrupt_.has_value()}));
  if (!first_interrupt_) first_interrupt_ = Clock::now();
}

/// As soon as this host knows which of its addresses the others reach.
void Supervisor::join_multicast() {
  if (charter_.multicast.empty() || !member_.in_cluster ||
      (site_.addresses.empty() && !state_.configured()) || std::exchange(tried_multicast_, true)) {
    return;
  }
  const std::vector<std::string> own =
      site_.addresses.empty() ? site_.addresses_in(state_) : site_.addresses;
  try {
    multicast_ =
        detail::Multicast::join({charter_.multicast, own.empty() ? "127.0.0.1" : own.front(),
                                 member_.key, charter_.run, tree_.rank(), site_.reach.encrypt});
  } catch (const Error& error) {
    return console_.say("[" + member_.own.host_name +
                        "] warning: going on without multicast: " + error.what());
  }
  events_.watch(multicast_->descriptor(), tree_tag);
  tree_.use(*multicast_);
}

/// The root needs them for its progress line, to judge a drain and to see who waits, and has
/// nothing later if this host is lost.
Clock::time_point Supervisor::send_tallies() {
  if (director_ || !state_.started()) return Clock::time_point::max();
  if (Clock::now() < tallies_due_) return tallies_due_;
  if (Tallies tallies{crew_.tallies(false)}; !tallies.list.empty())
    tree_.report(pack<Report>(std::move(tallies)));
  return tallies_due_ = Clock::now() + tally_interval(charter_);
}

}  // namespace tailrace::runner
