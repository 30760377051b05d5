// Python's operators on tensors, whose ops the catalogue names.
#include "opforge/operators.h"
#include "arguments.h"
#include "opforge/dispatch/recorder.h"
#include "parts.h"

namespace opforge::python {
namespace {

namespace ops = operators;

PyObject* binary_call(const Op& op, PyObject* left, PyObject* right) {
  return guarded([&]() -> nb::object {
    Arguments arguments(op);
    if (arguments.try_add_operand(left) && arguments.try_add_operand(right))
      return arguments.call();
    return nb::borrow(Py_NotImplemented);
  });
}

PyObject* in_place_call(const Op& op, PyObject* target, PyObject* other) {
  return guarded([&]() -> nb::object {
    Arguments arguments(op);
    arguments.try_add_operand(target);
    if (!arguments.try_add_operand(other)) return nb::borrow(Py_NotImplemented);
    if (Recorder::innermost() == nullptr) {
      arguments.call_into(target);
    } else {
      call_helper(helpers.overwrite, nb::handle(target), arguments.call(), op.name);
    }
    return nb::borrow(target);
  });
}

template <const Op& Callee>
PyObject* unary(PyObject* x) {
  return guarded([&] { return wrap(apply(Callee, {*as_tensor(x)})); });
}

template <const Op& Callee>
PyObject* binary(PyObject* left, PyObject* right) {
  return binary_call(Callee, left, right);
}

template <const Op& Callee>
PyObject* in_place(PyObject* target, PyObject* other) {
  return in_place_call(Callee, target, other);
}

template <binaryfunc Power>
PyObject* without_modulus(PyObject* base, PyObject* exponent, PyObject* modulus) {
  return modulus == Py_None ? Power(base, exponent) : Py_NewRef(Py_NotImplemented);
}

PyObject* compare(PyObject* left, PyObject* right, int relation) {
  // In the order of Py_LT to Py_GE.
  const Op* relations[] = {&ops::kLt, &ops::kLtE, &ops::kEq, &ops::kNotEq, &ops::kGt, &ops::kGtE};
  return binary_call(*relations[relation], left, right);
}

template <class Function>
PyType_Slot slot(int id, Function* function) {
  return {id, reinterpret_cast<void*>(function)};
}

template <const Op& Callee>
void add_pair(std::vector<PyType_Slot>& slots, int plain, int augmented) {
  slots.push_back(slot(plain, binary<Callee>));
  slots.push_back(slot(augmented, in_place<Callee>));
}

}  // namespace

std::vector<PyType_Slot> operator_slots() {
  std::vector<PyType_Slot> slots = {
      slot(Py_nb_negative, unary<ops::kUSub>),
      slot(Py_nb_positive, unary<ops::kUAdd>),
      slot(Py_nb_absolute, unary<ops::kAbs>),
      slot(Py_nb_invert, unary<ops::kInvert>),
      slot(Py_nb_power, without_modulus<binary<ops::kPow>>),
      slot(Py_nb_inplace_power, without_modulus<in_place<ops::kPow>>),
      slot(Py_tp_richcompare, compare),
  };
  add_pair<ops::kAdd>(slots, Py_nb_add, Py_nb_inplace_add);
  add_pair<ops::kSub>(slots, Py_nb_subtract, Py_nb_inplace_subtract);
  add_pair<ops::kMult>(slots, Py_nb_multiply, Py_nb_inplace_multiply);
  add_pair<ops::kDiv>(slots, Py_nb_true_divide, Py_nb_inplace_true_divide);
  add_pair<ops::kFloorDiv>(slots, Py_nb_floor_divide, Py_nb_inplace_floor_divide);
  add_pair<ops::kMod>(slots, Py_nb_remainder, Py_nb_inplace_remainder);
  add_pair<ops::kMatMult>(slots, Py_nb_matrix_multiply, Py_nb_inplace_matrix_multiply);
  add_pair<ops::kBitAnd>(slots, Py_nb_and, Py_nb_inplace_and);
  add_pair<ops::kBitOr>(slots, Py_nb_or, Py_nb_inplace_or);
  add_pair<ops::kBitXor>(slots, Py_nb_xor, Py_nb_inplace_xor);
  add_pair<ops::kLShift>(slots, Py_nb_lshift, Py_nb_inplace_lshift);
  add_pair<ops::kRShift>(slots, Py_nb_rshift, Py_nb_inplace_rshift);
  return slots;
}

}  // namespace opforge::python
