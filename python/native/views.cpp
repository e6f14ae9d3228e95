#include "views.hpp"

#include <pybind11/numpy.h>

#include <unordered_set>

#include "bindings.hpp"
#include "memory/block.hpp"

namespace tailrace::python {

/// What a tracked array has after NumPy's own fields. It starts as zeros.
struct Enrolment {
  MemoryObject* memory;  ///< A reference; null if the array is a copy, and so is not tracked.
  bool was_writable;
};

struct MemoryState {
  std::span<std::byte> bytes;
  Buffer keeper;
  bool writable = false;
  std::shared_ptr<void> checkout{};
  py::object root{};  ///< It refers back to this, until ~Views() breaks the cycle.
  std::unordered_set<PyObject*> tracked{};
};

struct MemoryObject {
  PyObject head;
  MemoryState state;
};

namespace {

using py::detail::array_proxy;
constexpr int writeable_flag = py::detail::npy_api::NPY_ARRAY_WRITEABLE_;
constexpr int owns_data_flag = py::detail::npy_api::NPY_ARRAY_OWNDATA_;

PyTypeObject* memory_type = nullptr;
PyTypeObject* ndarray_type = nullptr;
PyTypeObject* tracked_type = nullptr;
PyTypeObject* record_type = nullptr;  // numpy.void

py::handle as_object(PyTypeObject* type) { return reinterpret_cast<PyObject*>(type); }

/// Never destroyed, since a daemon thread may outlive static objects.
std::unordered_set<const MemoryObject*>& living_memories() {
  static auto* const all = new std::unordered_set<const MemoryObject*>;
  return *all;
}

MemoryObject* as_memory(PyObject* object) { return reinterpret_cast<MemoryObject*>(object); }

py::object make_memory(std::span<std::byte> bytes, const Buffer& keeper) {
  // NumPy takes a null pointer for a request to allocate.
  alignas(64) static std::byte nothing;
  if (bytes.empty()) bytes = {&nothing, 0};
  py::object memory = steal(memory_type->tp_alloc(memory_type, 0));
  // Buffer::share() would make the payload read-only.
  detail::Block* const block = detail::BufferAccess::block(keeper);
  if (block != nullptr) block->retain();
  new (&as_memory(memory.ptr())->state)
      MemoryState{bytes, detail::BufferAccess::adopt(block, bytes.data(), bytes.size(), false)};
  living_memories().insert(as_memory(memory.ptr()));
  return memory;
}

void destroy_memory(PyObject* self) {
  living_memories().erase(as_memory(self));
  as_memory(self)->state.~MemoryState();
  free_object(self);
}

/// `setflags(write=True)` ends up asking here.
int export_memory(PyObject* self, Py_buffer* view, int flags) {
  const MemoryState& state = as_memory(self)->state;
  return PyBuffer_FillInfo(view, self, state.bytes.data(), std::ssize(state.bytes),
                           state.writable ? 0 : 1, flags);
}

Enrolment& enrolment_of(PyObject* array) {
  return *reinterpret_cast<Enrolment*>(reinterpret_cast<char*>(array) + ndarray_type->tp_basicsize);
}

/// The memory object that an array is a view of, or null.
PyObject* memory_under(PyObject* array, PyObject* original) {
  PyObject* under = array;
  while (under != nullptr && PyObject_TypeCheck(under, ndarray_type) &&
         (array_proxy(under)->flags & owns_data_flag) == 0) {
    under = array_proxy(under)->base;
  }
  if (under != nullptr && Py_TYPE(under) == memory_type) return under;
  // What as_strided() makes rests on an object of its own, but it names its original.
  if (!PyObject_TypeCheck(original, tracked_type)) return nullptr;
  MemoryObject* const memory = enrolment_of(original).memory;
  if (memory == nullptr) return nullptr;
  const std::uintptr_t offset = reinterpret_cast<std::uintptr_t>(array_proxy(array)->data) -
                                reinterpret_cast<std::uintptr_t>(memory->state.bytes.data());
  return offset < memory->state.bytes.size() ? &memory->head : nullptr;
}

/// NumPy calls this for each new array of the subclass, once that has its base.
PyObject* enrol(PyObject* self, PyObject* original) {
  return guarded([&] {
    PyObject* const under = memory_under(self, original);
    if (under == nullptr) Py_RETURN_NONE;
    MemoryState& state = as_memory(under)->state;
    if (!state.root || !state.tracked.insert(self).second) Py_RETURN_NONE;
    enrolment_of(self).memory = as_memory(Py_NewRef(under));
    Py_SETREF(array_proxy(self)->base, Py_NewRef(state.root.ptr()));
    Py_RETURN_NONE;
  });
}

void destroy_tracked(PyObject* self) {
  PyTypeObject* const type = Py_TYPE(self);
  MemoryObject* const memory = enrolment_of(self).memory;
  if (memory != nullptr) memory->state.tracked.erase(self);
  ndarray_type->tp_dealloc(self);
  Py_XDECREF(memory);
  Py_DECREF(type);
}

py::object plain_view(PyObject* array) {
  const py::handle plain = as_object(ndarray_type);
  return plain.attr("view")(py::handle(array), plain);
}

int export_tracked(PyObject* self, Py_buffer* view, int flags) {
  view->obj = nullptr;
  return guarded(-1, [&] { return PyObject_GetBuffer(plain_view(self).ptr(), view, flags); });
}

/// One element of a structured array is a view too, with flags of its own.
PyObject* index_tracked(PyObject* self, PyObject* index) {
  PyObject* const found = ndarray_type->tp_as_mapping->mp_subscript(self, index);
  if (found == nullptr || !PyObject_TypeCheck(found, record_type)) return found;
  Py_DECREF(found);
  return guarded([&] { return PyObject_GetItem(plain_view(self).ptr(), index); });
}

PyTypeObject* numpy_type(const char* name) {
  py::object type = py::module_::import("numpy").attr(name);
  return reinterpret_cast<PyTypeObject*>(type.release().ptr());
}

}  // namespace

py::object read_only_memory(std::span<const std::byte> bytes, const Buffer& keeper) {
  return make_memory({const_cast<std::byte*>(bytes.data()), bytes.size()}, keeper);
}

Views::Views(std::span<std::byte> bytes, const Buffer& keeper, std::shared_ptr<void> checkout) {
  py::object memory = make_memory(bytes, keeper);
  MemoryState& state = as_memory(memory.ptr())->state;
  state.writable = true;
  state.checkout = std::move(checkout);
  state.root = as_object(ndarray_type)(bytes.size(), "B", memory);
  memory_ = as_memory(memory.release().ptr());
}

Views::~Views() {
  if (memory_ == nullptr) return;
  memory_->state.root = {};
  Py_DECREF(memory_);
}

py::object Views::root() const { return memory_->state.root; }

bool Views::is_over(const Buffer& payload) const noexcept {
  return memory_ != nullptr && memory_->state.bytes.data() == detail::BufferAccess::data(payload);
}

void Views::check_all_tracked() const {
  if (memory_ == nullptr) return;
  const MemoryState& state = memory_->state;
  Py_ssize_t on_root = 1;  // The memory's own.
  for (PyObject* array : state.tracked) on_root += array_proxy(array)->base == state.root.ptr();
  const Py_ssize_t on_memory = 2 + std::ssize(state.tracked);  // With this one's and the root's.
  if (state.root.ref_count() == on_root && Py_REFCNT(memory_) == on_memory) return;
  raise("InUseError",
        "a view that cannot be made read-only could still write to this payload: a memoryview, "
        "the result of np.asarray() or np.frombuffer(), an array of another class, or one record "
        "of a structured array. Delete it first. What array() gave, and its slices, may stay");
}

void Views::freeze() noexcept {
  if (memory_ == nullptr || !std::exchange(memory_->state.writable, false)) return;
  array_proxy(memory_->state.root.ptr())->flags &= ~writeable_flag;
  for (PyObject* array : memory_->state.tracked) {
    int& flags = array_proxy(array)->flags;
    enrolment_of(array).was_writable = (flags & writeable_flag) != 0;
    flags &= ~writeable_flag;
  }
}

void Views::thaw() noexcept {
  if (memory_ == nullptr || std::exchange(memory_->state.writable, true)) return;
  array_proxy(memory_->state.root.ptr())->flags |= writeable_flag;
  for (PyObject* array : memory_->state.tracked) {
    if (enrolment_of(array).was_writable) array_proxy(array)->flags |= writeable_flag;
  }
}

void Views::seal() noexcept {
  freeze();
  const Views gone = std::move(*this);
  if (gone) gone.memory_->state.checkout.reset();
}

std::vector<std::span<const std::byte>> viewed_memory() {
  std::vector<std::span<const std::byte>> all;
  for (const MemoryObject* memory : living_memories()) {
    const detail::Block* const block = detail::BufferAccess::block(memory->state.keeper);
    // What this process inherited is a private copy already.
    if (block == nullptr || memory->state.bytes.empty()) continue;
    if (block->generation == detail::fork_generation && block->owner != nullptr) {
      all.emplace_back(memory->state.bytes);
    }
  }
  return all;
}

void bind_views(py::module_& module) {
  ndarray_type = numpy_type("ndarray");
  record_type = numpy_type("void");
  memory_type =
      add_type(module, "tailrace._native.Memory", sizeof(MemoryObject),
               {slot(Py_tp_dealloc, destroy_memory), slot(Py_bf_getbuffer, export_memory)});
  memory_type->tp_new = nullptr;
  static PyMethodDef methods[] = {{"__array_finalize__", enrol, METH_O, nullptr}, {}};
  tracked_type = add_type(
      module, "tailrace._native.TrackedArray", ndarray_type->tp_basicsize + sizeof(Enrolment),
      {slot(Py_tp_dealloc, destroy_tracked), slot(Py_bf_getbuffer, export_tracked),
       slot(Py_mp_subscript, index_tracked), slot(Py_tp_methods, methods)},
      ndarray_type);
}

}  // namespace tailrace::python
