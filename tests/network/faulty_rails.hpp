#pragma once

// TCP rails that a test can stop, break, throttle and count, under the scheme "faulty".

#include <map>
#include <mutex>
#include <random>
#include <tailrace/rail.hpp>

#include "link/net/talk.hpp"
#include "os/tcp.hpp"
#include "sandbox.hpp"

namespace tailrace::test {

/// What happens to the connections that one node makes or accepts at one place.
struct Weather {
  std::atomic<bool> cut{false};           ///< Nothing passes, and nobody is told.
  std::atomic<unsigned> breaks{0};        ///< Raising it resets every connection that there is.
  std::atomic<unsigned> break_one_in{0};  ///< The odds that a call resets its connection.
  std::atomic<bool> crumbs{false};        ///< Calls move only some of their bytes.
  std::atomic<bool> garbles{false};       ///< Other bytes go in place of those given.
  std::atomic<std::uint64_t> written{0};
  std::atomic<std::uint64_t> writes{0};
  std::atomic<unsigned> connections{0};
  std::mutex mutex;
  std::string overheard;  ///< The first bytes written.
};

class FaultyRails final : public RailKind {
 public:
  Weather& at(const std::string& place) {
    const std::lock_guard lock(mutex_);
    auto& weather = weather_[place];
    if (!weather) weather = std::make_shared<Weather>();
    return *weather;
  }

  std::string scheme() const override { return "faulty"; }
  std::vector<RailPlace> resolve(const std::string& text) override { return tcp_->resolve(text); }
  std::string place_towards(const std::string& place) override {
    return tcp_->place_towards(place);
  }
  std::unique_ptr<RailListener> listen(const std::string& place) override {
    auto listener = tcp_->listen(place);
    return listener ? std::make_unique<Listener>(std::move(listener), at(place)) : nullptr;
  }
  std::unique_ptr<Rail> dial(const std::string& place) override {
    if (at(place).cut) throw RailError("there is no route", false);
    return std::make_unique<Faulty>(tcp_->dial(place), at(place));
  }

 private:
  class Faulty final : public Rail {
   public:
    Faulty(std::unique_ptr<Rail> real, Weather& weather)
        : real_(std::move(real)), weather_(weather), random_(++weather.connections) {}

    std::size_t write(std::span<const Bytes> pieces) override {
      if (!passes()) return 0;
      if (weather_.garbles) {
        const std::vector noise(pieces[0].size(), std::byte{0x5a});
        return real_->write(std::array{Bytes(noise)});
      }
      const Bytes crumb = pieces[0].first(portion(pieces[0].size()));
      const std::size_t count = real_->write(weather_.crumbs ? std::span(&crumb, 1) : pieces);
      moved_ += count;
      weather_.written += count;
      weather_.writes += count == 0 ? 0 : 1;
      const std::lock_guard lock(weather_.mutex);
      for (std::size_t left = count, i = 0; left != 0 && weather_.overheard.size() < 64 * kib;
           ++i) {
        const std::size_t size = std::min(left, pieces[i].size());
        weather_.overheard.append(reinterpret_cast<const char*>(pieces[i].data()), size);
        left -= size;
      }
      return count;
    }
    std::size_t read(std::span<std::byte> room) override {
      const std::size_t count = passes() ? real_->read(room.first(portion(room.size()))) : 0;
      moved_ += count;
      return count;
    }
    int descriptor() const override { return real_->descriptor(); }
    void keep_queue_short() override { real_->keep_queue_short(); }

   private:
    /// A connection that has been cut stays so, as if a router had forgotten it.
    bool passes() {
      // A hang-up before the greetings have crossed would say that nobody listens there.
      const bool greeted = moved_ >= 2 * sizeof(detail::net::Greeting);
      const unsigned odds = greeted ? weather_.break_one_in.load() : 0U;
      if (weather_.breaks != born_after_ || (odds != 0 && random_() % odds == 0)) {
        ::shutdown(real_->descriptor(), SHUT_RDWR);
        born_after_ = ~0U;
        throw RailError("the connection was reset", true);
      }
      cut_ = cut_ || weather_.cut;
      return !cut_;
    }
    std::size_t portion(std::size_t size) {
      return weather_.crumbs && random_() % 2 == 0 ? 1 + random_() % size : size;
    }

    std::unique_ptr<Rail> real_;
    Weather& weather_;
    unsigned born_after_ = weather_.breaks;
    bool cut_ = false;
    std::size_t moved_ = 0;
    std::minstd_rand random_;
  };

  class Listener final : public RailListener {
   public:
    Listener(std::unique_ptr<RailListener> real, Weather& weather)
        : real_(std::move(real)), weather_(weather) {}
    std::unique_ptr<Rail> accept() override {
      auto rail = real_->accept();
      return rail ? std::make_unique<Faulty>(std::move(rail), weather_) : nullptr;
    }
    int descriptor() const override { return real_->descriptor(); }
    std::string place() const override { return real_->place(); }

   private:
    std::unique_ptr<RailListener> real_;
    Weather& weather_;
  };

  const std::shared_ptr<RailKind> tcp_ = os::tcp_rails();
  std::mutex mutex_;
  std::map<std::string, std::shared_ptr<Weather>> weather_;
};

/// Two places, and nodes whose rails to them can be made to fail.
class OverFaultyRails : public Sandbox {
 protected:
  struct Host {
    std::shared_ptr<FaultyRails> rails;
    Node node;
  };

  Host make_host(NodeOptions options = {}) const {
    const auto rails = std::make_shared<FaultyRails>();
    options.network.rails = {rails};
    return {rails, make_node(std::move(options))};
  }
  std::string one_rail(const std::string& name = "data") const {
    return "faulty://" + first.place() + "/" + name;
  }
  std::string two_rails() const { return "faulty://" + first.place() + "," + second.place(); }

  const Port first;
  const Port second;
};

/// Every byte depends on the seed and on its place.
inline Message dense(Node& node, std::uint64_t frame, std::size_t size) {
  Buffer buffer = node.allocate(size, ample).value();
  const auto bytes = buffer.bytes();
  for (std::size_t at = 0; at < size; at += 61) {
    std::memset(&bytes[at], std::to_integer<int>(pattern_byte(frame, at)),
                std::min<std::size_t>(61, size - at));
  }
  return {{.frame = frame}, std::move(buffer)};
}

inline bool is_dense(const Message& message, std::uint64_t frame, std::size_t size) {
  const auto bytes = message[0].payload.view();
  for (std::size_t at = 0; at < bytes.size(); at += 61) {
    const std::size_t last = std::min(at + 60, bytes.size() - 1);
    if (bytes[at] != pattern_byte(frame, at) || bytes[last] != bytes[at]) return false;
  }
  return message[0].header.frame == frame && bytes.size() == size;
}

}  // namespace tailrace::test
