// The eager call of a registered op. PyTorch's dispatcher would cost several times what a small op
// does, so a call goes past it whenever it would do nothing but record a gradient.
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "torch_kernel.h"

namespace opforge::python::torch {
namespace {

bool is_sequence(PyObject* value) { return PyList_CheckExact(value) || PyTuple_CheckExact(value); }

bool is_number(PyObject* value) { return PyLong_CheckExact(value) || PyFloat_CheckExact(value); }

// A copy, since a gradient must not see later changes. It is null unless all are plain numbers.
nb::object numbers_of(PyObject* value, AttrType type, int depth) {
  if (depth > 0 && is_sequence(value)) {
    nb::list items;
    for (const nb::handle item : nb::handle(value)) {
      const nb::object own = numbers_of(item.ptr(), type, depth - 1);
      if (!own.is_valid()) return {};
      items.append(own);
    }
    return items;
  }
  const bool fits = type == AttrType::kFloats ? is_number(value) : PyLong_CheckExact(value);
  return fits ? nb::borrow(value) : nb::object();
}

// Functions, each with the answer that it must give.
using States = std::vector<std::pair<nb::object, nb::object>>;

bool holds(const States& states) {
  return std::all_of(states.begin(), states.end(),
                     [](const auto& state) { return state.first().is(state.second); });
}

// Null if the call has raised.
nb::object vectorcall(nb::handle function, PyObject* const* given, Py_ssize_t count,
                      PyObject* names = nullptr) {
  return run_python(
      [&] { return nb::steal(PyObject_Vectorcall(function.ptr(), given, count, names)); });
}

class EagerCall {
 public:
  // _eager.py describes the parts.
  explicit EagerCall(nb::handle parts)
      : parts_(nb::borrow(parts)),
        kernel_(nb::cast<const Kernel&>(parts.attr("kernel"))),
        usual_(nb::cast<States>(parts.attr("usual"))),
        usual_for_recording_(nb::cast<States>(parts.attr("usual_for_recording"))),
        positional_(nb::cast<std::vector<int>>(parts.attr("positional"))),
        slots_(parts.attr("slots")),
        defaults_(parts.attr("defaults")),
        tensor_types_(parts.attr("tensor_types")),
        dtype_type_(parts.attr("dtype_type")),
        record_(parts.attr("record")),
        history_(parts.attr("history")),
        derivative_(parts.attr("derivative")),
        dispatch_(parts.attr("dispatch")) {}

  // A built-in function, which does not become a method when a class holds it.
  static nb::object to_python(nb::handle parts) {
    static PyMethodDef definition = {"call",
                                     reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(enter)),
                                     METH_FASTCALL | METH_KEYWORDS, nullptr};
    const nb::capsule self(new EagerCall(parts),
                           [](void* own) noexcept { delete static_cast<EagerCall*>(own); });
    return nb::steal(PyCFunction_New(&definition, self.ptr()));
  }

 private:
  struct Bound {
    SmallVector<PyObject*, 8> values;
    SmallVector<nb::object, 2> copies;  // Some of the values.
    Handles handles;
    bool requires_grad = false;
  };

  static PyObject* enter(PyObject* self, PyObject* const* given, Py_ssize_t count,
                         PyObject* names) {
    const auto& own = *static_cast<EagerCall*>(PyCapsule_GetPointer(self, nullptr));
    return guarded([&]() -> nb::object {
      Bound bound;
      if (holds(own.usual_) && own.match(given, count, names, bound) && own.take_attrs(bound) &&
          own.take_tensors(bound) && (!bound.requires_grad || holds(own.usual_for_recording_))) {
        return own.run(bound);
      }
      return vectorcall(own.dispatch_, given, count, names);
    });
  }

  // These three return false for a call that is the dispatcher's to make, or to refuse.

  bool match(PyObject* const* given, Py_ssize_t count, PyObject* names, Bound& bound) const {
    if (count > std::ssize(positional_)) return false;
    bound.values = decltype(bound.values)(defaults_.size(), nullptr);
    for (Py_ssize_t i = 0; i < count; ++i) bound.values[positional_[i]] = given[i];
    for (Py_ssize_t i = 0; names != nullptr && i < PyTuple_GET_SIZE(names); ++i) {
      PyObject* slot = PyDict_GetItem(slots_.ptr(), PyTuple_GET_ITEM(names, i));
      if (slot == nullptr || bound.values[PyLong_AsLong(slot)] != nullptr) return false;
      bound.values[PyLong_AsLong(slot)] = given[count + i];
    }
    for (size_t slot = 0; slot < bound.values.size(); ++slot) {
      PyObject*& value = bound.values[slot];
      if (value == nullptr) value = PyTuple_GET_ITEM(defaults_.ptr(), slot);
      if (value == Py_Ellipsis) return false;
    }
    return true;
  }

  bool take_attrs(Bound& bound) const {
    PyObject** value = bound.values.data() + kernel_.op().inputs.size();
    for (const AttrSpec& spec : kernel_.op().attrs) {
      if (!take_attr(spec, *value++, bound)) return false;
    }
    return true;
  }

  bool take_attr(const AttrSpec& spec, PyObject*& value, Bound& bound) const {
    if (value == Py_None) return spec.optional;
    if (PyUnicode_CheckExact(value)) return !spec.words.empty();
    switch (spec.type) {
      case AttrType::kBool:
        return PyBool_Check(value);
      case AttrType::kInt:
        return PyLong_CheckExact(value);
      case AttrType::kFloat:
      case AttrType::kScalar:
        return is_number(value);
      case AttrType::kDType:
        return nb::handle(value).type().is(dtype_type_);
      case AttrType::kInts:
      case AttrType::kFloats:
      case AttrType::kPairs:
        bound.copies.push_back(numbers_of(value, spec.type, spec.type == AttrType::kPairs ? 2 : 1));
        value = bound.copies.back().ptr();
        return value != nullptr;
      default:
        return false;
    }
  }

  bool take_tensors(Bound& bound) const {
    static PyObject* const kRequiresGrad = PyUnicode_InternFromString("requires_grad");
    const bool records = is_grad_enabled();
    bool is_plain = true;
    PyObject* const* value = bound.values.data();
    for (const TensorSpec& spec : kernel_.op().inputs) {
      if (*value == Py_None ? !spec.optional : is_sequence(*value) != spec.list) return false;
      each_tensor(*value++, [&](PyObject* x) {
        const nb::handle type = nb::handle(x).type();
        is_plain = is_plain && (type.is(tensor_types_[0]) || type.is(tensor_types_[1])) &&
                   bound.handles.emplace_back(x).is_plain();
        bound.requires_grad |= is_plain && records && nb::getattr(x, kRequiresGrad).is(Py_True);
      });
    }
    return is_plain;
  }

  nb::object run(const Bound& bound) const {
    if (!bound.requires_grad || record_.is_none())
      return kernel_.compute(bound.values, bound.handles);
    nb::list values;
    for (PyObject* value : bound.values) values.append(nb::handle(value));
    if (history_.is_none()) return call_helper(record_, values);
    const nb::object output = kernel_.compute(bound.values, bound.handles);
    const nb::tuple call = nb::make_tuple(derivative_, values, output, false);
    SmallVector<PyObject*, 8> arguments = {call.ptr()};
    arguments.append(bound.values.begin(), bound.values.begin() + kernel_.op().inputs.size());
    return vectorcall(history_, arguments.data(), std::ssize(arguments));
  }

  nb::object parts_;  // It keeps the kernel alive.
  const Kernel& kernel_;
  States usual_;
  States usual_for_recording_;
  std::vector<int> positional_;
  nb::dict slots_;
  nb::tuple defaults_;
  nb::tuple tensor_types_;
  nb::object dtype_type_;
  nb::object record_;
  nb::object history_;
  nb::object derivative_;
  nb::object dispatch_;
};

}  // namespace

void bind_eager_calls(nb::module_& module) { module.def("eager_call", EagerCall::to_python); }

}  // namespace opforge::python::torch
