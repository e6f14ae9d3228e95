#include <atomic>
#include <mutex>
#include <optional>

#include "bindings.hpp"
#include "formats/recording_set.hpp"
#include "message.hpp"
#include "message/codec.hpp"
#include "node.hpp"

namespace tailrace::python {
namespace {

/// Reads the messages of a run's files into a node's pool, so that they can be sent on.
/// Thread-safe.
class OpenRecording {
 public:
  explicit OpenRecording(const std::vector<std::string>& paths) : files_(paths) {}

  /// None at the end.
  py::object next(Node& node, bool decompress) {
    if (generation_ != detail::fork_generation) {
      raise("ClosedError", "this recording was opened by the parent process");
    }
    Result<Message> got = unlocked([&] { return read(node, decompress); });
    if (got.status() == Status::end_of_stream) return py::none();
    check(got);
    return wrap(std::move(*got));
  }

  py::list paths() const {
    py::list all;
    for (const formats::RecordingSet::Member& member : files_.members()) {
      all.append(py::bytes(member.path));
    }
    return all;
  }

  /// The run, its start and its topology; or None.
  py::object label() const {
    const std::optional<formats::Label>& label = files_.label();
    if (!label) return py::none();
    return py::make_tuple(label->run, label->started_ns, py::bytes(label->topology));
  }

  /// The gaps, and when the run stopped. Both are unknown until the end.
  py::tuple ending() const {
    py::list gaps;
    if (!ended_) return py::make_tuple(gaps, py::none());
    for (const std::string& gap : files_.gaps()) gaps.append(py::bytes(gap));
    const std::optional<std::uint64_t> stopped = files_.stopped_ns();
    return py::make_tuple(gaps, stopped ? py::object(py::int_(*stopped)) : py::none());
  }

 private:
  Result<Message> read(Node& node, bool decompress) {
    const std::lock_guard lock(mutex_);
    formats::RecordedMessage recorded;
    if (ended_ || !files_.next(recorded)) {
      ended_ = true;
      if (!files_.fault().empty()) throw InputError(files_.fault());
      return Result<>(Status::end_of_stream);
    }
    Message message;
    for (formats::RecordedPart& part : recorded.parts) {
      Buffer payload = node.try_allocate(part.stored_size).value();
      files_.file_at(part.offset)
          .read(formats::RecordingSet::within_file(part.offset), payload.bytes());
      if (decompress && part.header.encoding != Encoding::none) {
        const Encoding encoding = std::exchange(part.header.encoding, Encoding::none);
        Buffer decoded =
            node.try_allocate(codec::checked_size(encoding, payload.view(), part.decoded_size))
                .value();
        decompressor_.decompress(encoding, payload.view(), decoded.bytes());
        payload = std::move(decoded);
        part.header.flags &= ~flag::packed;
      }
      message.add(std::move(part.header), std::move(payload));
    }
    return message;
  }

  const std::uint32_t generation_ = detail::fork_generation;
  std::mutex mutex_;
  formats::RecordingSet files_;
  codec::Decompressor decompressor_;
  std::atomic<bool> ended_ = false;  // From then on, nothing changes files_.
};

}  // namespace

void bind_recordings(py::module_& module) {
  py::class_<OpenRecording>(module, "Recording")
      .def(py::init([](const py::iterable& given) {
        const auto paths = vector_of<std::string>(given);
        return unlocked([&] { return new OpenRecording(paths); });
      }))
      .def("next", &OpenRecording::next)
      .def("paths", &OpenRecording::paths)
      .def("label", &OpenRecording::label)
      .def("ending", &OpenRecording::ending);
}

}  // namespace tailrace::python
