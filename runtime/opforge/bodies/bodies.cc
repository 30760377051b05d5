#include "opforge/bodies/bodies.h"

#include "opforge/core/views.h"
#include "opforge/dispatch/operands.h"
#include "opforge/dispatch/recorder.h"
#include "opforge/dispatch/transfer.h"

namespace opforge::body {
namespace {

Shape without_ones(const Shape& shape) {
  Shape result;
  std::copy_if(shape.begin(), shape.end(), std::back_inserter(result),
               [](int64_t size) { return size != 1; });
  return result;
}

bool is_known(const Shape& shape) {
  return std::find(shape.begin(), shape.end(), kUnknown) == shape.end();
}

}  // namespace

void check_map(const Call& call, size_t inputs, const OutputShapes& shapes) {
  const Shape& shape = shapes[0][0];
  for (size_t i = 0; i < inputs; ++i) {
    if (!broadcasts_to(call.inputs[i][0].shape(), shape)) {
      fail<ValueError>(call.op.inputs[i].name, " has the shape ", call.inputs[i][0].shape(),
                       ", which does not broadcast to the output's, ", shape);
    }
  }
  for (size_t k = 1; k < shapes.size(); ++k) {
    if (rule::equal(shapes[k][0], shape).is_false()) {
      fail<ValueError>("the shape rule gives an element-wise kernel both ", shape, " and ",
                       shapes[k][0]);
    }
  }
}

void check_output(const char* name, const Shape& shape, const Shape& expected) {
  if (is_known(shape) && is_known(expected) && without_ones(shape) != without_ones(expected)) {
    fail<ValueError>("the shape rule gives ", name, " the shape ", shape,
                     ", but the kernel gives it ", expected);
  }
}

void check_reduced(const Call& call, int input, const Shape& kept) {
  if (!broadcasts_to(call.input(input).shape(), kept)) {
    fail<ValueError>(call.op.inputs[input].name, " lines up as ", call.input(input).shape(),
                     ", which does not broadcast to the reduced shape ", kept);
  }
}

void check_stored(const Call& call, int attr, DType dtype) {
  const Scalar* number = std::get_if<Scalar>(&call.attrs[attr]);
  if (number == nullptr || number->kind() == Kind::kFloat || in_range(*number, dtype)) return;
  fail<OverflowError>(call.op.attrs[attr].name, " is ", *number, ", which is out of range for ",
                      dtype);
}

DType widening(std::initializer_list<Scalar> numbers, std::initializer_list<DType> dtypes) {
  for (const DType dtype : dtypes) {
    for (const Scalar number : numbers) {
      if (dtype.bytes() < 8 && !in_range(number, dtype)) return dtype_of<int64_t>();
    }
  }
  return dtype_of<bool>();
}

double highest(DType dtype) {
  if (dtype.is_float()) return finfo(dtype).max;
  return visit_machine_type(dtype.repr(), [](auto type) {
    return static_cast<double>(opforge::highest<decltype(type)>());
  });
}

Shape elements_of(const Call& call, size_t inputs) {
  Shape shape = call.input(0).shape();
  for (size_t i = 1; i < inputs; ++i) broadcast_with(shape, call.inputs[i][0].shape());
  return shape;
}

const Tensor& saved_value(const Call& call, int input, size_t item, const Shape& kept) {
  const Input saved = call.inputs[input];
  if (item >= saved.size() || saved[item].shape() != kept) {
    fail<ValueError>("the saved values are not those of a call with these shapes");
  }
  return saved[item];
}

Tensor lined_up(const Tensor& tensor, const Shape& shape) {
  return views::reshape(tensor, shape).value();
}

int64_t count(const Shape& elements, const std::optional<Ints>& axes) {
  const uint32_t mask = axes ? axis_mask(*axes, elements.size()) : ~0U;
  int64_t result = 1;
  for (size_t axis = 0; axis < elements.size(); ++axis) {
    result *= (mask >> axis & 1) != 0 ? elements[axis] : 1;
  }
  return result;
}

const Tensor* unless_summed(const Tensor& gradient, const Shape& elements) {
  return gradient.defined() && gradient.size() == element_count(elements) ? &gradient : nullptr;
}

std::vector<Tensor> evaluate(Expression expression, size_t count) {
  std::vector<Tensor> values = expression();
  if (values.size() != count) {
    fail<ValueError>("the gradient expression gives ", values.size(), " tensors for ", count);
  }
  return values;
}

void deliver(std::span<Tensor> gradients, Expression expression) {
  if (std::none_of(gradients.begin(), gradients.end(),
                   [](const Tensor& gradient) { return gradient.size() > 0; })) {
    for (Tensor& gradient : gradients) {
      if (gradient.defined()) give_memory(gradient);
    }
    return;
  }
  const std::vector<Tensor> values = evaluate(expression, gradients.size());
  for (size_t item = 0; item < values.size(); ++item) {
    Tensor& gradient = gradients[item];
    const Tensor& value = values[item];
    if (!gradient.defined()) continue;
    if (!gradient.has_data() && gradient.shape() == value.shape() &&
        gradient.dtype() == value.dtype()) {
      gradient = value;
      continue;
    }
    give_memory(gradient);
    const Shape elements = rule::broadcast(value.shape(), gradient.shape());
    if (is_summed(gradient, elements)) {
      kernels::reduce(Combiner::kSum, source(value), elements, gradient);
    } else {
      kernels::copy(gradient, value);
    }
  }
}

std::vector<Tensor> apply(const Call& caller, const Op& op, std::initializer_list<Operand> inputs,
                          std::initializer_list<Attr> attrs) {
  return apply_last(caller, op, inputs, attrs, {});
}

std::vector<Tensor> apply_last(const Call& caller, const Op& op,
                               std::initializer_list<Operand> inputs,
                               std::initializer_list<Attr> attrs,
                               std::initializer_list<int> outputs) {
  Operands operands(op, caller.device);
  for (const Operand& input : inputs) {
    std::visit([&](const auto& value) { operands.add(value); }, input);
  }
  const std::span<const Input> tensors = operands.finish(Operands::kWiden);
  const auto has_memory = [&](int k) { return k >= 0 && caller.output(k).has_data(); };
  if (caller.outputs.empty() || Recorder::innermost() != nullptr ||
      std::none_of(outputs.begin(), outputs.end(), has_memory)) {
    return flattened(call(op, tensors, attrs));
  }
  std::vector<Tensor> results = flattened(infer(op, tensors, attrs));
  SmallVector<Output, 4> places;
  for (Tensor& result : results) {
    const int k = outputs.begin()[places.size()];
    const bool fits = has_memory(k) && caller.output(k).dtype() == result.dtype() &&
                      caller.output(k).size() == result.size();
    const auto view = fits ? views::reshape(caller.output(k), result.shape()) : std::nullopt;
    if (view) result = *view;
    places.push_back(view ? Output::into(one(result)) : Output::fresh(result));
  }
  call(op, tensors, attrs, places);
  return results;
}

}  // namespace opforge::body
