// A device whose hooks are Python's. The loop runs without the GIL, and takes it for each hook.

#include <tailrace/device.hpp>
#include <thread>

#include "bindings.hpp"
#include "channel/end.hpp"
#include "device/declaration.hpp"
#include "ends.hpp"
#include "group.hpp"
#include "header.hpp"
#include "message.hpp"
#include "node.hpp"

namespace tailrace::python {
namespace {

class PythonDevice;

/// What the package calls. It outlives the device.
struct DeviceHandle {
  PythonDevice* device = nullptr;
  std::thread::id thread = std::this_thread::get_id();
  std::uint32_t generation = detail::fork_generation;

  PythonDevice& use() const {
    if (device == nullptr) raise("ClosedError", "this device has ended");
    if (thread != std::this_thread::get_id() || generation != detail::fork_generation) {
      raise("Error", "only the thread that runs a device may call it");
    }
    return *device;
  }
};

/// The _Runner of _device.py. A DeviceType has no room for it, and a process has one device.
py::handle runner;

/// Calls `body()` with the GIL, and makes an exception of Python's the device's failure.
template <class Body>
auto in_python(Body body) {
  const py::gil_scoped_acquire locked;
  try {
    return body();
  } catch (const py::error_already_set& error) {
    if (error.trace()) PyException_SetTraceback(error.value().ptr(), error.trace().ptr());
    const py::tuple verdict = call_method("explain", {runner, error.value()});
    const auto text = verdict[0].cast<std::string>();
    if (!verdict[1].cast<bool>()) throw Error(text);
    if (verdict[2].is_none()) throw InputError(text);
    throw detail::OptionError(verdict[2].cast<std::string>(), text);
  }
}

class PythonDevice final : public Device {
 public:
  ~PythonDevice() override {
    const py::gil_scoped_acquire locked;
    if (handle_) std::exchange(handle_, {}).cast<DeviceHandle&>().device = nullptr;
    device_ = {};
    if (!group_) return;
    // The group is the session's, so no thread may still be in it.
    const std::weak_ptr in_use =
        std::exchange(std::exchange(group_, {}).cast<HeldGroup&>().group, nullptr);
    while (!in_use.expired()) unlocked([] { std::this_thread::sleep_for(signal_period); });
  }

  static std::unique_ptr<Device> make() {
    auto made = std::make_unique<PythonDevice>();
    in_python([&] {
      made->handle_ = py::cast(DeviceHandle{made.get()});
      made->device_ = call_method("configure", {runner, made->handle_});
    });
    return made;
  }

  void on_connect() override { hook("on_connect"); }
  void on_drain() override { hook("on_drain"); }
  void on_stop() override { hook("on_stop"); }
  void on_run_start(std::uint64_t run) override { hook("on_run_start", run); }
  void on_run_drain() override { hook("on_run_drain"); }
  void on_run_stop() override { hook("on_run_stop"); }
  void on_busy(bool busy) override { hook("on_busy", busy); }
  void on_option(const std::string& key) override { hook("on_option", key); }
  bool produce() override {
    return in_python([&] { return call_method("produce", {runner}).ptr() == Py_True; });
  }
  void on_message(Message message) override {
    in_python([&] { call_method("on_message", {device_, wrap(std::move(message))}); });
  }

  static void bind(py::module_& module);

 private:
  template <class... Arguments>
  void hook(const char* name, const Arguments&... arguments) {
    in_python([&] { call_method(name, {device_, py::cast(arguments)...}); });
  }

  /// The runner keeps the function, since the loop would drop it without the GIL.
  static std::function<void(Message)> handler(std::size_t number) {
    return [number](Message message) {
      in_python(
          [&] { call_method("handle", {runner, py::int_(number), wrap(std::move(message))}); });
    };
  }

  template <class T>
  py::object read_option(const std::string& key, bool list) {
    if (!list) return py::cast(option<T>(key));
    py::list values;
    for (const auto& value : option<std::vector<T>>(key)) values.append(static_cast<T>(value));
    return values;
  }

  py::object read_option(const std::string& key, const std::string& kind, bool list) {
    if (kind == "bool") return read_option<bool>(key, list);
    if (kind == "int") return read_option<std::int64_t>(key, list);
    if (kind == "float") return read_option<double>(key, list);
    if (kind == "str") return read_option<std::string>(key, list);
    if (kind == "size") return py::int_(option<Size>(key).bytes);
    if (kind == "path") return py::bytes(path_option(key));
    return py::float_(std::chrono::duration<double>(option<std::chrono::nanoseconds>(key)).count());
  }

  py::object held_group() {
    if (!group_) {
      Group* const own = unlocked([&] { return &group(); });
      group_ = py::cast(HeldGroup{{own, [](Group*) {}}});
    }
    return group_;
  }

  std::size_t keep(const Output& port) {
    outputs_.push_back(port);
    return outputs_.size();
  }

  /// Port 0 is "out", and the others are those that were kept.
  void send_on(std::size_t port, py::handle message) {
    Departure departure(message);
    unlocked([&] {
      Message taken = std::move(departure.message);
      port == 0 ? send(std::move(taken)) : outputs_.at(port - 1).send(std::move(taken));
    });
  }

  /// The first `skipped` bytes of the payload stay behind.
  void send_record(std::uint32_t source, std::uint64_t stamp, py::handle message,
                   std::size_t skipped) {
    only_part(held(message).message);
    Departure departure(message);
    unlocked([&] {
      Message taken = std::move(departure.message);
      Buffer& payload = taken[0].payload;
      if (skipped != 0) payload.split(skipped);
      send_stamped(source, stamp, std::move(payload));
    });
  }

  py::object handle_;
  py::object device_;
  py::object group_;
  std::vector<Output> outputs_;
  std::vector<Input> inputs_;
};

void PythonDevice::bind(py::module_& module) {
  using Self = const DeviceHandle&;
  using Text = const std::string&;
  py::class_<DeviceHandle>(module, "Device")
      .def("identity",
           [](Self self) {
             const PythonDevice& device = self.use();
             return py::make_tuple(device.name(), device.replica(), device.replicas(),
                                   device.restarted());
           })
      .def("resume_frame", [](Self self) { return self.use().resume_frame(); })
      .def("has_option", [](Self self, Text key) { return self.use().has_option(key); })
      .def("option", [](Self self, Text key, Text kind,
                        bool list) { return self.use().read_option(key, kind, list); })
      .def("reject_option",
           [](Self self, Text key, Text why) { self.use().reject_option(key, why); })
      .def("input", [](Self self, Text port,
                       std::size_t number) { self.use().input(port, handler(number)); })
      .def("output", [](Self self, Text port) { return self.use().keep(self.use().output(port)); })
      .def("no_output", [](Self self) { self.use().no_output(); })
      .def("build_frames",
           [](Self self, const py::iterable& sources, double timeout, std::size_t read_ahead) {
             self.use().build_frames(
                 {vector_of<std::uint32_t>(sources), duration_of(timeout, "timeout"), read_ahead});
           })
      .def("cut_by_time",
           [](Self self, unsigned stamp_bits) { self.use().cut_by_time(stamp_bits); })
      .def("send_stamped",
           [](Self self, std::uint32_t source, std::uint64_t stamp, py::handle message,
              std::size_t skipped) { self.use().send_record(source, stamp, message, skipped); })
      .def("busy", [](Self self) { return self.use().busy(); })
      .def("wait_while_busy",
           [](Self self) {
             return unlocked([&device = self.use()] { return device.wait_while_busy(); });
           })
      .def("announce",
           [](Self self, const py::iterable& sources) {
             self.use().announce(vector_of<std::uint32_t>(sources));
           })
      .def("node",
           [](Self self) {
             using detail::ChannelAccess;
             return NodeHolder(
                 new Node(ChannelAccess::wrap(ChannelAccess::core(self.use().node()))));
           })
      .def("group", [](Self self) { return self.use().held_group(); })
      .def("open_input",
           [](Self self, py::handle receiver, std::size_t number) {
             PythonDevice& device = self.use();
             device.inputs_.push_back(
                 device.open_input(surrender_receiver(receiver), handler(number)));
             return device.inputs_.size() - 1;
           })
      .def("close_input",
           [](Self self, std::size_t input) { self.use().inputs_.at(input).close(); })
      .def("is_open",
           [](Self self, std::size_t input) { return self.use().inputs_.at(input).is_open(); })
      .def("open_output",
           [](Self self, py::handle sender) {
             PythonDevice& device = self.use();
             return device.keep(device.open_output(surrender_sender(sender)));
           })
      .def("close_output",
           [](Self self, std::size_t port) { self.use().outputs_.at(port - 1).close(); })
      .def("allocate",
           [](Self self, std::size_t size) {
             return wrap(unlocked([&, &device = self.use()] { return device.allocate(size); }));
           })
      .def("send", [](Self self, std::size_t port,
                      py::handle message) { self.use().send_on(port, message); })
      .def("wants",
           [](Self self, std::size_t port, const py::dict& keywords) {
             const Header header = header_from(keywords);
             const PythonDevice& device = self.use();
             return port == 0 ? device.wants(header) : device.outputs_.at(port - 1).wants(header);
           })
      .def("wait_readable",
           [](Self self, py::handle file, py::handle timeout) {
             const int descriptor = PyObject_AsFileDescriptor(file.ptr());
             if (descriptor < 0) throw py::error_already_set();
             const Deadline deadline = deadline_of(timeout);
             return unlocked(
                 [&, &device = self.use()] { return device.wait_readable(descriptor, deadline); });
           })
      .def("wait", [](Self self, py::handle seconds) {
        const Deadline time = deadline_of(seconds);
        return unlocked([&, &device = self.use()] { return device.wait_until(time); });
      });
}

int run_device(py::handle given, bool produces, bool consumes, const py::iterable& arguments) {
  if (runner) raise("Error", "a process can run only one device");
  std::vector<std::string> words = vector_of<std::string>(arguments);
  std::vector<char*> argv;
  argv.reserve(words.size() + 1);
  for (std::string& word : words) argv.push_back(word.data());
  argv.push_back(nullptr);
  runner = given.inc_ref();
  return unlocked([&] {
    return detail::device_main({PythonDevice::make, produces, consumes},
                               static_cast<int>(words.size()), argv.data());
  });
}

}  // namespace

void bind_devices(py::module_& module) {
  PythonDevice::bind(module);
  module.def("run_device", run_device);
}

}  // namespace tailrace::python
