#include "ends.hpp"

#include "bindings.hpp"
#include "channel/node_core.hpp"
#include "channel/receive_end.hpp"
#include "channel/send_end.hpp"
#include "header.hpp"
#include "message.hpp"

namespace tailrace::python {
namespace {

using detail::ChannelAccess;

template <class Handle>
struct EndObject {
  PyObject head;
  Handle* handle;     ///< Owned. Null until it is adopted, and once it is surrendered.
  std::size_t users;  ///< Threads that are using it without the GIL.
  bool bulky;         ///< The last message received was large.
  unsigned rests;     ///< Receives to come that will not look for a quick reply.

  static inline PyTypeObject* type = nullptr;

  static EndObject& of(py::handle object) {
    if (!PyObject_TypeCheck(object.ptr(), type)) {
      throw py::type_error(std::is_same_v<Handle, Sender> ? "expected a Sender"
                                                          : "expected a Receiver");
    }
    return *reinterpret_cast<EndObject*>(object.ptr());
  }
};

/// Keeps a handle from being surrendered.
template <class Handle>
class Use {
 public:
  explicit Use(py::handle object) : Use(EndObject<Handle>::of(object)) {}
  /// For a method, whose `self` Python has checked.
  explicit Use(PyObject* self) : Use(*reinterpret_cast<EndObject<Handle>*>(self)) {}
  Use(const Use&) = delete;
  Use& operator=(const Use&) = delete;
  ~Use() { --object_.users; }

  Handle* operator->() const noexcept { return object_.handle; }
  auto& end() const noexcept { return *ChannelAccess::end(*object_.handle); }

 private:
  explicit Use(EndObject<Handle>& object) : object_(object) {
    if (object.handle == nullptr) {
      raise("ClosedError", "this channel has been handed to a device or a frame builder");
    }
    ++object.users;
  }

  EndObject<Handle>& object_;
};

template <class Handle>
Handle surrender(py::handle given) {
  const Use<Handle> use(given);
  EndObject<Handle>& object = EndObject<Handle>::of(given);
  if (object.users > 1) raise("Error", "another thread is using this channel");
  return std::move(*std::unique_ptr<Handle>(std::exchange(object.handle, nullptr)));
}

template <class Handle>
void destroy_end(PyObject* self) {
  Handle* const handle = reinterpret_cast<EndObject<Handle>*>(self)->handle;
  if (handle != nullptr && !exiting) {
    // Nothing says whether an exception has dropped it, and a failure must not look like the end.
    const auto& end = ChannelAccess::end(*handle);
    if (!end->inherited()) unlocked([&] { end->hang_up(); });
    DeleteUnlocked()(handle);
  }
  free_object(self);
}

bool is_timeout(PyObject* keyword) {
  return PyUnicode_CompareWithASCIIString(keyword, "timeout") == 0;
}

Py_ssize_t count_of(PyObject* keywords) {
  return keywords == nullptr ? 0 : PyTuple_GET_SIZE(keywords);
}

void send_message(const Use<Sender>& sender, Message& message, Deadline deadline) {
  if (sender.end().send_express(message)) return;
  check(wait(deadline, [&](Deadline soon) { return sender->send(std::move(message), soon); }));
}

Buffer copy_to_pool(detail::NodeCore& node, PyObject* data, Deadline deadline) {
  const Bytes bytes(data);
  const std::size_t size = bytes.span().size();
  Result<Buffer> buffer = node.allocate(size, Deadline::immediate());
  if (buffer.status() == Status::would_block) {
    buffer = wait(deadline, [&](Deadline soon) { return node.allocate(size, soon); });
  }
  check(buffer);
  bytes.copy_to(buffer->bytes().data());
  if (size > inline_limit) node.count_copy(size);
  return std::move(*buffer);
}

/// send(data, /, *, timeout=None, **header)
PyObject* send(PyObject* self, PyObject* const* arguments, Py_ssize_t count, PyObject* keywords) {
  return guarded([&] {
    if (count != 1) throw py::type_error("send() takes one positional argument");
    const Use<Sender> sender(self);
    PyObject* timeout = Py_None;
    for (Py_ssize_t i = 0; i < count_of(keywords); ++i) {
      if (is_timeout(PyTuple_GET_ITEM(keywords, i))) timeout = arguments[1 + i];
    }
    const Deadline deadline = deadline_of(timeout);
    const auto fill_header = [&](auto header) {
      for (Py_ssize_t i = 0; i < count_of(keywords); ++i) {
        if (is_timeout(PyTuple_GET_ITEM(keywords, i))) continue;
        const HeaderField& field = header_field(PyTuple_GET_ITEM(keywords, i));
        const py::object value = field_value(arguments[1 + i]);
        field.set(header(), value.ptr());
      }
    };

    PyObject* const data = arguments[0];
    if (PyBytes_CheckExact(data) || PyByteArray_CheckExact(data)) {
      Message message({}, copy_to_pool(sender.end().node(), data, deadline));
      fill_header([&]() -> Header& { return message[0].header; });
      send_message(sender, message, deadline);
      Py_RETURN_NONE;
    }
    const py::object message =
        is_message(data) ? steal(Py_NewRef(data)) : call_method("_copy", {self, data, timeout});
    fill_header([&]() -> Header& { return only_part(held(message).message).header; });
    Departure departure(message);
    send_message(sender, departure.message, deadline);
    Py_RETURN_NONE;
  });
}

/// Getting the GIL back from a busy thread takes milliseconds, so it is kept for a message that is
/// there already, and for a microsecond while a reply is likely. Returns false if there is none.
bool take_with_gil(EndObject<Receiver>& object, detail::ReceiveEnd& end, Deadline deadline,
                   Result<Message>& got) {
  constexpr std::chrono::nanoseconds glance = std::chrono::microseconds(1);
  constexpr unsigned looks_a_round = 8;
  constexpr unsigned rests_after_a_miss = 8;
  const auto look = [&] {
    end.receive(got, Deadline::immediate());
    if (got.status() != Status::would_block) return true;
    static_cast<Result<>&>(got) = Status::ok;
    return false;
  };
  if (object.bulky) return false;  // It may take long to decompress.
  if (look()) return true;
  if (!detail::sent_since_waiting || deadline.is_immediate() || end.spinner().limit() < glance) {
    return false;
  }
  if (object.rests > 0) {
    --object.rests;
    return false;
  }
  const Clock::time_point until = Clock::now() + glance;
  do {
    for (unsigned looks = 0; looks < looks_a_round; ++looks) {
      if (!look()) continue;
      detail::sent_since_waiting = false;
      return true;
    }
  } while (Clock::now() < until);
  object.rests = rests_after_a_miss;
  return false;
}

/// Null, with no exception set, at the end of the stream if that is `expected`.
PyObject* receive_message(PyObject* self, Deadline deadline, bool expected) {
  const Use<Receiver> receiver(self);
  auto& object = *reinterpret_cast<EndObject<Receiver>*>(self);
  // Made first, so that nothing can fail between taking a message and returning it.
  py::object made = new_message();
  Message& message = held(made).message;
  Result<Message> got;
  if (!take_with_gil(object, receiver.end(), deadline, got)) {
    got = wait(deadline, [&](Deadline soon) { return receiver->receive(soon); });
  }
  if (expected && got.status() == Status::end_of_stream) return nullptr;
  check(got);
  message = std::move(*got);
  object.bulky = message.payload_bytes() >= long_copy;
  return made.release().ptr();
}

/// receive(timeout=None)
PyObject* receive(PyObject* self, PyObject* const* arguments, Py_ssize_t count,
                  PyObject* keywords) {
  return guarded([&] {
    const Py_ssize_t named = count_of(keywords);
    if (count + named > 1 || (named == 1 && !is_timeout(PyTuple_GET_ITEM(keywords, 0)))) {
      throw py::type_error("receive() takes only `timeout`");
    }
    return receive_message(self, count + named == 0 ? Deadline::never() : deadline_of(*arguments),
                           false);
  });
}

PyObject* next_message(PyObject* self) {
  return guarded([&] {
    check_signals();  // A loop in C, as in list(), does not, and may never have to wait.
    return receive_message(self, Deadline::never(), true);
  });
}

void close_sender(py::handle object, py::handle timeout) {
  const Deadline deadline = deadline_of(timeout);
  if (EndObject<Sender>::of(object).handle == nullptr) return;
  const Use<Sender> sender(object);
  if (sender.end().inherited()) return;
  sender.end().begin_ending();
  // Whatever its outcome, close() finds the same.
  static_cast<void>(
      wait(deadline, [&](Deadline soon) { return sender.end().wait_for_delivery(soon); }));
  const Result<> closed = unlocked([&] { return sender->close(Deadline::immediate()); });
  if (closed.status() != Status::closed) check(closed);
}

template <class Handle>
void hang_up(py::handle object) {
  if (EndObject<Handle>::of(object).handle == nullptr) return;
  const Use<Handle> use(object);
  if (!use.end().inherited()) unlocked([&] { use.end().hang_up(); });
}

}  // namespace

void adopt(py::handle object, Sender sender) {
  EndObject<Sender>::of(object).handle = new Sender(std::move(sender));
}

void adopt(py::handle object, Receiver receiver) {
  EndObject<Receiver>::of(object).handle = new Receiver(std::move(receiver));
}

Sender surrender_sender(py::handle object) { return surrender<Sender>(object); }
Receiver surrender_receiver(py::handle object) { return surrender<Receiver>(object); }

void bind_ends(py::module_& module) {
  static PyMethodDef sender_methods[] = {
      {"send", method(send), METH_FASTCALL | METH_KEYWORDS,
       "send($self, data, /, *, timeout=None, **header)\n--\n\n"
       "Sends a Message with no copy, or a copy of an array or of bytes, once there is credit.\n\n"
       "Keywords set fields of the header. After a failure a Message is still the caller's."},
      {}};
  static PyMethodDef receiver_methods[] = {
      {"receive", method(receive), METH_FASTCALL | METH_KEYWORDS,
       "receive($self, /, timeout=None)\n--\n\nThe next message, or else EndOfStream."},
      {}};
  EndObject<Sender>::type =
      add_type(module, "tailrace._native.Sender", sizeof(EndObject<Sender>),
               {slot(Py_tp_dealloc, destroy_end<Sender>), slot(Py_tp_methods, sender_methods)});
  EndObject<Receiver>::type =
      add_type(module, "tailrace._native.Receiver", sizeof(EndObject<Receiver>),
               {slot(Py_tp_dealloc, destroy_end<Receiver>), slot(Py_tp_methods, receiver_methods),
                slot(Py_tp_iter, PyObject_SelfIter), slot(Py_tp_iternext, next_message)});

  module.def("close_sender", close_sender);
  module.def("abort_sender", hang_up<Sender>);
  module.def("close_receiver", hang_up<Receiver>);
  module.def("wait_for_receivers", [](py::handle object, std::size_t count, py::handle timeout) {
    const Use<Sender> sender(object);
    check(wait(deadline_of(timeout),
               [&](Deadline soon) { return sender->wait_for_receivers(count, soon); }));
  });
  module.def("sender_wants", [](py::handle object, const py::dict& header) {
    return Use<Sender>(object)->wants(header_from(header));
  });
  module.def("sender_fileno", [](py::handle object) { return Use<Sender>(object)->descriptor(); });
  module.def("receiver_fileno",
             [](py::handle object) { return Use<Receiver>(object)->descriptor(); });
  module.def("sender_stats", [](py::handle object) {
    const SenderStats s = Use<Sender>(object)->stats();
    return numbers({s.messages, s.bytes, s.stalls, s.dropped, s.unheard, s.undelivered, s.lost,
                    s.queued, s.receivers, s.filtered, s.unwanted, s.bytes_saved});
  });
  module.def("receiver_stats", [](py::handle object) {
    const ReceiverStats s = Use<Receiver>(object)->stats();
    return numbers({s.messages, s.bytes, s.dropped, s.senders, s.refused});
  });
}

}  // namespace tailrace::python
