// Every op of a catalogue as a Python function, made from its descriptor.
#include <nanobind/stl/string.h>

#include "arguments.h"
#include "catalogues.h"
#include "lists.h"

namespace opforge::python {
namespace {

// It lives as long as the program, like its descriptor.
class Function {
 public:
  explicit Function(const Op& op)
      : op_(op), doc_(text(op.name, "(", op.parameters, ")\n--\n\n", op.doc)) {
    for (const TensorSpec& input : op.inputs) add_parameter(input.name, !input.optional);
    for (const AttrSpec& attr : op.attrs) add_parameter(attr.name, attr.default_value == nullptr);
    add_parameter("out", false);
  }

  // A built-in function, which Python calls faster than any object, and which `help` and `inspect`
  // understand. Its `self` is a module, as theirs is; the module's state points here.
  nb::object to_python(nb::handle module_name) {
    static PyModuleDef holder_definition = {PyModuleDef_HEAD_INIT,
                                            "opforge.op",
                                            nullptr,
                                            sizeof(void*),
                                            nullptr,
                                            nullptr,
                                            nullptr,
                                            nullptr,
                                            nullptr};
    const nb::object holder = nb::steal(PyModule_Create(&holder_definition));
    if (!holder.is_valid()) throw nb::python_error();
    *static_cast<const Function**>(PyModule_GetState(holder.ptr())) = this;
    definition_ = {op_.name, reinterpret_cast<PyCFunction>(reinterpret_cast<void*>(enter)),
                   METH_FASTCALL | METH_KEYWORDS, doc_.c_str()};
    return nb::steal(PyCFunction_NewEx(&definition_, holder.ptr(), module_name.ptr()));
  }

 private:
  struct Parameter {
    const char* name;
    PyObject* interned;
    bool is_required;
  };
  using Slots = SmallVector<PyObject*, 8>;  // By parameter; null where none was given.

  void add_parameter(const char* name, bool is_required) {
    parameters_.push_back({name, PyUnicode_InternFromString(name), is_required});
  }

  static PyObject* enter(PyObject* holder, PyObject* const* values, Py_ssize_t count,
                         PyObject* names) {
    const Function& function = **static_cast<const Function**>(PyModule_GetState(holder));
    return guarded([&] { return function.call(function.match(values, count, names)); });
  }

  size_t find(PyObject* name) const {
    for (size_t i = 0; i < parameters_.size(); ++i) {
      if (parameters_[i].interned == name) return i;
    }
    for (size_t i = 0; i < parameters_.size(); ++i) {
      if (PyUnicode_Compare(parameters_[i].interned, name) == 0) return i;
    }
    fail<TypeError>(op_.name, ": there is no argument ", nb::repr(name).c_str(), "; it takes (",
                    op_.parameters, ")");
  }

  Slots match(PyObject* const* values, Py_ssize_t count, PyObject* names) const {
    if (count > std::ssize(op_.positional)) {
      fail<TypeError>(op_.name, ": ", count, " positional arguments are too many; it takes (",
                      op_.parameters, ")");
    }
    Slots slots(parameters_.size(), nullptr);
    for (Py_ssize_t i = 0; i < count; ++i) slots[op_.positional[i]] = values[i];
    for (Py_ssize_t i = 0; names != nullptr && i < PyTuple_GET_SIZE(names); ++i) {
      const size_t slot = find(PyTuple_GET_ITEM(names, i));
      if (slots[slot] != nullptr)
        fail<TypeError>(op_.name, ": ", parameters_[slot].name, " is given twice");
      slots[slot] = values[count + i];
    }
    for (size_t i = 0; i < slots.size(); ++i) {
      if (slots[i] == nullptr && parameters_[i].is_required) {
        fail<TypeError>(op_.name, ": ", parameters_[i].name, " is missing; it takes (",
                        op_.parameters, ")");
      }
    }
    return slots;
  }

  nb::object call(const Slots& slots) const {
    if (op_.is_element_wise && has_list(op_, slots)) return call_on_lists(op_, slots);
    Arguments arguments(op_);
    PyObject* const* slot = slots.data();
    for (const TensorSpec& input : op_.inputs) arguments.add_input(input, *slot++);
    for (const AttrSpec& attr : op_.attrs) arguments.add_attr(attr, *slot++);
    PyObject* out = *slot;
    if (out == nullptr || out == Py_None) return arguments.call();
    arguments.call_into(out);
    return nb::borrow(out);
  }

  const Op& op_;
  std::string doc_;
  std::vector<Parameter> parameters_;  // The inputs, the attributes, and `out`.
  PyMethodDef definition_ = {};
};

}  // namespace

nb::object function_of(const Op& op, const nb::str& module_name) {
  static auto* functions = new std::forward_list<Function>;
  return functions->emplace_front(op).to_python(module_name);
}

}  // namespace opforge::python
