// A call of an op, from Python's values.
#pragma once

#include <forward_list>

#include "objects.h"
#include "opforge/dispatch/call.h"
#include "opforge/dispatch/operands.h"

namespace opforge::python {

// A word points into the object.
Attr read_attr(const Op& op, const AttrSpec& spec, PyObject* value);

class Arguments {
 public:
  explicit Arguments(const Op& op) : op_(op), operands_(op) {}

  // Inputs and attributes each come in order, and their objects must outlive this one.

  // Takes a tensor, a number or a NumPy array, and returns false for anything else.
  bool try_add_operand(PyObject* value) {
    const Tensor* tensor = as_tensor(value);
    if (tensor == nullptr) return try_add_other(value);
    operands_.add(Input(tensor, 1));
    return true;
  }
  // For these two, null takes the default.
  void add_input(const TensorSpec& spec, PyObject* value);
  void add_attr(const AttrSpec& spec, PyObject* value);

  // An input that is no Python object. An optional one that is absent is an undefined tensor.
  void add_tensors(std::vector<Tensor> tensors) {
    operands_.add(lists_.emplace_front(std::move(tensors)));
  }

  std::span<const Input> inputs() { return operands_.finish(Operands::kRefuse); }
  std::span<const Attr> attrs() const { return attrs_; }

  nb::object call();
  // `out` has the form of the op's result.
  void call_into(PyObject* out);

 private:
  bool try_add_other(PyObject* value);
  Input tensors_of(const TensorSpec& spec, PyObject* value);

  const Op& op_;
  Operands operands_;
  SmallVector<Attr, 4> attrs_;
  std::forward_list<std::vector<Tensor>> lists_;
};

}  // namespace opforge::python
