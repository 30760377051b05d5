// Calls by descriptor, for adapters. `values` has one entry for each input, then for each
// attribute. Results come as one list for each output, with None for a gradient that does not
// exist.
#include "arguments.h"
#include "catalogues.h"
#include "dlpack.h"
#include "opforge/device/index_faults.h"
#include "parts.h"

namespace opforge::python {
namespace {

template <class AddInput>
void add_values(const Op& op, const nb::list& values, Arguments& arguments, AddInput add_input) {
  if (values.size() != op.inputs.size() + op.attrs.size())
    fail<TypeError>(op.name, ": ", values.size(), " values are not one for each parameter");
  size_t slot = 0;
  for (const TensorSpec& input : op.inputs) add_input(input, values[slot++]);
  for (const AttrSpec& attr : op.attrs) arguments.add_attr(attr, values[slot++].ptr());
}

// Another library's waits tell us nothing, so its users learn of a bad index at their next call.
void throw_earlier_errors() {
  if constexpr (OPFORGE_WITH_CUDA) throw_any_index_fault();
}

using Evaluate = Results (*)(const Op&, std::span<const Input>, std::span<const Attr>);

template <Evaluate evaluate>
nb::list with_own_tensors(const Descriptor& descriptor, const nb::list& values) {
  Arguments arguments(descriptor.op);
  add_values(descriptor.op, values, arguments,
             [&](const TensorSpec& spec, nb::handle x) { arguments.add_input(spec, x.ptr()); });
  nb::list results;
  for (std::vector<Tensor>& output :
       evaluate(descriptor.op, arguments.inputs(), arguments.attrs())) {
    nb::list tensors;
    for (Tensor& tensor : output) tensors.append(wrap(std::move(tensor)));
    results.append(tensors);
  }
  return results;
}

// Runs an op on another library's tensors, and into them. `to_capsule(x)` exports one, and
// `allocate(shape, dtype)` makes one, or gives None for a gradient that is not wanted.
class LentCall {
 public:
  LentCall(const Descriptor& descriptor, nb::handle to_capsule, nb::handle allocate)
      : descriptor_(descriptor), to_capsule_(to_capsule), allocate_(allocate) {}

  // An output that updates an input is left out of the results.
  nb::list run(const nb::list& values) const {
    const Op& op = descriptor_.op;
    Arguments arguments(op);
    add_values(op, values, arguments, [&](const TensorSpec& spec, nb::handle value) {
      arguments.add_tensors(borrow_input(spec, value));
    });
    const std::span<const Input> inputs = arguments.inputs();
    Results targets = infer(op, inputs, arguments.attrs());
    SmallVector<Output, 4> outputs;
    nb::list results;
    for (size_t k = 0; k < targets.size(); ++k) {
      const bool updates = op.outputs[k].updates >= 0;
      if (!updates) results.append(allocate_all(targets[k]));
      outputs.push_back(updates ? Output::fresh(targets[k]) : Output::into(targets[k]));
    }
    call(op, inputs, arguments.attrs(), outputs);
    return results;
  }

 private:
  std::vector<Tensor> borrow_input(const TensorSpec& spec, nb::handle value) const {
    if (value.is_none() && !spec.optional)
      fail<TypeError>(descriptor_.op.name, ": ", spec.name, " is missing");
    if (value.is_none()) return {Tensor()};
    const auto borrow = [&](nb::handle x) {
      return from_capsule(to_capsule_(x), {descriptor_.op.types[spec.type].dtypes,
                                           descriptor_.catalogue.dtypes, known_dtypes()});
    };
    if (!spec.list) return {borrow(value)};
    std::vector<Tensor> tensors;
    for (const nb::handle item : value) tensors.push_back(borrow(item));
    return tensors;
  }

  // Gives each shape-only tensor the memory of a new one of the other library's.
  nb::list allocate_all(std::vector<Tensor>& targets) const {
    nb::list objects;
    for (Tensor& target : targets) {
      const DTypeInfo* dtype = target.dtype().info();
      const nb::object object = allocate_(wrap_shape(target.shape()),
                                          target.defined() ? wrap(target.dtype()) : nb::none());
      target =
          object.is_none() ? Tensor() : from_capsule(to_capsule_(object), {std::span(&dtype, 1)});
      objects.append(object);
    }
    return objects;
  }

  const Descriptor& descriptor_;
  nb::handle to_capsule_;
  nb::handle allocate_;
};

}  // namespace

void bind_untyped_calls(nb::module_& module) {
  module.def("call", [](const Descriptor& descriptor, const nb::list& values) {
    throw_earlier_errors();
    return with_own_tensors<call>(descriptor, values);
  });
  module.def("infer_call", with_own_tensors<infer>);
  module.def("call_lent", [](const Descriptor& descriptor, const nb::list& values,
                             nb::handle to_capsule, nb::handle allocate) {
    throw_earlier_errors();
    return LentCall(descriptor, to_capsule, allocate).run(values);
  });
}

}  // namespace opforge::python
