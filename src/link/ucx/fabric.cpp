#include "link/ucx/fabric.hpp"

#include <array>
#include <atomic>
#include <cstring>

#include "os/spin_lock.hpp"

namespace tailrace::detail::ucx {
namespace {

std::shared_ptr<ucp_context> make_context(bool loopback) {
  const Library& ucx = library();
  ucp_config_t* config = nullptr;
  check(ucx.ucp_config_read(nullptr, nullptr, &config), "cannot read its settings");
  const std::unique_ptr<ucp_config_t, void (*)(ucp_config_t*)> owner(config,
                                                                     ucx.ucp_config_release);
  if (loopback) {
    check(ucx.ucp_config_modify(config, "NET_DEVICES", "lo"), "cannot keep to loopback");
    check(ucx.ucp_config_modify(config, "TLS", "tcp"), "cannot keep to TCP");
  }
  ucp_params_t wanted{};
  wanted.field_mask = UCP_PARAM_FIELD_FEATURES;
  wanted.features = UCP_FEATURE_AM | UCP_FEATURE_WAKEUP;
  ucp_context_h context = nullptr;
  check(ucx.ucp_init_version(UCP_API_MAJOR, UCP_API_MINOR, &wanted, config, &context),
        "cannot start");
  return {context, ucx.ucp_cleanup};
}

std::shared_ptr<ucp_worker> make_worker(ucp_context_h context) {
  ucp_worker_params_t wanted{};
  wanted.field_mask = UCP_WORKER_PARAM_FIELD_THREAD_MODE;
  wanted.thread_mode = UCS_THREAD_MODE_SERIALIZED;
  ucp_worker_h worker = nullptr;
  check(library().ucp_worker_create(context, &wanted, &worker), "cannot make a worker");
  return {worker, library().ucp_worker_destroy};
}

ucs_status_t hand_on(void* fabric, const void* head, std::size_t head_size, void* data,
                     std::size_t size, const ucp_am_recv_param_t* about) noexcept {
  const auto& terminals = static_cast<Fabric*>(fabric)->terminals;
  std::uint64_t sequence = 0;
  if ((about->recv_attr & UCP_AM_RECV_ATTR_FIELD_REPLY_EP) == 0 || head_size != sizeof sequence)
    return UCS_OK;
  const auto found = terminals.find(about->reply_ep);
  if (found == terminals.end()) return UCS_OK;
  std::memcpy(&sequence, head, sizeof sequence);
  return found->second->receive(sequence, data, size,
                                (about->recv_attr & UCP_AM_RECV_ATTR_FLAG_RNDV) != 0);
}

struct Fabrics {
  std::uint32_t generation = os::fork_generation();
  std::mutex mutex;
  std::array<std::unique_ptr<Fabric>, 2> both;
};

std::atomic<Fabrics*> fabrics_in_use{nullptr};

/// At exit UCX takes itself apart, and aborts if it is driven meanwhile. This runs before that, and
/// after the destructors of the program's static objects, which may still need the fabric.
[[gnu::destructor]] void stop_fabrics() {
  Fabrics* const known = fabrics_in_use;
  if (known == nullptr || known->generation != os::fork_generation()) return;
  const std::lock_guard lock(known->mutex);
  for (const std::unique_ptr<Fabric>& fabric : known->both) {
    if (fabric) fabric->stop_driving();
  }
}

}  // namespace

Fabric& Fabric::get(bool loopback) {
  static Fabrics& known = *(fabrics_in_use = new Fabrics);
  if (known.generation != os::fork_generation())
    throw Error("UCX cannot be used in the child of a process that has used it");
  const std::lock_guard lock(known.mutex);
  std::unique_ptr<Fabric>& fabric = known.both[loopback ? 1 : 0];
  if (!fabric) fabric = std::make_unique<Fabric>(loopback);
  return *fabric;
}

Fabric::Fabric(bool loopback)
    : context_(make_context(loopback)), worker_(make_worker(context_.get())) {
  check(library().ucp_worker_get_efd(worker(), &descriptor_), "has no descriptor to sleep on");
  ucp_am_handler_param_t handler{};
  handler.field_mask = UCP_AM_HANDLER_PARAM_FIELD_ID | UCP_AM_HANDLER_PARAM_FIELD_CB |
                       UCP_AM_HANDLER_PARAM_FIELD_ARG | UCP_AM_HANDLER_PARAM_FIELD_FLAGS;
  handler.id = message_id;
  handler.flags = UCP_AM_FLAG_WHOLE_MSG;
  handler.cb = hand_on;
  handler.arg = this;
  check(library().ucp_worker_set_am_recv_handler(worker(), &handler), "cannot receive");
  news_.watch(descriptor_);
  naps_.watch(bell_.descriptor());
  os::start_quiet_thread("tailrace-ucx", [this] { drive(); }).detach();
}

void Fabric::stop_driving() {
  const std::lock_guard lock(mutex);
  stopped_ = true;
}

void Fabric::progress() {
  constexpr int most_rounds = 16;
  ++polls_;
  int rounds = 0;
  while (rounds < most_rounds && library().ucp_worker_progress(worker()) != 0) ++rounds;
  if (rounds == 0) return;
  for (const auto& [endpoint, terminal] : terminals) terminal->look();
}

bool Fabric::arm(bool was_polling) {
  if (was_polling) {
    polls_ = 0;
    if (std::exchange(napping_, false)) bell_.ring();
  }
  return library().ucp_worker_arm(worker()) == UCS_OK;
}

// While others poll, waking for each event would only take their core.
void Fabric::drive() {
  constexpr unsigned busy_polls = 32;
  constexpr auto nap = std::chrono::milliseconds(1);
  for (;;) {
    std::unique_lock lock(mutex);
    if (stopped_) return;
    const bool naps = napping_ = polls_ > busy_polls;
    progress();
    polls_ = 0;
    const bool armed = !naps && library().ucp_worker_arm(worker()) == UCS_OK;
    for (const auto& [endpoint, terminal] : terminals) terminal->look();
    lock.unlock();
    if (naps) {
      naps_.wait(nap);
    } else if (armed) {
      news_.wait(Deadline::never());
    } else {
      os::yield();
    }
  }
}

}  // namespace tailrace::detail::ucx
