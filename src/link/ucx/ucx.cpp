#include "link/ucx/ucx.hpp"

#include <deque>
#include <mutex>

#include "link/ucx/endpoint.hpp"
#include "os/inet.hpp"

namespace tailrace::detail {
namespace ucx {
namespace {

class UcxListener final : public RailListener {
 public:
  explicit UcxListener(Fabric& fabric) : fabric_(fabric) {}
  ~UcxListener() override {
    const std::lock_guard lock(fabric_.mutex);
    for (ucp_conn_request_h request : requests_) library().ucp_listener_reject(listener_, request);
    if (listener_ != nullptr) library().ucp_listener_destroy(listener_);
  }

  /// Returns false if the place is taken.
  bool listen(const os::InetAddress& address) {
    ucp_listener_params_t wanted{};
    wanted.field_mask = UCP_LISTENER_PARAM_FIELD_SOCK_ADDR | UCP_LISTENER_PARAM_FIELD_CONN_HANDLER;
    wanted.sockaddr = {address.get(), address.size};
    wanted.conn_handler = {[](ucp_conn_request_h request, void* self) {
                             static_cast<UcxListener*>(self)->hear(request);
                           },
                           this};
    const std::lock_guard lock(fabric_.mutex);
    const ucs_status_t status =
        library().ucp_listener_create(fabric_.worker(), &wanted, &listener_);
    if (status != UCS_OK) listener_ = nullptr;
    if (status != UCS_ERR_BUSY) check(status, "cannot listen");
    return status == UCS_OK;
  }

  std::unique_ptr<Rail> accept() override {
    const std::lock_guard lock(fabric_.mutex);
    if (requests_.empty()) return nullptr;
    ucp_ep_params_t whom{};
    whom.field_mask = UCP_EP_PARAM_FIELD_CONN_REQUEST;
    whom.conn_request = requests_.front();
    requests_.pop_front();
    return std::make_unique<Endpoint>(fabric_, whom);
  }
  int descriptor() const override { return bell_.descriptor().get(); }
  std::string place() const override {
    ucp_listener_attr_t about{};
    about.field_mask = UCP_LISTENER_ATTR_FIELD_SOCKADDR;
    const std::lock_guard lock(fabric_.mutex);
    check(library().ucp_listener_query(listener_, &about), "cannot say where it listens");
    return os::InetAddress{about.sockaddr}.place();
  }

 private:
  void hear(ucp_conn_request_h request) {
    constexpr std::size_t most_waiting = 4096;
    if (requests_.size() == most_waiting)
      return static_cast<void>(library().ucp_listener_reject(listener_, request));
    requests_.push_back(request);
    bell_.ring();
  }

  Fabric& fabric_;
  const os::Bell bell_;
  ucp_listener_h listener_ = nullptr;
  std::deque<ucp_conn_request_h> requests_;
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
    return listener->listen(address) ? std::move(listener) : nullptr;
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
