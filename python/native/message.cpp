#include "message.hpp"

#include "bindings.hpp"
#include "header.hpp"
#include "message/access.hpp"

namespace tailrace::python {
namespace {

struct MessageObject;

/// A part of a message; or the message itself, which stands for its only part.
struct PayloadObject {
  PyObject head;
  MessageObject* owner;  ///< A reference. Null in a message.
  std::size_t index;
};

struct MessageObject {
  PayloadObject payload;
  HeldMessage held;
};

PyTypeObject* payload_type = nullptr;
PyTypeObject* message_type = nullptr;
// The package's classes, which derive from those.
PyTypeObject* part_class = nullptr;
PyTypeObject* message_class = nullptr;

PayloadObject& as_payload(PyObject* object) { return *reinterpret_cast<PayloadObject*>(object); }
HeldMessage& as_held(void* object) { return static_cast<MessageObject*>(object)->held; }

HeldMessage& message_of(PyObject* payload) {
  MessageObject* const owner = as_payload(payload).owner;
  return held(owner != nullptr ? &owner->payload.head : payload);
}

Part& part_of(PyObject* payload) {
  Message& message = message_of(payload).message;
  if (as_payload(payload).owner == nullptr) return only_part(message);
  return message[as_payload(payload).index];
}

/// All or none, so that a refusal changes nothing.
void seal_all(HeldMessage& from) {
  for (const Views& views : from.views) views.check_all_tracked();
  for (Views& views : from.views) views.seal();
}

PyObject* create_message(PyTypeObject* type, PyObject* /*arguments*/, PyObject* /*keywords*/) {
  PyObject* const self = type->tp_alloc(type, 0);
  if (self != nullptr) new (&as_held(self)) HeldMessage;
  return self;
}

void destroy_message(PyObject* self) {
  as_held(self).~HeldMessage();
  free_object(self);
}

void destroy_part(PyObject* self) {
  Py_XDECREF(as_payload(self).owner);
  free_object(self);
}

PyObject* get_field(PyObject* self, void* field) {
  return guarded([&] {
    Message& message = message_of(self).message;
    if (message.empty()) raise("Error", "this message has no parts");
    return static_cast<const HeaderField*>(field)->get(message[as_payload(self).index].header);
  });
}

int set_field(PyObject* self, PyObject* given, void* field) {
  return guarded(-1, [&] {
    const py::object value = field_value(given);
    static_cast<const HeaderField*>(field)->set(part_of(self).header, value.ptr());
    return 0;
  });
}

PyObject* get_nbytes(PyObject* self, void* /*closure*/) {
  return guarded([&] {
    return PyLong_FromSize_t(as_payload(self).owner != nullptr
                                 ? part_of(self).payload.size()
                                 : message_of(self).message.payload_bytes());
  });
}

PyObject* get_writable(PyObject* self, void* /*closure*/) {
  return guarded([&] { return PyBool_FromLong(part_of(self).payload.writable()); });
}

PyObject* to_bytes(PyObject* self, PyObject* /*none*/) {
  return guarded([&] {
    const std::span<const std::byte> bytes = part_of(self).payload.view();
    return PyBytes_FromStringAndSize(reinterpret_cast<const char*>(bytes.data()),
                                     std::ssize(bytes));
  });
}

/// What to make a view over: the root if writing is both wanted and allowed.
PyObject* memory_of(PyObject* self, PyObject* for_writing) {
  return guarded([&] {
    Buffer& payload = part_of(self).payload;
    if (for_writing != Py_True || !payload.writable()) {
      return read_only_memory(payload.view(), payload).release().ptr();
    }
    const std::size_t index = as_payload(self).index;
    const std::span<std::byte> bytes = payload.bytes();
    if (index >= message_of(self).views.size() || !message_of(self).views[index]) {
      // Making it may collect garbage, and so let another thread at the message.
      Views made(bytes, payload);
      if (part_of(self).payload.bytes().data() != bytes.data()) {
        raise("Error", "another thread has taken this payload");
      }
      std::vector<Views>& all = message_of(self).views;
      if (all.size() <= index) all.resize(index + 1);
      if (!all[index]) all[index] = std::move(made);
    }
    return message_of(self).views[index].root().release().ptr();
  });
}

Py_ssize_t count_parts(PyObject* self) { return std::ssize(as_held(self).message); }

PyObject* get_part(PyObject* self, PyObject* number) {
  return guarded([&] {
    Py_ssize_t index = PyNumber_AsSsize_t(number, PyExc_IndexError);
    if (PyErr_Occurred() != nullptr) throw py::error_already_set();
    const Py_ssize_t count = std::ssize(held(self).message);
    if (index < 0) index += count;
    if (index < 0 || index >= count) throw py::index_error("the message has no such part");
    py::object part = steal(part_class->tp_alloc(part_class, 0));
    as_payload(part.ptr()).owner = reinterpret_cast<MessageObject*>(Py_NewRef(self));
    as_payload(part.ptr()).index = static_cast<std::size_t>(index);
    return part.release().ptr();
  });
}

void append(py::handle self, py::handle other) {
  HeldMessage& to = held(self);
  HeldMessage& from = held(other);
  if (&to == &from) throw py::value_error("a message cannot be appended to itself");
  if (!from.views.empty()) to.views.resize(to.message.size());
  for (Views& views : from.views) to.views.push_back(std::move(views));
  from.views.clear();
  from.gone = true;
  to.message.append(std::move(from.message));
}

py::object share(py::handle self) {
  py::object copy = new_message();
  seal_all(held(self));
  held(copy).message = held(self).message.share();
  return copy;
}

py::object take(py::handle part) {
  if (!PyObject_TypeCheck(part.ptr(), payload_type)) throw py::type_error("expected a Part");
  py::object taken = new_message();
  Part& from = part_of(part.ptr());
  held(taken).message = Message(from.header, std::move(from.payload));
  // Its sender has no acknowledgement until both messages are done with.
  if (Message& whole = message_of(part.ptr()).message; detail::MessageAccess::has_receipts(whole)) {
    detail::MessageAccess::receipts(held(taken).message) = detail::MessageAccess::receipts(whole);
  }
  from.header.type = 0;
  from.header.encoding = Encoding::none;
  from.header.flags &= ~flag::packed;
  std::vector<Views>& views = message_of(part.ptr()).views;
  const std::size_t index = as_payload(part.ptr()).index;
  if (index < views.size()) held(taken).views.push_back(std::move(views[index]));
  return taken;
}

PyTypeObject* kept_class(const py::type& given, PyTypeObject* base) {
  auto* const type = reinterpret_cast<PyTypeObject*>(given.inc_ref().ptr());
  if (PyType_IsSubtype(type, base) == 0) throw py::type_error("it has the wrong base class");
  return type;
}

}  // namespace

py::object new_message() { return steal(create_message(message_class, nullptr, nullptr)); }

py::object wrap(Message message) {
  py::object made = new_message();
  as_held(made.ptr()).message = std::move(message);
  return made;
}

py::object wrap(Buffer payload) { return wrap(Message({}, std::move(payload))); }

bool is_message(py::handle object) noexcept {
  return Py_IS_TYPE(object.ptr(), message_class) || PyObject_TypeCheck(object.ptr(), message_type);
}

HeldMessage& held(py::handle object) {
  if (!is_message(object)) throw py::type_error("expected a Message");
  HeldMessage& found = as_held(object.ptr());
  if (found.gone) raise("Error", "this message has been sent, or appended to another");
  return found;
}

Part& only_part(Message& message) {
  if (message.size() == 1) return message[0];
  raise("Error", "this message has " + std::to_string(message.size()) +
                     " parts, not one: index it, or iterate over it");
}

Departure::Departure(py::handle object) : from_(held(object)) {
  if (from_.message.empty()) raise("Error", "a message with no parts cannot be sent");
  for (const Views& views : from_.views) views.check_all_tracked();
  for (Views& views : from_.views) views.freeze();
  message = std::move(from_.message);
  from_.gone = true;
}

Departure::~Departure() {
  // Even a send that fails may have shared a payload, or replaced it by a copy.
  for (std::size_t index = 0; index < from_.views.size(); ++index) {
    Views& views = from_.views[index];
    const bool as_before = index < message.size() && message[index].payload.writable() &&
                           views.is_over(message[index].payload);
    as_before ? views.thaw() : views.seal();
  }
  if (message.empty()) return;
  from_.message = std::move(message);
  from_.gone = false;
}

void bind_messages(py::module_& module) {
  static std::vector<PyGetSetDef>& fields = *new std::vector<PyGetSetDef>{
      {"nbytes", get_nbytes, nullptr, "The size of the payload; of all, for a message.", nullptr},
      {"writable", get_writable, nullptr, "Whether the payload may be changed.", nullptr}};
  for (const HeaderField& field : header_fields()) {
    fields.push_back({field.name, get_field, field.store != nullptr ? set_field : nullptr, nullptr,
                      const_cast<HeaderField*>(&field)});
  }
  fields.push_back({});
  static PyMethodDef methods[] = {
      {"tobytes", to_bytes, METH_NOARGS, "tobytes($self, /)\n--\n\nA copy of the payload."},
      {"__bytes__", to_bytes, METH_NOARGS, nullptr},
      {"_memory", memory_of, METH_O, nullptr},
      {}};
  payload_type = add_type(module, "tailrace._native.Payload", sizeof(PayloadObject),
                          {slot(Py_tp_dealloc, destroy_part), slot(Py_tp_getset, fields.data()),
                           slot(Py_tp_methods, methods)});
  message_type = add_type(module, "tailrace._native.Message", sizeof(MessageObject),
                          {slot(Py_tp_new, create_message), slot(Py_tp_dealloc, destroy_message),
                           slot(Py_mp_length, count_parts), slot(Py_mp_subscript, get_part)},
                          payload_type);

  module.def("use_classes", [](const py::type& message, const py::type& part) {
    message_class = kept_class(message, message_type);
    part_class = kept_class(part, payload_type);
  });
  module.def("append", append);
  module.def("share", share);
  module.def("take", take);
  module.def("set_header", [](py::handle message, const py::dict& header) {
    for (const auto& [keyword, given] : header) {
      const HeaderField& field = header_field(keyword.ptr());
      const py::object value = field_value(given.ptr());
      field.set(only_part(held(message).message).header, value.ptr());
    }
  });
  // For a message that nobody else has seen yet.
  module.def("fill", [](py::handle message, py::handle data) {
    const Bytes from(data);
    const std::span<std::byte> to = only_part(held(message).message).payload.bytes();
    if (from.span().size() > to.size()) throw py::value_error("the data has grown meanwhile");
    from.copy_to(to.data());
  });
}

}  // namespace tailrace::python
