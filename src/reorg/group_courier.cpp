#include "group/port.hpp"
#include "reorg/courier.hpp"

namespace tailrace::detail::reorg {
namespace {

class GroupCourier final : public Courier {
 public:
  explicit GroupCourier(std::shared_ptr<Port> port) : port_(std::move(port)) {}

  Result<> reach(int member) override { return port_->watch(member); }
  // The port tells its handlers of whatever makes a send fail.
  void send(int member, Message note) override {
    static_cast<void>(port_->send(member, std::move(note)));
  }
  bool near(int member) override { return port_->on_this_host(member); }

  void look() override { port_->wait(Deadline::immediate(), never_); }
  void hand_over() override { port_->hurry(); }

 private:
  const std::shared_ptr<Port> port_;
  const std::function<bool()> never_ = [] { return false; };
};

}  // namespace

std::shared_ptr<Courier> Courier::over(std::shared_ptr<Port> port) {
  return std::make_shared<GroupCourier>(std::move(port));
}

}  // namespace tailrace::detail::reorg
