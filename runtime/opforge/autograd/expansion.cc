#include "opforge/autograd/expansion.h"

#include "opforge/autograd/basic_ops.h"
#include "opforge/dispatch/operands.h"
#include "opforge/dispatch/transfer.h"

namespace opforge::expansion {
namespace {

using autograd::converted;
using autograd::kBasicOps;

Tensor broadcast_like(const Tensor& x, const Tensor& like) {
  return apply(kBasicOps.broadcast_like, {x, like});
}

// `value`, broadcast with `input` and then summed to its shape and dtype.
Tensor gradient_for(const Tensor& input, const Tensor& value) {
  const Tensor spread = broadcast_like(converted(value, gradient_type(value.dtype())), input);
  const Input inputs[] = {one(input), one(spread), one(spread)};
  return call(*kBasicOps.broadcast_like.backward, inputs, {})[0][0];
}

// By ops. A tensor that is only a shape stands as zeros, which no step reads.
Tensor with_new_axis(const Tensor& x, int64_t axis) {
  const Tensor whole =
      x.storage() != nullptr ? x : broadcast_like(scalar_tensor(0, x.dtype(), x.device()), x);
  return apply(kBasicOps.expand_dims, {whole}, {Scalar(axis)});
}

// Calls `op` with the same arguments, for some of the call's outputs.
void call_for(const Call& call, const Op& op, FunctionRef<bool(int)> is_wanted) {
  Results results(call.outputs.size());
  std::vector<Output> outputs;
  outputs.reserve(results.size());
  for (int k = 0; k < std::ssize(results); ++k) {
    outputs.push_back(is_wanted(k) ? Output::fresh(results[k]) : Output::skip());
  }
  opforge::call(op, call.inputs, call.attrs, outputs);
  for (size_t k = 0; k < results.size(); ++k) {
    std::move(results[k].begin(), results[k].end(), call.outputs[k].begin());
  }
}

class Evaluator {
 public:
  Evaluator(const Call& call, const Program& program)
      : call_(call), program_(program), values_(program.steps.size()) {}

  // The terms of a gradient: one for each element, or for each result of a reduction.
  Tensor gradient(int step) {
    const Step& last = program_.steps[step];
    return last.action == Step::kReducedTerms ? broadcast_like(tensor(last.args[0]), count())
                                              : spread(step);
  }

 private:
  // A step's value over all the elements.
  Tensor spread(int step) { return broadcast_like(tensor(step), ones()); }

  // A constant stays a bare number until it meets a tensor.
  using Value = std::variant<std::monostate, Scalar, Tensor>;

  const Value& value(int step) {
    if (values_[step].index() == 0) values_[step] = compute(program_.steps[step]);
    return values_[step];
  }

  Tensor tensor(int step) {
    const auto* number = std::get_if<Scalar>(&value(step));
    if (number == nullptr) return std::get<Tensor>(value(step));
    return scalar_tensor(*number, natural_type(*number), call_.device);
  }

  Value compute(const Step& step) {
    const auto [first, second, third] = step.args;
    switch (step.action) {
      case Step::kInput:
        if (call_.input(first).defined()) return call_.input(first);
        return scalar_tensor(0, call_.types[call_.op.inputs[first].type], call_.device);
      case Step::kArriving:
        return apply(kBasicOps.reshape_like, {call_.input(first), ones()});
      case Step::kArrivingReduced:
        return apply(kBasicOps.reshape_like, {call_.input(first), count()});
      case Step::kConstant:
        return program_.constants.begin()[first];
      case Step::kCount:
        return count();
      case Step::kCast: {
        const DType dtype = program_.types.begin()[second];
        const Tensor x = tensor(first);
        return converted(is_unrounded(x.dtype()) ? x : converted(x, dtype), compute_type(dtype));
      }
      case Step::kChoose:
        return value(std::get<Scalar>(value(first)).as<bool>() ? second : third);
      case Step::kApply:
        return applied(step);
      case Step::kScan:
        return apply(*step.op, {spread(first)},
                     {Scalar(body::only_axis(ones().shape(), program_.axes))});
      case Step::kAt:
        return apply(*step.op, {spread(first), tensor(second)}, {std::get<Scalar>(value(third))});
      case Step::kLinearScan:
        return apply(*step.op, {spread(first), tensor(second)},
                     {to_attr(program_.axes), std::get<Scalar>(value(third))});
      case Step::kCoordinate:
        return apply(*step.op, {ones()}, {Ints{std::get<Scalar>(value(first)).as<int64_t>()}});
      case Step::kPosition:
        return apply(*step.op, {ones()}, {first != 0 ? Attr() : to_attr(program_.axes)});
      case Step::kExtreme:
        return reduced(ones().size() == 0 ? kBasicOps.sum : *step.op, spread(first));
      default:
        return reduced(*step.op, spread(first));
    }
  }

  Tensor applied(const Step& step) {
    const std::span args(step.args, step.op->inputs.size());
    Operands operands(*step.op, call_.device);
    for (const int arg : args) {
      const auto* number = std::get_if<Scalar>(&value(arg));
      number != nullptr ? operands.add(*number) : operands.add(one(std::get<Tensor>(value(arg))));
    }
    return call(*step.op, operands.finish(Operands::kWiden), {})[0][0];
  }

  // A reduction's attributes are its axes, perhaps a dtype, and whether to keep the axes.
  Tensor reduced(const Op& op, const Tensor& x) const {
    std::vector<Attr> attrs(op.attrs.size());
    attrs.front() = to_attr(program_.axes);
    attrs.back() = Scalar(true);
    const Input inputs[] = {one(x)};
    return call(op, inputs, attrs)[0][0];
  }

  // A 1 for each element, in no memory. A map's elements are those of its outputs.
  const Tensor& ones() {
    if (ones_.defined()) return ones_;
    ones_ = scalar_tensor(1, dtype_of<int64_t>(), call_.device);
    for (const Input& input :
         program_.reduces ? call_.inputs.first(program_.forward_inputs) : call_.inputs.last(1)) {
      if (input[0].defined()) ones_ = broadcast_like(ones_, input[0]);
    }
    return ones_;
  }

  const Tensor& count() {
    if (!count_.defined()) count_ = reduced(kBasicOps.sum, ones());
    return count_;
  }

  const Call& call_;
  const Program& program_;
  std::vector<Value> values_;
  Tensor ones_;
  Tensor count_;
};

}  // namespace

void run(const Call& call, const Program& program) {
  const body::LinedUp lined(call, program.new_axes, with_new_axis);
  Evaluator evaluator(lined.call(), program);
  for (int k = 0; k < std::ssize(program.results); ++k) {
    if (program.results[k] < 0 || !call.output(k).defined()) continue;
    const Tensor& like = lined.call().output(k);
    const Tensor gradient = gradient_for(like, evaluator.gradient(program.results[k]));
    call.output(k) = like.ndim() == call.output(k).ndim()
                         ? gradient
                         : apply(kBasicOps.reshape_like, {gradient, call.output(k)});
  }
}

void deliver(std::span<Tensor> gradients, body::Expression expression) {
  const auto is_wanted = [](const Tensor& gradient) { return gradient.defined(); };
  if (std::none_of(gradients.begin(), gradients.end(), is_wanted)) return;
  const std::vector<Tensor> values = body::evaluate(expression, gradients.size());
  for (size_t item = 0; item < values.size(); ++item) {
    if (gradients[item].defined()) gradients[item] = gradient_for(gradients[item], values[item]);
  }
}

Op followed_by(const Op& backward, const Op& next_derivative) {
  Op followed = backward;
  followed.expand = nullptr;
  followed.backward = &next_derivative;
  return followed;
}

const Op& (*make_third_derivative)(const char*) = nullptr;

const Op& third_derivative(const char* name) {
  if (make_third_derivative == nullptr) fail<TypeError>(name, " has only two derivatives in C++");
  return make_third_derivative(name);
}

void run_followed(const Call& call, const Op& followed, std::initializer_list<int> outputs) {
  call_for(call, followed, [&](int k) {
    return std::count(outputs.begin(), outputs.end(), k) > 0 && call.output(k).defined();
  });
}

void run_adjoints(const Call& call) {
  call_for(call, call.op, [&](int k) { return call.op.outputs[k].adjoint; });
}

}  // namespace opforge::expansion
