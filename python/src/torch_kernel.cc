#include "torch_kernel.h"

#include <list>

#include "arguments.h"
#include "opforge/device/index_faults.h"
#include "opforge/dispatch/axis_order.h"
#include "opforge/dispatch/outputs.h"
#include "parts.h"

namespace opforge::python::torch {
namespace {

Values values_of(const nb::list& list) { return {PySequence_Fast_ITEMS(list.ptr()), list.size()}; }

// PyTorch's waits tell us nothing, so its users learn of a bad index at their next call.
void throw_earlier_errors() {
  if constexpr (OPFORGE_WITH_CUDA) throw_any_index_fault();
}

Device device_of(const Results& results) {
  for (const std::vector<Tensor>& list : results) {
    for (const Tensor& y : list) {
      if (y.defined()) return y.device();
    }
  }
  return Device::cpu();
}

// Collects the new tensors, as an op's schema returns them.
class Returned {
 public:
  void add(nb::object tensor) { tensors_.push_back(std::move(tensor)); }

  void end_output(bool is_list) {
    if (is_list) {
      nb::list items;
      for (const nb::object& tensor : tensors_) items.append(tensor);
      outputs_.push_back(std::move(items));
    } else {
      outputs_.push_back(std::move(tensors_[0]));
    }
    tensors_ = {};
  }

  nb::object finish() && {
    if (outputs_.size() <= 1) return outputs_.empty() ? nb::none() : std::move(outputs_[0]);
    nb::list items;
    for (const nb::object& output : outputs_) items.append(output);
    return nb::tuple(items);
  }

 private:
  SmallVector<nb::object, 2> tensors_;
  SmallVector<nb::object, 2> outputs_;
};

// Gives a shape-only target the memory of a new tensor of PyTorch's, which it returns.
nb::object give_their_memory(const Op& op, std::span<const Input> inputs, const TensorSpec& spec,
                             Tensor& target) {
  const DTypeInfo* dtype = target.dtype().info();
  std::optional<Handle> theirs;
  blaming(op, [&] { theirs.emplace(target, axis_order(op, inputs, spec, target.shape())); });
  target = theirs->view({std::span(&dtype, 1)}, /*is_written=*/true);
  return theirs->to_python();
}

// PyTorch cannot allocate outputs whose sizes are known only afterwards.
nb::object call_and_copy(const Op& op, std::span<const Input> inputs, std::span<const Attr> attrs) {
  Returned returned;
  const Results results = call(op, inputs, attrs);
  for (size_t k = 0; k < results.size(); ++k) {
    if (op.outputs[k].updates >= 0) continue;
    for (const Tensor& y : results[k]) returned.add(copied(y));
    returned.end_output(op.outputs[k].list);
  }
  return std::move(returned).finish();
}

// `wanted` is a backward op's list of flags, and else null.
nb::object call_into_theirs(const Op& op, std::span<const Input> inputs,
                            std::span<const Attr> attrs, Results& targets, PyObject* wanted) {
  Returned returned;
  SmallVector<Output, 4> outputs;
  Py_ssize_t flags = 0;
  for (size_t k = 0; k < targets.size(); ++k) {
    const TensorSpec& spec = op.outputs[k];
    outputs.push_back(spec.updates >= 0 ? Output::fresh(targets[k]) : Output::into(targets[k]));
    if (spec.updates >= 0) continue;
    for (size_t item = 0; item < targets[k].size(); ++item) {
      Tensor& target = targets[k][item];
      const bool has_flag = wanted != nullptr && inputs[spec.gradient_of][item].defined();
      if (has_flag && !nb::cast<bool>(nb::handle(wanted)[flags++])) target = Tensor();
      if (target.defined()) returned.add(give_their_memory(op, inputs, spec, target));
    }
    if (wanted == nullptr || k + 1 == targets.size())
      returned.end_output(spec.list || wanted != nullptr);
  }
  call(op, inputs, attrs, outputs);
  return std::move(returned).finish();
}

// One for each `with` that this thread is in.
thread_local std::list<WorkingOn> open_devices;

struct DeviceScope {
  Device device;
};

}  // namespace

Kernel::Kernel(const Descriptor& descriptor, nb::handle own_attrs, nb::handle note_writes)
    : descriptor_(descriptor),
      own_attrs_(nb::borrow(own_attrs)),
      note_writes_(nb::borrow(note_writes)) {
  for (const TensorSpec& output : op().outputs) {
    if (output.updates >= 0) updated_.push_back(output.updates);
  }
}

Tensor Kernel::input(size_t slot, const Handle& handle) const {
  const TensorSpec& spec = op().inputs[slot];
  const bool is_written =
      spec.updates >= 0 || std::count(updated_.begin(), updated_.end(), slot) > 0;
  Tensor x;
  blaming(op(), [&] {
    x = handle.view({op().types[spec.type].dtypes, descriptor_.catalogue.dtypes, known_dtypes()},
                    is_written);
  });
  // Such an input is a stand-in, whose strides must not decide a gradient's layout.
  return spec.shape_only && is_backward() ? x.without_data() : std::move(x);
}

void Kernel::note_writes(Values values) const {
  if (updated_.empty()) return;
  nb::list written;
  for (const int64_t slot : updated_) written.append(nb::handle(values[slot]));
  call_helper(note_writes_, written);
}

nb::object Kernel::run(Values values, const Handles& handles) const {
  const size_t count = op().inputs.size();
  SmallVector<Tensor, 4> tensors;
  tensors.reserve(handles.size());
  SmallVector<Input, 4> inputs;
  for (size_t slot = 0; slot < count; ++slot) {
    const bool is_absent = values[slot] == Py_None;
    if (is_absent && !op().inputs[slot].optional)
      fail<TypeError>(op().name, ": ", op().inputs[slot].name, " is missing");
    const size_t first = tensors.size();
    each_tensor(values[slot],
                [&](PyObject* /*x*/) { tensors.push_back(input(slot, handles[tensors.size()])); });
    inputs.push_back(is_absent ? one(kNoTensor)
                               : Input(tensors.data() + first, tensors.size() - first));
  }
  Arguments arguments(op());
  for (size_t i = 0; i < op().attrs.size(); ++i)
    arguments.add_attr(op().attrs[i], values[count + i]);
  throw_earlier_errors();
  Results targets = infer(op(), inputs, arguments.attrs());
  const WorkingOn working(device_of(targets));
  note_writes(values);
  if (op().data_dependent) return call_and_copy(op(), inputs, arguments.attrs());
  return call_into_theirs(op(), inputs, arguments.attrs(), targets,
                          is_backward() ? values.back() : nullptr);
}

nb::object Kernel::compute(Values values, const Handles& handles) const {
  try {
    if (own_attrs_.is_none()) return run(values, handles);
    nb::list given;
    for (PyObject* value : values) given.append(nb::handle(value));
    return run(values_of(nb::cast<nb::list>(call_helper(own_attrs_, given))), handles);
  } catch (const MemoryError& error) {
    PyErr_SetString(out_of_memory.ptr(), error.what());
    throw nb::python_error();
  }
}

nb::object Kernel::compute(const nb::list& values) const {
  Handles handles;
  for (PyObject* value : values_of(values).first(op().inputs.size()))
    each_tensor(value, [&](PyObject* x) { handles.emplace_back(x); });
  return compute(values_of(values), handles);
}

}  // namespace opforge::python::torch

namespace opforge::python {

void bind_torch(nb::module_& module) {
  module.def("connect_torch",
             [](nb::handle address_of, nb::handle counterpart, nb::handle out_of_memory) {
               torch::connect(address_of, counterpart);
               torch::out_of_memory = out_of_memory.inc_ref();
             });
  nb::class_<torch::Kernel>(module, "TorchKernel")
      .def(nb::init<const Descriptor&, nb::handle, nb::handle>(), nb::arg(), nb::arg().none(),
           nb::arg())
      .def("compute", nb::overload_cast<const nb::list&>(&torch::Kernel::compute, nb::const_));
  nb::class_<torch::DeviceScope>(module, "TorchDevice")
      .def("__init__",
           [](torch::DeviceScope* self, nb::handle device) {
             new (self) torch::DeviceScope{to_device_value(device)};
           })
      .def("__enter__",
           [](const torch::DeviceScope& self) {
             torch::throw_earlier_errors();
             torch::open_devices.emplace_back(self.device);
           })
      .def("__exit__", [](const torch::DeviceScope& /*self*/, const nb::args& /*exception*/) {
        torch::open_devices.pop_back();
      });
  module.def("borrow_from_torch", [](nb::handle x, const Catalogue& own, bool is_written) {
    return wrap(torch::Handle(x).view({own.dtypes, known_dtypes()}, is_written));
  });
  module.def("copy_to_torch", torch::copied);
  torch::bind_eager_calls(module);
}

}  // namespace opforge::python
