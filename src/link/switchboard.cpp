#include "link/switchboard.hpp"

#include <atomic>
#include <tailrace/detail/promise.hpp>

#include "link/exchange.hpp"
#include "link/net/network.hpp"
#include "os/identity.hpp"

namespace tailrace::detail {
namespace {

class Board final : public Switchboard, public std::enable_shared_from_this<Board> {
 public:
  Board(const LinkHost& host, const Reach& reach)
      : engine_(host.engine), door_{os::random_id(), reach.host} {
    exchanges_.push_back(reach.in_process ? exchange_in_process(host, door_.id)
                                          : exchange_locally(host, door_.id));
    if (!reach.rails.empty()) exchanges_.push_back(host.network->exchange(reach, door_.id));
  }
  ~Board() override { exchanges_.front()->close(); }

  std::shared_ptr<Rendezvous> enrol(EndInfo end) override {
    auto socket = std::make_shared<Socket>(shared_from_this(), end);
    for (const auto& exchange : exchanges_) exchange->add(end);
    return socket;
  }

  Door open_door() override {
    Door door = door_;
    for (const auto& exchange : exchanges_) exchange->open(door);
    return door;
  }

  void call(const std::string& address, const Door& door, Missed missed) override {
    const Missed later = [engine = engine_, told = std::move(missed)](const std::string& why) {
      engine->post(make_job([engine, told, why] { told(why); }));
    };
    try {
      if (door.host != door_.host && (door.places.empty() || exchanges_.size() == 1)) {
        throw Error("it is on another host, and one of the two has no network address");
      }
      exchanges_[door.host == door_.host ? 0 : 1]->call(address, door, later);
    } catch (const Error& error) {
      later(error.what());
    }
  }

  void cut_off(const std::string& peer) override { exchanges_.back()->cut_off(peer); }

  void close() noexcept override {
    for (const auto& exchange : exchanges_) exchange->close();
  }

 private:
  /// One end's place on the board.
  class Socket final : public Rendezvous {
   public:
    Socket(std::shared_ptr<Board> board, const EndInfo& end)
        : board_(std::move(board)), address_(end.address), sends_(end.shape.sends) {}
    ~Socket() override { leave(); }

    void leave() noexcept override {
      if (left_.exchange(true)) return;  // Another end may have the address by now.
      for (const auto& exchange : board_->exchanges_) exchange->remove(address_, sends_);
    }

   private:
    const std::shared_ptr<Board> board_;
    const std::string address_;
    const bool sends_;
    std::atomic<bool> left_{false};
  };

  const std::shared_ptr<Engine> engine_;
  const Door door_;
  /// For this host, and then perhaps for the others. Fixed once made.
  std::vector<std::shared_ptr<Exchange>> exchanges_;
};

}  // namespace

std::shared_ptr<Switchboard> Switchboard::create(const LinkHost& host, const Reach& reach) {
  return std::make_shared<Board>(host, reach);
}

}  // namespace tailrace::detail
