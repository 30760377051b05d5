#include "arguments.h"

#include "opforge/dispatch/recorder.h"

namespace opforge::python {
namespace {

nb::object checked(PyObject* result) {
  if (result == nullptr) throw nb::python_error();
  return nb::steal(result);
}

// Reads one argument, and names it in errors.
class Reader {
 public:
  Reader(const Op& op, const char* name) : op_(op), name_(name) {}

  template <class Exception = TypeError>
  [[noreturn]] void refuse(const char* wanted, PyObject* value) const {
    refuse_unknown_size(value);
    fail<Exception>(op_.name, ": ", name_, " must be ", wanted, ", not ",
                    value == Py_None ? "None" : type_of(value));
  }

  Scalar whole_number(PyObject* value) const {
    int overflow = 0;
    const int64_t number = PyLong_AsLongLongAndOverflow(value, &overflow);
    if (overflow == 0) return number;
    const uint64_t large = PyLong_AsUnsignedLongLong(value);
    if (PyErr_Occurred() == nullptr) return large;
    PyErr_Clear();
    fail<OverflowError>(op_.name, ": ", name_, " does not fit 64 bits");
  }

  // Of Python's own types.
  std::optional<Scalar> plain_number(PyObject* value) const {
    if (PyFloat_Check(value)) return PyFloat_AS_DOUBLE(value);
    if (PyBool_Check(value)) return value == Py_True;
    return PyLong_Check(value) ? std::optional(whole_number(value)) : std::nullopt;
  }

  // NumPy's scalars, and tensors of rank 0, give Python's through `item`.
  Scalar number(PyObject* value, const char* wanted) const {
    std::optional<Scalar> found = plain_number(value);
    if (found) return *found;
    if (const Tensor* x = as_tensor(value); x != nullptr && Recorder::is_taped(*x)) {
      fail<TypeError>(op_.name, ": ", name_, " is an attribute, so no gradient can reach this ", *x,
                      "; pass stop_gradient(", name_, ") if that is what you want");
    }
    if (nb::getattr(value, "ndim", nb::none()).equal(nb::int_(0))) {
      found = plain_number(nb::handle(value).attr("item")().ptr());
    }
    if (!found && PyIndex_Check(value) != 0 && !nb::hasattr(value, "ndim")) {
      refuse_unknown_size(value);
      found = whole_number(checked(PyNumber_Index(value)).ptr());
    }
    if (!found) refuse(wanted, value);
    return *found;
  }

  int64_t integer(PyObject* value, const char* wanted) const {
    const Scalar found = number(value, wanted);
    if (found.kind() == Kind::kUint)
      fail<OverflowError>(op_.name, ": ", name_, " does not fit 64 bits");
    if (found.kind() != Kind::kInt) refuse(wanted, value);
    return found.as<int64_t>();
  }

  // A copy, which stays as it is whatever reading its items does.
  nb::tuple items(PyObject* value, const char* wanted) const {
    if (!is_sequence(value)) refuse(wanted, value);
    return nb::tuple(nb::handle(value));
  }

  Ints integers(PyObject* value, const char* wanted) const {
    if (!is_sequence(value)) return {integer(value, wanted)};
    Ints result;
    for (const nb::handle item : items(value, wanted))
      result.push_back(integer(item.ptr(), wanted));
    return result;
  }

  Pairs pairs(PyObject* value) const {
    const char* wanted = "a sequence of pairs of integers";
    Pairs result;
    for (const nb::handle item : items(value, wanted)) {
      const Ints pair = integers(items(item.ptr(), wanted).ptr(), wanted);
      if (pair.size() != 2)
        fail<ValueError>(op_.name, ": ", name_, " must be ", wanted, ", but holds ", pair);
      result.emplace_back(pair[0], pair[1]);
    }
    return result;
  }

  Floats floats(PyObject* value) const {
    const char* wanted = "a number or a sequence of numbers";
    if (!is_sequence(value)) return {number(value, wanted).as<double>()};
    Floats result;
    for (const nb::handle item : items(value, wanted))
      result.push_back(number(item.ptr(), wanted).as<double>());
    return result;
  }

  Attr attr(const AttrSpec& spec, PyObject* value) const {
    if (!spec.words.empty() && PyUnicode_Check(value)) return word(value);
    switch (spec.type) {
      case AttrType::kFloats:
        return floats(value);
      case AttrType::kBool:
        return number(value, "a bool");
      case AttrType::kInt:
        return Scalar(integer(value, "an integer"));
      case AttrType::kFloat:
      case AttrType::kScalar:
        return number(value, "a number");
      case AttrType::kInts:
        return integers(value, "an integer or a sequence of integers");
      case AttrType::kPairs:
        return pairs(value);
      case AttrType::kDType:
        if (!nb::isinstance<DType>(value)) refuse("a dtype such as opforge.float32", value);
        return nb::cast<DType>(nb::handle(value));
      case AttrType::kDevice:
        return to_device_value(value);
      default:
        return word(value);
    }
  }

 private:
  void refuse_unknown_size(PyObject* value) const {
    if (!nb::isinstance(value, helpers.unknown_size)) return;
    const std::string message = text(op_.name, ": ", name_, " cannot be an unknown size");
    PyErr_SetString(helpers.unknown_size_error.ptr(), message.c_str());
    throw nb::python_error();
  }

  static bool is_sequence(PyObject* value) {
    if (PyTuple_Check(value) || PyList_Check(value)) return true;
    if (PyUnicode_Check(value) || PyBytes_Check(value) || PyLong_Check(value)) return false;
    const nb::object ndim = nb::getattr(value, "ndim", nb::none());
    return ndim.is_none() ? PySequence_Check(value) != 0 : !ndim.equal(nb::int_(0));
  }

  std::string_view word(PyObject* value) const {
    if (!PyUnicode_Check(value)) refuse("a str", value);
    Py_ssize_t size = 0;
    const char* letters = PyUnicode_AsUTF8AndSize(value, &size);
    if (letters == nullptr) throw nb::python_error();
    return {letters, static_cast<size_t>(size)};
  }

  const Op& op_;
  const char* name_;
};

// A tensor, or a NumPy array or scalar as one.
std::optional<Tensor> tensor_from(PyObject* value) {
  if (const Tensor* tensor = as_tensor(value)) return *tensor;
  if (!nb::hasattr(value, "__array_interface__")) return std::nullopt;
  return *as_tensor(call_helper(helpers.as_tensor, nb::handle(value)).ptr());
}

nb::object wrap_output(const TensorSpec& spec, std::vector<Tensor>& tensors) {
  if (!spec.list) return wrap(std::move(tensors[0]));
  nb::list items;
  for (Tensor& tensor : tensors) items.append(wrap(std::move(tensor)));
  return nb::tuple(items);
}

}  // namespace

Attr read_attr(const Op& op, const AttrSpec& spec, PyObject* value) {
  return Reader(op, spec.name).attr(spec, value);
}

bool Arguments::try_add_other(PyObject* value) {
  if (const std::optional<Scalar> number = Reader(op_, "an operand").plain_number(value)) {
    operands_.add(*number);
    return true;
  }
  std::optional<Tensor> tensor = tensor_from(value);
  if (tensor) operands_.add(lists_.emplace_front(1, std::move(*tensor)));
  return tensor.has_value();
}

void Arguments::add_input(const TensorSpec& spec, PyObject* value) {
  const Reader reader(op_, spec.name);
  if (spec.optional && (value == nullptr || value == Py_None)) return operands_.add(one(kNoTensor));
  if (!spec.list) {
    if (!try_add_operand(value)) reader.refuse("a tensor or a number", value);
    return;
  }
  const char* wanted = "a sequence of tensors";
  std::vector<Tensor>& tensors = lists_.emplace_front();
  for (const nb::handle item : reader.items(value, wanted)) {
    std::optional<Tensor> tensor = tensor_from(item.ptr());
    if (!tensor) reader.refuse(wanted, item.ptr());
    tensors.push_back(std::move(*tensor));
  }
  operands_.add(tensors);
}

void Arguments::add_attr(const AttrSpec& spec, PyObject* value) {
  if (value == nullptr) return attrs_.push_back(spec.default_value(spec));
  if (value == Py_None && spec.optional) return attrs_.push_back(Attr());
  attrs_.push_back(read_attr(op_, spec, value));
  if (spec.type == AttrType::kDevice) operands_.set_device(std::get<Device>(attrs_.back()));
}

nb::object Arguments::call() {
  if (op_.outputs.size() == 1 && !op_.outputs[0].list) {
    Tensor result;
    const Output output = Output::fresh(result);
    opforge::call(op_, inputs(), attrs_, {&output, 1});
    return wrap(std::move(result));
  }
  Results results = opforge::call(op_, inputs(), attrs_);
  if (results.size() == 1) return wrap_output(op_.outputs[0], results[0]);
  nb::list items;
  for (size_t k = 0; k < results.size(); ++k) items.append(wrap_output(op_.outputs[k], results[k]));
  return nb::tuple(items);
}

Input Arguments::tensors_of(const TensorSpec& spec, PyObject* value) {
  const Reader reader(op_, "out");
  const auto tensor = [&](PyObject* item) -> const Tensor& {
    if (as_tensor(item) == nullptr) reader.refuse("made of tensors", item);
    return *as_tensor(item);
  };
  if (!spec.list) return one(tensor(value));
  std::vector<Tensor>& tensors = lists_.emplace_front();
  for (const nb::handle item : reader.items(value, "a sequence of tensors"))
    tensors.push_back(tensor(item.ptr()));
  return tensors;
}

void Arguments::call_into(PyObject* out) {
  SmallVector<Output, 4> outputs;
  nb::object parts;
  if (op_.outputs.size() == 1) {
    outputs.push_back(Output::into(tensors_of(op_.outputs[0], out)));
  } else {
    parts = Reader(op_, "out").items(out, "a tuple with one entry for each output");
    if (nb::len(parts) != op_.outputs.size()) {
      fail<TypeError>(op_.name, ": out must have ", op_.outputs.size(), " entries, not ",
                      nb::len(parts));
    }
    for (const nb::handle part : parts)
      outputs.push_back(Output::into(tensors_of(op_.outputs[outputs.size()], part.ptr())));
  }
  opforge::call(op_, inputs(), attrs_, outputs);
}

}  // namespace opforge::python
