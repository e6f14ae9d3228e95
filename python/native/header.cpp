#include "header.hpp"

#include <array>
#include <limits>

#include "message/codec.hpp"

namespace tailrace::python {
namespace {

template <auto Member>
constexpr HeaderField number_field(const char* name) {
  using Number = std::remove_reference_t<decltype(std::declval<Header&>().*Member)>;
  const auto get = [](const Header& header) {
    if constexpr (std::is_same_v<Number, bool>) return PyBool_FromLong(header.*Member);
    return PyLong_FromUnsignedLongLong(header.*Member);
  };
  const auto store = [](Header& header, PyObject* value, const char* field) {
    constexpr unsigned long long most = std::numeric_limits<Number>::max();
    if (!PyLong_Check(value)) throw py::type_error("only `user` holds bytes");
    const unsigned long long number = PyLong_AsUnsignedLongLong(value);
    if (PyErr_Occurred() != nullptr || number > most) {
      PyErr_Clear();
      throw py::value_error("a header's `" + std::string(field) + "` holds 0 to " +
                            std::to_string(most));
    }
    header.*Member = static_cast<Number>(number);
  };
  return {name, get, store};
}

PyObject* get_user(const Header& header) {
  const std::span<const std::byte> bytes = header.user.view();
  return PyBytes_FromStringAndSize(reinterpret_cast<const char*>(bytes.data()), std::ssize(bytes));
}

void set_user(Header& header, PyObject* value, const char* /*field*/) {
  header.user = UserBytes(Bytes(value).span());
}

PyObject* get_encoding(const Header& header) {
  if (header.encoding == Encoding::none) Py_RETURN_NONE;
  const std::string_view name = codec::name(header.encoding);
  return PyUnicode_FromStringAndSize(name.data(), static_cast<Py_ssize_t>(name.size()));
}

constexpr std::array all_fields{
    number_field<&Header::frame>("frame"),         number_field<&Header::source>("source"),
    number_field<&Header::index>("index"),         number_field<&Header::last>("last"),
    number_field<&Header::kind>("kind"),           number_field<&Header::flags>("flags"),
    number_field<&Header::type>("type"),           HeaderField{"user", get_user, set_user},
    HeaderField{"encoding", get_encoding, nullptr}};

}  // namespace

std::span<const HeaderField> header_fields() { return all_fields; }

py::object field_value(PyObject* value) {
  if (value == nullptr) throw py::type_error("a field of a header cannot be deleted");
  if (PyLong_Check(value) || PyBytes_Check(value)) return steal(Py_NewRef(value));
  if (PyByteArray_Check(value) || PyMemoryView_Check(value)) {
    return steal(PyBytes_FromObject(value));
  }
  // NumPy's own bool is no index.
  if (std::string_view(Py_TYPE(value)->tp_name).starts_with("numpy.bool")) {
    return py::bool_(PyObject_IsTrue(value) == 1);
  }
  return steal(PyNumber_Index(value));
}

const HeaderField& header_field(PyObject* keyword) {
  for (const HeaderField& field : all_fields) {
    if (field.store != nullptr && PyUnicode_CompareWithASCIIString(keyword, field.name) == 0) {
      return field;
    }
  }
  throw py::type_error("unexpected keyword argument " + std::string(py::repr(keyword)) +
                       ": a header has source, frame, index, last, kind, flags, user and type");
}

Header header_from(const py::dict& keywords) {
  Header header;
  for (const auto& [keyword, value] : keywords) {
    header_field(keyword.ptr()).set(header, field_value(value.ptr()).ptr());
  }
  return header;
}

}  // namespace tailrace::python
