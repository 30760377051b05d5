#include "opforge/dispatch/outputs.h"

#include "opforge/core/overlap.h"
#include "opforge/rules/values.h"

namespace opforge {
namespace {

void check_updated(const Call& call, size_t index, const Shape& shape) {
  const int updated = call.op.outputs[index].updates;
  const TensorSpec& spec = call.op.inputs[updated];
  const Tensor& target = call.input(updated);
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (call.op.inputs[i].type != spec.type) continue;
    for (const Tensor& other : call.inputs[i]) {
      if (!other.defined() || other.dtype() == target.dtype() || is_unrounded(other.dtype()))
        continue;
      fail<TypeError>(spec.name, " is updated in place, so ", call.op.inputs[i].name, " must be ",
                      target.dtype(), " too, not ", other.dtype());
    }
  }
  if (rule::equal(shape, target.shape()).is_false()) {
    fail<ValueError>(spec.name, " is updated in place, so it must have the shape ", shape, ", not ",
                     target.shape());
  }
}

void check_fits(const char* name, const Tensor& expected, const Tensor& given) {
  if (!given.defined()) fail<ValueError>("the output ", name, " has no memory: it is ", given);
  if (given.dtype() != expected.dtype()) {
    fail<TypeError>("the output ", name, " must be ", expected.dtype(), ", not ", given.dtype());
  }
  if (rule::equal(given.shape(), expected.shape()).is_false()) {
    fail<ValueError>("the output ", name, " must have the shape ", expected.shape(), ", not ",
                     given.shape());
  }
  if (given.device() != expected.device()) {
    fail<ValueError>("the output ", name, " must be on ", expected.device(), ", not ",
                     given.device());
  }
}

}  // namespace

void apply_rule(const Call& call, OutputShapes& shapes) {
  call.op.rule(call, shapes);
  for (size_t k = 0; k < shapes.size(); ++k) {
    if (call.op.outputs[k].updates >= 0) check_updated(call, k, shapes[k][0]);
  }
}

Tensor describe_output(const Call& call, size_t index, size_t item, const Shape& shape) {
  const TensorSpec& spec = call.op.outputs[index];
  const bool is_gradient = spec.gradient_of >= 0;
  const DType dtype =
      is_gradient ? call.inputs[spec.gradient_of][item].dtype() : call.types[spec.type];
  if (is_gradient && !(dtype.defined() && dtype.is_float())) return {};
  const auto device = call.op.output_device;
  return Tensor::shape_only(shape, dtype, device != nullptr ? device(call) : call.device);
}

Results describe_outputs(const Call& call, const OutputShapes& shapes) {
  Results results(shapes.size());
  for (size_t k = 0; k < results.size(); ++k) {
    for (const Shape& shape : shapes[k]) {
      results[k].push_back(describe_output(call, k, results[k].size(), shape));
    }
  }
  return results;
}

Input written_by(const TensorSpec& spec, std::span<const Input> inputs, const Output& output) {
  return spec.updates >= 0 && !output.is_given ? inputs[spec.updates] : output.given;
}

void check_requests(const Op& op, std::span<const Output> outputs) {
  if (outputs.size() != op.outputs.size()) {
    fail<TypeError>("has ", op.outputs.size(), " outputs, not ", outputs.size());
  }
  for (size_t k = 0; k < outputs.size(); ++k) {
    const TensorSpec& spec = op.outputs[k];
    if (!outputs[k].is_given && !outputs[k].is_fresh() && spec.gradient_of < 0) {
      fail<TypeError>("the output ", spec.name, " cannot be skipped");
    }
    if (spec.list && outputs[k].tensor != nullptr) {
      fail<TypeError>("the output ", spec.name, " is a list");
    }
  }
}

void check_fits(const TensorSpec& spec, std::span<const Tensor> expected, Input given) {
  if (given.size() != expected.size()) {
    fail<ValueError>("the output ", spec.name, " has ", expected.size(), " tensors, not ",
                     given.size());
  }
  for (size_t item = 0; item < given.size(); ++item) {
    if (spec.gradient_of >= 0 && !given[item].defined()) continue;
    check_fits(spec.name, expected[item], given[item]);
  }
}

void check_writable(const Tensor& target, const char* role, std::string_view name) {
  if (target.storage() == nullptr) fail<ValueError>(role, name, " has no memory: it is ", target);
  if (target.is_read_only()) fail<ValueError>(role, name, " is read-only");
  if (target.storage()->is_saved()) {
    fail<ValueError>(role, name,
                     " is saved for a gradient, and cannot be written before that is taken");
  }
  if (target.has_data() && may_overlap_itself(target)) {
    fail<ValueError>("elements of ", role, name, " share memory: its shape is ", target.shape(),
                     " and its strides are ", target.strides());
  }
}

void Output::take(std::span<Tensor> values) const {
  if (tensor != nullptr) *tensor = std::move(values[0]);
  if (list != nullptr)
    list->assign(std::move_iterator(values.begin()), std::move_iterator(values.end()));
}

}  // namespace opforge
