#pragma once

// Wires over TCP, between supervisors that prove the run's key as links do. An engine drives them,
// so heartbeats go on while their owner is busy starting processes. Thread-safe, under one mutex.

#include <deque>
#include <list>
#include <map>
#include <mutex>

#include "cluster/wires.hpp"
#include "link/net/doorway.hpp"
#include "os/events.hpp"

namespace tailrace::detail {

class TcpWires final : public Wires {
 public:
  struct Terms {
    std::string key;
    bool encrypt = false;
    std::uint64_t token = 0;  ///< As in this supervisor's Contact.
  };

  struct Event {
    enum Kind : std::uint8_t { message, failed, mismatch };

    WireId wire = 0;
    Kind kind = message;
    std::string text;  ///< The message, or why the wire failed.
  };

  static std::shared_ptr<TcpWires> create(std::shared_ptr<Engine> engine, const Terms& terms);
  TcpWires(std::shared_ptr<Engine> engine, const Terms& terms);

  /// Returns the port, as in ":7500", or "" if it is taken. Throws Error for any other failure.
  std::string listen(const std::string& place);
  /// A wire fails once it has been silent for this long.
  void set_silence(Clock::duration limit);
  /// Rung when there is an event, and when all has been written.
  const os::Bell& bell() const noexcept { return bell_; }
  std::optional<Event> take_event() { return take_event_of(0); }
  /// With 0, of any wire.
  std::optional<Event> take_event_of(WireId wire);
  /// This host's address on the wire, or the other's, as in "10.0.0.2"; "" if the wire has failed.
  std::string near_address(WireId wire);
  std::string far_address(WireId wire);
  bool all_written();

  WireId dial(const Contact& contact) override;
  void send(WireId wire, Bytes message) override;
  void close(WireId wire) override;

 private:
  struct Wire {
    std::shared_ptr<const net::Manners> manners{};  ///< Its talks refer to them.
    std::list<std::unique_ptr<net::Talk>> talks{};  ///< Until one has become the rail.
    std::deque<std::string> untried{};
    Clock::time_point next_call{};
    bool answers = false;
    Event failure{.kind = Event::failed, .text = "there was no answer"};
    std::deque<Bytes> outgoing{};
    std::size_t written = 0;
    std::uint64_t length = 0;
    std::string incoming{};
    std::size_t filled = 0;
    unsigned quiet_beats = 0;
    bool closing = false;
    std::unique_ptr<Rail> rail{};  // Last, so that it goes before the memory that it may be using.
  };

  std::shared_ptr<const net::Manners> manners_towards(std::uint64_t token) const;
  std::string address_on(WireId wire, bool near);
  void service();
  bool tend(WireId id, Wire& wire, bool beat);
  void call_next_place(Wire& wire) const;
  bool shake_hands(Wire& wire) const;
  void read(WireId id, Wire& wire);
  static void write(Wire& wire);

  const std::shared_ptr<Engine> engine_;
  const Terms terms_;
  const os::Bell bell_;
  std::mutex mutex_;
  net::Surroundings surroundings_;
  net::Doorway doorway_{surroundings_};
  std::map<WireId, Wire> wires_;
  WireId last_wire_ = 0;
  std::deque<Event> events_;
  // Until it knows what the other side expects, it beats fast and waits long.
  Clock::duration beat_ = std::chrono::milliseconds(25);
  unsigned most_quiet_beats_ = 400;
  Clock::time_point next_beat_{};
  bool flush_awaited_ = false;
};

}  // namespace tailrace::detail
