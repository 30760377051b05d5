// Calls by descriptor, for adapters. `values` has one entry for each input, then for each
// attribute. Results come as one list for each output, with None for a gradient that does not
// exist.
#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "arguments.h"
#include "catalogues.h"
#include "opforge/dispatch/axis_order.h"
#include "parts.h"

namespace opforge::python {
namespace {

// For each output its tensors, with None for a gradient that is not wanted.
using Targets = std::vector<std::vector<std::optional<Tensor>>>;

class GivenValues : public Arguments {
 public:
  GivenValues(const Op& op, const nb::list& values) : Arguments(op) {
    if (values.size() != op.inputs.size() + op.attrs.size())
      fail<TypeError>(op.name, ": ", values.size(), " values are not one for each parameter");
    size_t slot = 0;
    for (const TensorSpec& input : op.inputs) add_input(input, values[slot++].ptr());
    for (const AttrSpec& attr : op.attrs) add_attr(attr, values[slot++].ptr());
  }
};

nb::list wrap_results(Results results) {
  nb::list outputs;
  for (std::vector<Tensor>& output : results) {
    nb::list tensors;
    for (Tensor& tensor : output) tensors.append(wrap(std::move(tensor)));
    outputs.append(tensors);
  }
  return outputs;
}

nb::list infer_call(const Descriptor& descriptor, const nb::list& values) {
  GivenValues given(descriptor.op, values);
  return wrap_results(infer(descriptor.op, given.inputs(), given.attrs()));
}

// `wanted` says of each output whether to compute it.
nb::list call_for(const Descriptor& descriptor, const nb::list& values,
                  const std::vector<bool>& wanted) {
  GivenValues given(descriptor.op, values);
  Results results(wanted.size());
  SmallVector<Output, 4> outputs;
  for (size_t k = 0; k < wanted.size(); ++k)
    outputs.push_back(wanted[k] ? Output::fresh(results[k]) : Output::skip());
  call(descriptor.op, given.inputs(), given.attrs(), outputs);
  return wrap_results(std::move(results));
}

// A kernel whose shapes are those of its targets. The caller has run the op's own rule on one
// sample of a batch, and knows that the kernel serves all of them at once.
struct Widened : Op {
  Widened(const Op& op, const Results& own)
      : Op(op.compiled != nullptr ? op.compiled(op) : op), targets(own) {
    keeps_shape = false;
    rule = [](const Call& call, OutputShapes& shapes) {
      const Results& lists = static_cast<const Widened&>(call.op).targets;
      for (size_t k = 0; k < lists.size(); ++k) {
        const int source = call.op.outputs[k].gradient_of;
        shapes.emplace_back().push_back((source >= 0 ? call.input(source) : lists[k][0]).shape());
      }
    };
  }

  const Results& targets;
};

void call_into(const Descriptor& descriptor, const nb::list& values, const Targets& targets,
               bool is_widened) {
  GivenValues given(descriptor.op, values);
  Results tensors(targets.size());
  SmallVector<Output, 4> outputs;
  for (size_t k = 0; k < targets.size(); ++k) {
    for (const std::optional<Tensor>& y : targets[k]) tensors[k].push_back(y.value_or(Tensor()));
    outputs.push_back(Output::into(tensors[k]));
  }
  const auto run = [&](const Op& op) { call(op, given.inputs(), given.attrs(), outputs); };
  is_widened ? run(Widened(descriptor.op, tensors)) : run(descriptor.op);
}

// An input's shape and strides.
using Layout = std::pair<std::vector<int64_t>, std::vector<int64_t>>;

// As `axis_order`, for inputs that have no memory. An absent or unread one has no layout.
std::optional<std::vector<int64_t>> order_of_output(
    const Descriptor& descriptor, const std::vector<std::vector<std::optional<Layout>>>& layouts,
    size_t output, const std::vector<int64_t>& shape) {
  const auto ints = [](const std::vector<int64_t>& own) { return Ints(own.begin(), own.end()); };
  Results inputs;
  for (const auto& list : layouts) {
    inputs.emplace_back();
    for (const std::optional<Layout>& x : list) {
      inputs.back().push_back(
          x ? Tensor::borrow(&inputs, dtype_of<bool>(), ints(x->first), ints(x->second))
            : Tensor());
    }
  }
  const Op& op = descriptor.op;
  const std::optional<Ints> order =
      axis_order(op, as_inputs(inputs), op.outputs[output], ints(shape));
  return order ? std::optional(std::vector(order->begin(), order->end())) : std::nullopt;
}

}  // namespace

void bind_untyped_calls(nb::module_& module) {
  module.def("call", call_for);
  module.def("call_into", call_into);
  module.def("infer_call", infer_call);
  module.def("axis_order", order_of_output);
}

}  // namespace opforge::python
