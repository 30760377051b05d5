#include "opforge/dispatch/call.h"

#include <functional>

#include "opforge/core/overlap.h"
#include "opforge/device/index_faults.h"
#include "opforge/device/long_work.h"
#include "opforge/device/memory.h"
#include "opforge/dispatch/arguments.h"
#include "opforge/dispatch/axis_order.h"
#include "opforge/dispatch/host_scalars.h"
#include "opforge/dispatch/outputs.h"
#include "opforge/dispatch/recorder.h"
#include "opforge/kernels/families.h"

namespace opforge {
namespace {

// A kernel's new outputs are allocated here. Any other body allocates its own, or gives views,
// unless it is a move that must keep its channels last.
void allocate_fresh(const Call& call, const TensorSpec& spec, Tensor& output) {
  const Family family = call.op.family;
  const bool is_kernel = family == Family::kMap || family == Family::kReduce;
  if (!is_kernel && (family != Family::kMove || call.op.channel_axis == 0)) return;
  const Shape& shape = output.shape();
  const std::optional<Ints> order = axis_order(call.op, call.inputs, spec, shape);
  if (!is_kernel && !order) return;
  output = order ? allocate(shape, output.dtype(), output.device(), *order)
                 : allocate(shape, output.dtype(), output.device());
}

// Whether writing to `given` could change an input before it is read.
bool clobbers_input(const Call& call, const TensorSpec& spec, const Tensor& given) {
  const Family family = call.op.family;
  for (int i = 0; i < std::ssize(call.inputs); ++i) {
    if (call.op.inputs[i].shape_only) continue;
    const bool may_be_input =
        family == Family::kMap || (spec.in_place && (family != Family::kMove || i == spec.updates));
    for (const Tensor& input : call.inputs[i]) {
      if (may_overlap(given, input) && !(may_be_input && same_elements(given, input))) return true;
    }
  }
  return false;
}

void record_use(std::span<const Tensor> tensors) {
  for (const Tensor& tensor : tensors) {
    if (tensor.has_data() && tensor.device().is_cuda()) tensor.storage()->record_use();
  }
}

// One output's way from the op's body to the caller.
class Route {
 public:
  // Checks it, and takes no memory yet.
  Route(const Call& call, size_t index, std::span<const Shape> shapes, const Output& output)
      : spec_(call.op.outputs[index]),
        output_(output),
        written_(written_by(spec_, call.inputs, output)),
        writes_(output.is_given || spec_.updates >= 0) {
    own_.reserve(shapes.size());
    for (const Shape& shape : shapes)
      own_.push_back(describe_output(call, index, own_.size(), shape));
    if (writes_) check_fits(spec_, own_, written_);
    is_direct_ = writes_ && !call.op.data_dependent && !call.op.checks_indices;
    for (const Tensor& target : written_) {
      if (!target.defined()) continue;
      if (target.is_symbolic()) refuse_symbolic(spec_.name, target);
      check_writable(target, "the output ", spec_.name);
      is_direct_ = is_direct_ && !clobbers_input(call, spec_, target);
    }
  }

  Input written() const { return written_; }

  // What the body writes to.
  std::span<Tensor> open(const Call& call) {
    // A body reassigns only shape-only targets, and the caller's have memory.
    if (is_direct_) return {const_cast<Tensor*>(written_.data()), written_.size()};
    for (size_t item = 0; item < own_.size(); ++item) {
      Tensor& own = own_[item];
      const bool is_wanted = writes_ ? written_[item].defined() : output_.is_fresh();
      if (!is_wanted || !own.defined()) {
        own = Tensor();
      } else if (!writes_) {
        allocate_fresh(call, spec_, own);
      } else if (!call.op.data_dependent) {
        // With memory of its own, or a move might return a view of its input.
        own = allocate(own.shape(), own.dtype(), own.device());
      }
    }
    return {own_.data(), own_.size()};
  }

  // A size that depends on data is known only now.
  void check_again() const {
    if (writes_) check_fits(spec_, own_, written_);
  }

  void close() {
    for (size_t item = 0; item < written_.size() && !is_direct_; ++item) {
      if (own_[item].defined()) kernels::copy(written_[item], own_[item]);
    }
    if (!output_.is_fresh()) return;
    for (Tensor& result : own_) result.set_id(0);  // A view's would name its source.
    if (writes_) own_[0] = written_[0];
    output_.take({own_.data(), own_.size()});
  }

 private:
  const TensorSpec& spec_;
  const Output& output_;
  Input written_;
  bool writes_;
  bool is_direct_ = false;
  SmallVector<Tensor, 1> own_;
};

// Views that only interleave are fine, so this refuses just what is certain.
void check_distinct(std::span<const Route> routes) {
  if (routes.size() == 1 && routes[0].written().size() <= 1) return;
  std::vector<const void*> starts;
  for (const Route& route : routes) {
    for (const Tensor& target : route.written()) {
      if (target.size() > 0) starts.push_back(target.data());
    }
  }
  std::sort(starts.begin(), starts.end());
  if (std::adjacent_find(starts.begin(), starts.end()) != starts.end()) {
    fail<ValueError>("two outputs share memory");
  }
}

// Out of line, so that a plain map does not pay for its frame.
__attribute__((noinline)) void run_any(Call& call, std::span<const Output> outputs) {
  check_requests(call.op, outputs);
  bind_arguments(call, /*needs_data=*/true);
  std::shared_ptr<void> from_rule;
  call.from_rule = &from_rule;
  OutputShapes shapes;
  apply_rule(call, shapes);
  SmallVector<Route, 2> routes;
  routes.reserve(outputs.size());
  for (size_t k = 0; k < outputs.size(); ++k) routes.emplace_back(call, k, shapes[k], outputs[k]);
  check_distinct(routes);
  SmallVector<std::span<Tensor>, 4> targets;
  for (Route& route : routes) targets.push_back(route.open(call));
  call.outputs = targets;
  for (const Route& route : routes) {
    for (const Tensor& target : route.written()) {
      if (target.defined()) target.storage()->mark_written();
    }
    record_use(route.written());
  }
  for (const Input& input : call.inputs) record_use(input);
  {
    const LongWork long_work(elements_touched(call));
    const CalledOp called(call.op.name, call.device);
    call.op.run(call);
  }
  if (call.op.data_dependent) {
    for (const Route& route : routes) route.check_again();
  }
  for (Route& route : routes) route.close();
  call.from_rule = nullptr;
}

bool is_plain_view(const Op& op, std::span<const Output> outputs) {
  return op.returns_views && op.channel_axis == 0 && op.outputs.size() == 1 &&
         !op.outputs[0].list && outputs.size() == 1 && outputs[0].is_fresh();
}

// Such a call writes to nothing that exists, so it needs no Route, which would double its cost.
__attribute__((noinline)) void run_view(Call& call, const Output& output) {
  bind_arguments(call, /*needs_data=*/true);
  std::shared_ptr<void> from_rule;
  call.from_rule = &from_rule;
  OutputShapes shapes;
  call.op.rule(call, shapes);
  Tensor result = describe_output(call, 0, 0, shapes[0][0]);
  const std::span<Tensor> targets(&result, 1);
  call.outputs = {&targets, 1};
  for (const Input& input : call.inputs) record_use(input);
  {
    const LongWork long_work(result.size());  // It copies where the strides allow no view.
    call.op.run(call);
  }
  result.set_id(0);
  output.take(targets);
  call.from_rule = nullptr;
}

void run_plain_map(Call& call, const Output& output, const Tensor& largest) {
  Tensor fresh;
  std::span<Tensor> targets(const_cast<Tensor*>(output.given.data()), 1);
  if (output.is_given) {
    targets[0].storage()->mark_written();
  } else {
    fresh = allocate(largest.shape(), call.types[call.op.outputs[0].type]);
    targets = {&fresh, 1};
  }
  call.outputs = {&targets, 1};
  {
    const LongWork long_work(largest.size());
    call.op.run(call);
  }
  if (!output.is_given) output.take(targets);
}

// A tape or a tracer sees only the calls that the body makes.
__attribute__((noinline)) void run_inlined(const Op& op, std::span<const Input> inputs,
                                           std::span<const Attr> attrs,
                                           std::span<const Output> outputs) {
  Call checked(op, inputs, attrs);
  blaming(op, [&] {
    check_requests(op, outputs);
    bind_arguments(checked, /*needs_data=*/false);
    const CalledOp called(op.name, checked.device);
    Results results = op.inlined(checked);
    for (size_t k = 0; k < outputs.size(); ++k) outputs[k].take(results[k]);
  });
}

}  // namespace

int64_t elements_touched(const Call& call) {
  int64_t count = 0;
  // Capped, so that the sum cannot overflow. An unknown size counts for nothing.
  const auto add = [&](Input tensors) {
    for (const Tensor& x : tensors) count += std::clamp<int64_t>(x.size(), 0, LongWork::kElements);
  };
  for (const std::span<Tensor> output : call.outputs) add(output);
  for (const Input& input : call.inputs) add(input);
  return count;
}

void call(const Op& op, std::span<const Input> inputs, std::span<const Attr> attrs,
          std::span<const Output> outputs) {
  if (op.compiled != nullptr) return call(op.compiled(op), inputs, attrs, outputs);
  if constexpr (OPFORGE_WITH_CUDA) {
    if (const std::optional<Device> gpu = gpu_for_host_scalars(op, inputs, attrs)) {
      return call(op, as_inputs(send_host_scalars(op, inputs, *gpu)), attrs, outputs);
    }
  }
  if (op.inlined != nullptr &&
      std::all_of(outputs.begin(), outputs.end(), std::mem_fn(&Output::is_fresh))) {
    return run_inlined(op, inputs, attrs, outputs);
  }
  if (Recorder* recorder = Recorder::innermost()) return recorder->take(op, inputs, attrs, outputs);
  Call checked(op, inputs, attrs);
  blaming(op, [&] {
    if (is_plain_view(op, outputs)) return run_view(checked, outputs[0]);
    const Tensor* largest = bind_plain_map(checked, outputs);
    largest != nullptr ? run_plain_map(checked, outputs[0], *largest) : run_any(checked, outputs);
  });
}

std::vector<Tensor> flattened(Results lists) {
  if (lists.size() == 1) return std::move(lists[0]);
  std::vector<Tensor> all;
  for (std::vector<Tensor>& list : lists)
    std::move(list.begin(), list.end(), std::back_inserter(all));
  return all;
}

Results call(const Op& op, std::span<const Input> inputs, std::span<const Attr> attrs) {
  Results results(op.outputs.size());
  SmallVector<Output, 4> outputs;
  for (std::vector<Tensor>& result : results) outputs.push_back(Output::fresh(result));
  call(op, inputs, attrs, outputs);
  return results;
}

Tensor apply(const Op& op, std::initializer_list<Tensor> inputs,
             std::initializer_list<Attr> attrs) {
  SmallVector<Input, 4> lists;
  for (const Tensor& input : inputs) lists.push_back(one(input));
  Tensor result;
  const Output outputs[] = {Output::fresh(result)};
  call(op, lists, attrs, outputs);
  return result;
}

Results infer(const Op& op, std::span<const Input> inputs, std::span<const Attr> attrs) {
  if (op.compiled != nullptr) return infer(op.compiled(op), inputs, attrs);
  if constexpr (OPFORGE_WITH_CUDA) {
    if (const std::optional<Device> gpu = gpu_for_host_scalars(op, inputs, attrs)) {
      return infer(op, as_inputs(describe_host_scalars(op, inputs, *gpu)), attrs);
    }
  }
  Call checked(op, inputs, attrs);
  Results results;
  blaming(op, [&] {
    bind_arguments(checked, /*needs_data=*/false);
    OutputShapes shapes;
    apply_rule(checked, shapes);
    results = describe_outputs(checked, shapes);
  });
  return results;
}

}  // namespace opforge
