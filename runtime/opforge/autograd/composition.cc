#include "opforge/autograd/composition.h"

#include "opforge/autograd/pullback.h"
#include "opforge/core/overlap.h"
#include "opforge/dispatch/outputs.h"
#include "opforge/dispatch/recorder.h"
#include "opforge/dispatch/shapes_only.h"
#include "opforge/dispatch/transfer.h"

namespace opforge::composition {
namespace {

Results forward_inputs(const Call& call, const Op& forward) {
  Results inputs;
  for (const Input& list : call.inputs.first(forward.inputs.size()))
    inputs.emplace_back(list.begin(), list.end());
  return inputs;
}

bool views_an_input(const Tensor& result, std::span<const Input> inputs) {
  return std::any_of(inputs.begin(), inputs.end(), [&](const Input& list) {
    return std::any_of(list.begin(), list.end(), [&](const Tensor& x) {
      return x.storage() != nullptr && x.storage() == result.storage();
    });
  });
}

Results evaluate_on(Results inputs, const Call& outer, const Op& forward, Body body) {
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (Tensor& x : inputs[i]) {
      if (x.defined() && !is_unrounded(x.dtype()))
        x = autograd::converted(x, outer.types[forward.inputs[i].type]);
    }
  }
  const std::vector<Input> lists = as_inputs(inputs);
  Call call = outer;
  call.inputs = lists;
  Results results = body(call);
  for (size_t k = 0; k < results.size(); ++k) {
    for (Tensor& y : results[k]) {
      y = autograd::converted(y, call.types[forward.outputs[k].type]);
      if (!forward.returns_views && views_an_input(y, lists)) y = clone(y, y.device());
    }
  }
  return results;
}

}  // namespace

Results evaluate(const Call& call, const Op& forward, Body body) {
  return evaluate_on(forward_inputs(call, forward), call, forward, body);
}

void trace_conditions(const Call& call) {
  const auto has_unknown = [](const Input& list) {
    return std::any_of(list.begin(), list.end(), [](const Tensor& x) {
      return std::count(x.shape().begin(), x.shape().end(), kUnknown) > 0;
    });
  };
  Recorder* tracer = Recorder::tracer();
  if (tracer == nullptr || std::none_of(call.inputs.begin(), call.inputs.end(), has_unknown))
    return;
  Results unused(call.op.outputs.size());
  std::vector<Output> outputs;
  for (std::vector<Tensor>& list : unused) outputs.push_back(Output::fresh(list));
  const Recorder::Switch past_the_tapes(tracer);
  tracer->take(call.op, call.inputs, call.attrs, outputs);
}

void infer_shapes(const Call& call, const Op& forward, Body body, OutputShapes& shapes) {
  ShapesOnly recorder;
  for (const std::vector<Tensor>& list : evaluate(call, forward, body)) {
    auto& own = shapes.emplace_back();
    for (const Tensor& y : list) own.push_back(y.shape());
  }
}

void run(const Call& call, Body body) {
  const Results results = evaluate(call, call.op, body);
  for (size_t k = 0; k < results.size(); ++k) {
    check_fits(call.op.outputs[k], results[k], call.outputs[k]);
  }
  for (size_t k = 0; k < results.size(); ++k) {
    for (size_t item = 0; item < results[k].size(); ++item) {
      Tensor& target = call.outputs[k][item];
      if (target.has_data()) {
        if (!same_elements(target, results[k][item])) kernels::copy(target, results[k][item]);
      } else {
        target = results[k][item];
      }
    }
  }
}

void update(const Call& call, const Op& assign, const Op& constant,
            std::initializer_list<Update> updates) {
  for (const auto& [input, value] : updates) {
    const TensorSpec& spec = call.op.inputs[input];
    const Tensor& target = call.input(input);
    if (spec.updates < 0) return;
    if (!value) continue;
    if (rule::equal(value->shape(), target.shape()).is_false() || !target.defined()) {
      fail<ValueError>(spec.name, " is ", target, ", so it cannot be updated with ", *value);
    }
    if (target.has_data()) check_writable(target, "", spec.name);
  }
  // A value that views one of the targets must not see another's update.
  std::vector<std::pair<Tensor, Tensor>> writes;
  for (const auto& [input, value] : updates) {
    const Tensor& target = call.input(input);
    if (!value) continue;
    const Tensor own = autograd::converted(apply(constant, {*value}), target.dtype());
    writes.emplace_back(target, views_an_input(own, call.inputs) ? clone(own, own.device()) : own);
  }
  for (const auto& [target, value] : writes) apply(assign, {target, value});
}

void run_backward(const Call& call, const Op& forward, Body body,
                  std::initializer_list<int> outputs, body::Delivery deliver) {
  Results inputs = forward_inputs(call, forward);
  const auto varied = [&](int k) -> std::vector<Tensor>& {
    return inputs[call.op.outputs[k].gradient_of];
  };
  std::vector<Tensor> arguments;
  for (const int k : outputs) arguments.insert(arguments.end(), varied(k).begin(), varied(k).end());
  const auto function = [&](std::span<const Tensor> watched) {
    auto next = watched.begin();
    for (const int k : outputs) {
      for (Tensor& x : varied(k)) x = *next++;
    }
    return flattened(evaluate_on(inputs, call, forward, body));
  };
  std::vector<Tensor> results;
  std::vector<Tensor> arriving;
  for (const Input& list : call.inputs.last(forward.outputs.size()))
    arriving.insert(arriving.end(), list.begin(), list.end());
  const std::vector<Tensor> gradients = autograd::Pullback(function, arguments, results)(arriving);
  auto next = gradients.begin();
  for (const int k : outputs) {
    const auto first = std::exchange(next, next + std::ssize(call.outputs[k]));
    deliver(call.outputs[k], [&] { return std::vector<Tensor>(first, next); });
  }
}

}  // namespace opforge::composition
