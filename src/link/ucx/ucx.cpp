#include "link/ucx/ucx.hpp"

#include <algorithm>
#include <mutex>

#include "link/ucx/endpoint.hpp"
#include "os/inet.hpp"

namespace tailrace::detail {
namespace ucx {
namespace {

void hear_caller(ucp_conn_request_h request, void* argument) noexcept {
  constexpr std::size_t most_waiting = 4096;
  Port& port = *static_cast<Port*>(argument);
  if (port.bell == nullptr || port.requests.size() == most_waiting) {
    library().ucp_listener_reject(port.listener, request);
    return;
  }
  port.requests.push_back(request);
  port.bell->ring();
}

class UcxListener final : public RailListener {
 public:
  explicit UcxListener(Fabric& fabric) : fabric_(fabric) {}
  ~UcxListener() override {
    if (port_ == nullptr) return;
    const std::lock_guard lock(fabric_.mutex);
    port_->bell = nullptr;
    for (ucp_conn_request_h request : std::exchange(port_->requests, {}))
      library().ucp_listener_reject(port_->listener, request);
  }

  /// Returns false if the place is taken.
  bool listen(const std::string& place, const os::InetAddress& address) {
    const std::lock_guard lock(fabric_.mutex);
    auto port = std::find_if(fabric_.ports.begin(), fabric_.ports.end(), [&](const Port& old) {
      return old.asked_for == place && old.bell == nullptr;
    });
    if (port == fabric_.ports.end()) {
      port = fabric_.ports.insert(port, {.asked_for = place});
      ucp_listener_params_t wanted{};
      wanted.field_mask =
          UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER;
      wanted.sockaddr = {address.get(), address.size};
      wanted.conn_handler = {hear_caller, &*port};
      const ucs_status_t status =
          library().ucp_listener_create(fabric_.worker(), &wanted, &port->listener);
      if (status != UCS_OK) fabric_.ports.erase(port);
      if (status == UCS_ERR_BUSY) return false;
      check(status, "cannot listen");
    }
    port->bell = &bell_;
    port_ = &*port;
    return true;
  }

  std::unique_ptr<Rail> accept() override {
    const std::lock_guard lock(fabric_.mutex);
    if (port_->requests.empty()) return nullptr;
    ucp_ep_params_t whom{};
    whom.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST;
    whom.conn_request = port_->requests.front();
    port_->requests.pop_front();
    return std::make_unique<Endpoint>(fabric_, whom);
  }
  int descriptor() const override { return bell_.descriptor().get(); }
  std::string place() const override {
    ucp_listener_attr_t about{};
    about.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR;
    const std::lock_guard lock(fabric_.mutex);
    check(library().ucp_listener_query(port_->listener, &about), "cannot say where it listens");
    return os::InetAddress{about.sockaddr}.place();
  }

 private:
  Fabric& fabric_;
  const os::Bell bell_;
  Port* port_ = nullptr;
};

class UcxKind final : public RailKind {
 public:
  std::string scheme() const override { return "ucx"; }
  std::vector<RailPlace> resolve(const std::string& text) override {
    library();
    return os::resolve_place(text);
  }
  std::string place_towards(const std::string& place) override { return os::source_towards(place); }

  std::unique_ptr<RailListener> listen(const std::string& place) override {
    const auto address = os::InetAddress::parse(place);
    auto listener = std::make_unique<UcxListener>(Fabric::get(address.loopback()));
    return listener->listen(place, address) ? std::move(listener) : nullptr;
  }

  std::unique_ptr<Rail> dial(const std::string& place) override {
    const auto address = os::InetAddress::parse(place);
    ucp_ep_params_t whom{};
    whom.field_mask = UCP_EP_PARAM_FIELD_FLAGS | UCP_EP_PARAM_FIELD_SOCK_ADDR;
    whom.flags = UCP_EP_PARAMS_FLAGS_CLIENT_SERVER;
    whom.sockaddr = {address.get(), address.size};
    Fabric& fabric = Fabric::get(address.loopback());
    const std::lock_guard lock(fabric.mutex);
    return std::make_unique<Endpoint>(fabric, whom);
  }
};

}  // namespace
}  // namespace ucx

std::shared_ptr<RailKind> ucx_rails() { return std::make_shared<ucx::UcxKind>(); }

}  // namespace tailrace::detail
