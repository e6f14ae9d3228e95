#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <string>
#include <string_view>
#include <tailrace/deadline.hpp>
#include <tailrace/error.hpp>
#include <tailrace/frame_builder.hpp>
#include <tailrace/message.hpp>
#include <tailrace/node.hpp>
#include <tailrace/options.hpp>
#include <type_traits>
#include <vector>

namespace tailrace::detail {
class DeviceContext;
}  // namespace tailrace::detail

#pragma GCC visibility push(default)
namespace tailrace {

class Group;

/// An output of a device: a named port, or a channel given to Device::open_output().
class Output {
 public:
  /// Waits for credit. With no channel on the port, the message is counted and discarded.
  void send(Message message) const;
  /// Whether a part with this header would pass the filter of some channel from the port.
  bool wants(const Header& header) const;
  /// Ends the stream of an opened channel, without waiting and without losing what is queued.
  /// Throws Error for a named port, which ends with its device.
  void close() const;

 private:
  friend class Device;
  Output(detail::DeviceContext* context, std::size_t port) : context_(context), port_(port) {}

  detail::DeviceContext* context_;
  std::size_t port_;
};

/// A channel given to Device::open_input(). It stays open whether or not this handle is kept.
class Input {
 public:
  /// As Receiver::close(). The handler is not called again; it may itself call this.
  void close() const;
  /// False once it has been closed, or its stream has ended.
  bool is_open() const;

 private:
  friend class Device;
  Input(detail::DeviceContext* context, std::uint64_t number)
      : context_(context), number_(number) {}

  detail::DeviceContext* context_;
  std::uint64_t number_;
};

/// One step of a topology. Override produce() for a source, or on_message() for anything else.
///
/// The life cycle is configure (the constructor), connect, run, drain and stop, all on one thread.
/// The constructor only reads options and declares ports: it runs before the topology is known to
/// be right. An exception fails the device, and its text is reported under the device's name.
class Device {
 public:
  Device(const Device&) = delete;
  Device& operator=(const Device&) = delete;
  virtual ~Device() = default;

  /// Every device is configured: open files and hardware. No data flows until all have returned.
  virtual void on_connect() {}
  /// Called again and again, until it returns false or the run is drained.
  virtual bool produce() { return false; }
  /// A message on the port "in".
  virtual void on_message(Message message);
  /// Nothing more will come: send what is still held.
  virtual void on_drain() {}
  /// Everything sent has been taken, and the outputs are closed.
  virtual void on_stop() {}
  /// `tailrace ctl set` has given a key a new value, which option() now returns. Rejecting it, as
  /// this default does for every key, puts the old value back, and the device goes on.
  virtual void on_option(const std::string& key);

  // A topology with numbered runs goes through these three for each. Any other has one run, with
  // the number 0, which starts after on_connect().

  /// Before any data of the run, and again in a replica that is restarted during it. An InputError
  /// refuses a numbered run, and the device goes on.
  virtual void on_run_start(std::uint64_t /*run*/) {}
  /// Nothing more of the run will come: send what is still held. It is called again if a crash
  /// elsewhere brings more after all.
  virtual void on_run_drain() {}
  /// All of the run has been delivered, and nothing can be sent: close its files.
  virtual void on_run_stop() {}

  /// A source's busy signal has changed: pass it to the trigger, and send nothing from here. It is
  /// called between two calls of produce(), or from within send(), allocate(), busy() or a wait.
  virtual void on_busy(bool /*busy*/) {}

 protected:
  /// Throws Error unless the device is being made by run().
  Device();

  /// The value of a key in the device's table: a bool, a number, a std::string, a Size,
  /// std::chrono::nanoseconds or a std::vector of one of them. "a.b" reaches into a table.
  /// A key that the constructor never asks for is an error in the topology. A fallback gives
  /// its own type, so option("gain", 1) reads an int.
  template <class T>
  T option(std::string_view key) {
    T value{};
    read_option(key, value);
    return value;
  }
  template <class T>
  T option(std::string_view key, T fallback) {
    return has_option(key) ? option<T>(key) : std::move(fallback);
  }
  template <class Rep, class Period>
  std::chrono::nanoseconds option(std::string_view key, std::chrono::duration<Rep, Period> span) {
    return option<std::chrono::nanoseconds>(key, std::chrono::ceil<std::chrono::nanoseconds>(span));
  }
  std::string option(std::string_view key, const char* fallback) {
    return option<std::string>(key, fallback);
  }
  /// Whether the key is set. This counts as asking for it.
  bool has_option(std::string_view key);
  /// One of the given words, in any case. With no fallback the key is required.
  std::string choice_option(std::string_view key, std::initializer_list<std::string_view> words,
                            std::string_view fallback = {});
  /// A required path, taken relative to the topology file.
  std::string path_option(std::string_view key);
  /// Fails the configuration, pointing at the key's line in the topology.
  [[noreturn]] void reject_option(std::string_view key, std::string_view why) const;

  /// Declare further ports, in the constructor.
  void input(std::string_view port, std::function<void(Message)> handler);
  Output output(std::string_view port);
  /// Says that the device has no port "out", so that a channel from it is an error.
  void no_output();
  /// Puts a FrameBuilder on the port "in", so that on_message() gets whole frames. With no sources
  /// listed, it expects those that the devices upstream announce.
  void build_frames(FrameOptions options = {});

  /// Makes the device a free-running source for send_stamped(). Its frames are time windows, as the
  /// keys `first_frame`, `frame_length`, `overlap` and `offsets` say. Stamps of up to 48 bits wrap.
  void cut_by_time(unsigned stamp_bits = 64);

  /// Tells builders downstream which sources this replica sends. In on_connect() at the latest.
  void announce(std::vector<std::uint32_t> sources);

  /// The device's own node, from on_connect() on: its pool, for typed and growing payloads, and its
  /// domain, for further channels. Do not close it.
  Node& node();
  /// The replicas that the run started with, ranked by replica(), from on_connect() on. It is
  /// opened at first use, and needs <tailrace/group.hpp>. A rank ends with its process, so this
  /// throws Error in a replica that has been restarted, or added by `tailrace ctl scale`.
  Group& group();
  /// Has the device's loop call `handler` for each message of a channel that the topology does not
  /// know. It does not keep the device running: when the ports and produce() have ended, what is
  /// queued is handled and it is closed. A sender's death is a warning.
  Input open_input(Receiver receiver, std::function<void(Message)> handler);
  /// Makes such a channel an output, which is counted in the report and delivered at the end.
  Output open_output(Sender sender);
  /// Waits while the pool is full. Throws Error if the size is over the device's `memory`.
  Buffer allocate(std::size_t size);
  /// As Output::send(), on the port "out". Throws Error before a run has started, and once it has
  /// stopped.
  void send(Message message);
  /// As Output::wants(), for the port "out". Ask before computing a payload.
  bool wants(const Header& header) const;
  /// Paces a source. Returns false, at once, when the run is being drained or stopped.
  bool wait_until(Deadline time);
  /// Sleeps until a descriptor can be read without blocking, if only to report an error or the end.
  /// Returns false at the deadline, and at once when the device has an order to obey, such as to
  /// pause or drain: return true from produce(), which is called again if the run goes on.
  bool wait_readable(int descriptor, Deadline deadline = Deadline::never());
  /// True from when a source's pool, or one of its links, has filled to `overload.high`, until all
  /// are down to `overload.low`. It is cheap to ask.
  bool busy();
  /// Returns false, at once, when the run is being drained or stopped.
  bool wait_while_busy();
  /// Sends a record on "out", in the frame of its stamp. A source's stamps should not go back to an
  /// earlier frame. An empty record only says that the source has got this far.
  void send_stamped(std::uint32_t source, std::uint64_t stamp, Buffer record);

  /// As in "builder/0", or "store" where there is one replica.
  const std::string& name() const;
  /// From 0. One that `tailrace ctl scale` adds gets a number that has not been used.
  std::uint32_t replica() const;
  /// As in the topology, or replica() + 1 if that is more. Scaling does not change it.
  std::uint32_t replicas() const;
  /// Whether an earlier process of this replica got through on_connect(), and then died.
  bool restarted() const;
  /// Where a source goes on after a restart: everything it sent with a lower frame id is safe.
  std::uint64_t resume_frame() const;

 private:
  friend class detail::DeviceContext;
  using Parser = std::function<void(std::string_view)>;

  void read_values(std::string_view key, bool list, const Parser& parse);
  template <class T>
  void read_option(std::string_view key, T& value) {
    read_values(key, false, [&](std::string_view text) { detail::parse_option(text, value); });
  }
  template <class T>
  void read_option(std::string_view key, std::vector<T>& values) {
    read_values(key, true, [&](std::string_view text) {
      T value{};
      detail::parse_option(text, value);
      values.push_back(std::move(value));
    });
  }

  detail::DeviceContext* context_;
};

namespace detail {

/// How to make a device, and which of the two data hooks it overrides.
struct DeviceType {
  std::unique_ptr<Device> (*make)() = nullptr;
  bool produces = false;
  bool consumes = false;
};

template <std::derived_from<Device> T>
constexpr DeviceType device_type() {
  // An override that is private fails these requirements too, as it should.
  constexpr bool inherits_produce =
      requires { requires std::is_same_v<decltype(&T::produce), bool (Device::*)()>; };
  constexpr bool inherits_on_message =
      requires { requires std::is_same_v<decltype(&T::on_message), void (Device::*)(Message)>; };
  return {[]() -> std::unique_ptr<Device> { return std::make_unique<T>(); }, !inherits_produce,
          !inherits_on_message};
}

int device_main(const DeviceType& type, int argc, char** argv);

}  // namespace detail

/// The whole of a device program's main(). `tailrace run` starts the program.
template <std::derived_from<Device> T>
int run(int argc, char** argv) {
  return detail::device_main(detail::device_type<T>(), argc, argv);
}

}  // namespace tailrace
#pragma GCC visibility pop
