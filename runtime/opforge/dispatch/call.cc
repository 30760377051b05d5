#include "opforge/dispatch/call.h"

#include "opforge/core/error.h"
#include "opforge/core/overlap.h"
#include "opforge/device/memory.h"
#include "opforge/dispatch/arguments.h"
#include "opforge/kernels/families.h"
#include "opforge/kernels/walk.h"

namespace opforge {
namespace {

using Tensors = SmallVector<Tensor, 1>;

// Undefined for the gradient of an input that has none.
DType output_dtype(const Call& call, const TensorSpec& spec, size_t item) {
  if (spec.gradient_of < 0) return call.types[spec.type];
  const DType dtype = call.inputs[spec.gradient_of][item].dtype();
  return dtype.is_float() ? dtype : DType();
}

Tensor describe_output(const Call& call, const TensorSpec& spec, size_t item, const Shape& shape) {
  const DType dtype = output_dtype(call, spec, item);
  return dtype.defined() ? Tensor::shape_only(shape, dtype, call.device) : Tensor();
}

// The axis order that a map's full-size inputs share, unless it is the row-major one.
std::optional<Ints> shared_order(const Call& call, const Shape& shape) {
  std::optional<Ints> order;
  for (const Input& input : call.inputs) {
    const Tensor& tensor = input[0];
    if (!tensor.has_data() || tensor.shape() != shape) continue;
    if (tensor.is_contiguous()) return std::nullopt;
    Ints own = memory_order(tensor, shape.size());
    if (order && *order != own) return std::nullopt;
    order = std::move(own);
  }
  return order;
}

Tensor new_output(const Call& call, const TensorSpec& spec, size_t item, const Shape& shape) {
  const DType dtype = output_dtype(call, spec, item);
  if (!dtype.defined() || call.op.family == Family::kMove) {
    return describe_output(call, spec, item, shape);
  }
  const auto order = call.op.family == Family::kMap ? shared_order(call, shape) : std::nullopt;
  return order ? allocate(shape, dtype, call.device, *order) : allocate(shape, dtype, call.device);
}

void check_given(const Call& call, const TensorSpec& spec, size_t item, const Shape& shape,
                 const Tensor& given) {
  const DType dtype = output_dtype(call, spec, item);
  if (!given.has_data()) {
    fail<ValueError>("the output ", spec.name, " has no memory: it is ", given);
  }
  if (given.dtype() != dtype) {
    fail<TypeError>("the output ", spec.name, " must be ", dtype, ", not ", given.dtype());
  }
  if (given.shape() != shape) {
    fail<ValueError>("the output ", spec.name, " must have the shape ", shape, ", not ",
                     given.shape());
  }
  if (given.device() != call.device) {
    fail<ValueError>("the output ", spec.name, " must be on ", call.device, ", not ",
                     given.device());
  }
  if (given.is_read_only()) fail<ValueError>("the output ", spec.name, " is read-only");
  if (!given.is_contiguous() && may_overlap_itself(given)) {
    fail<ValueError>("elements of the output ", spec.name, " share memory: its shape is ",
                     given.shape(), " and its strides are ", given.strides());
  }
}

// Whether writing to `given` could change an input before it is read.
bool clobbers_input(const Call& call, const Tensor& given) {
  for (size_t i = 0; i < call.inputs.size(); ++i) {
    if (call.op.inputs[i].shape_only) continue;
    for (const Tensor& input : call.inputs[i]) {
      if (may_overlap(given, input) &&
          !(call.op.family == Family::kMap && same_elements(given, input))) {
        return true;
      }
    }
  }
  return false;
}

// Checks one output of the caller's, and says whether the op can write straight to it.
bool writes_directly(const Call& call, const TensorSpec& spec, std::span<const Shape> shapes,
                     const Output& output) {
  if (!output.is_given) {
    const bool skipped = output.tensor == nullptr && output.list == nullptr;
    if (skipped && spec.gradient_of < 0) {
      fail<TypeError>("the output ", spec.name, " cannot be skipped");
    }
    if (spec.list && output.tensor != nullptr) {
      fail<TypeError>("the output ", spec.name, " is a list");
    }
    return false;
  }
  if (output.given.size() != shapes.size()) {
    fail<ValueError>("the output ", spec.name, " has ", shapes.size(), " tensors, not ",
                     output.given.size());
  }
  bool direct = true;
  for (size_t item = 0; item < shapes.size(); ++item) {
    if (spec.gradient_of >= 0 && !output.given[item].defined()) continue;  // Not wanted.
    check_given(call, spec, item, shapes[item], output.given[item]);
    direct = direct && !clobbers_input(call, output.given[item]);
  }
  return direct;
}

// Views that only interleave are fine, so this refuses just what is certain.
void check_distinct(std::span<const Output> outputs) {
  if (outputs.size() == 1 && outputs[0].given.size() <= 1) return;
  std::vector<const void*> starts;
  for (const Output& output : outputs) {
    for (const Tensor& given : output.given) {
      if (given.size() > 0) starts.push_back(given.data());
    }
  }
  std::sort(starts.begin(), starts.end());
  if (std::adjacent_find(starts.begin(), starts.end()) != starts.end()) {
    fail<ValueError>("two outputs share memory");
  }
}

void record_use(std::span<const Tensor> tensors) {
  for (const Tensor& tensor : tensors) {
    if (tensor.has_data()) tensor.storage()->record_use();
  }
}

// The outputs that the op does not write straight to the caller's tensors.
class Staged {
 public:
  std::span<Tensor> add(const Call& call, size_t index, std::span<const Shape> shapes,
                        const Output& output) {
    entries_.reserve(call.op.outputs.size());  // Keeps the spans returned earlier valid.
    Entry& entry = entries_.emplace_back(output);
    entry.tensors.reserve(shapes.size());
    const bool is_fresh = output.tensor != nullptr || output.list != nullptr;
    for (size_t item = 0; item < shapes.size(); ++item) {
      Tensor& tensor = entry.tensors.emplace_back();
      if (is_fresh) {
        tensor = new_output(call, call.op.outputs[index], item, shapes[item]);
      } else if (output.is_given && output.given[item].defined()) {
        // With memory of its own, or a move might return a view of its input.
        tensor = allocate(shapes[item], output.given[item].dtype(), call.device);
      }
    }
    return {entry.tensors.data(), entry.tensors.size()};
  }

  void deliver() {
    for (auto& [output, tensors] : entries_) {
      for (size_t item = 0; item < output.given.size(); ++item) {
        if (tensors[item].defined()) kernels::copy(output.given[item], tensors[item]);
      }
      if (output.tensor != nullptr) *output.tensor = std::move(tensors[0]);
      if (output.list != nullptr) {
        output.list->assign(std::move_iterator(tensors.begin()), std::move_iterator(tensors.end()));
      }
    }
  }

 private:
  struct Entry {
    explicit Entry(const Output& of) : output(of) {}
    const Output& output;
    Tensors tensors;
  };
  SmallVector<Entry, 2> entries_;
};

// A body reassigns only shape-only targets, and the caller's have memory.
std::span<Tensor> as_targets(const Output& output) {
  return {const_cast<Tensor*>(output.given.data()), output.given.size()};
}

// Out of line, so that a plain map does not pay for its frame.
__attribute__((noinline)) void run_any(Call& call, std::span<const Output> outputs) {
  const Op& op = call.op;
  bind_arguments(call, /*needs_data=*/true);
  OutputShapes shapes;
  op.rule(call, shapes);
  check_distinct(outputs);
  Staged staged;
  SmallVector<std::span<Tensor>, 4> targets;
  for (size_t k = 0; k < outputs.size(); ++k) {
    const Output& output = outputs[k];
    const bool direct = writes_directly(call, op.outputs[k], shapes[k], output);
    targets.push_back(direct ? as_targets(output) : staged.add(call, k, shapes[k], output));
  }
  for (const Output& output : outputs) {
    for (const Tensor& given : output.given) {
      if (given.has_data()) given.storage()->mark_written();
    }
    if (call.device.is_cuda()) record_use(output.given);
  }
  if (call.device.is_cuda()) {
    for (const Input& input : call.inputs) record_use(input);
  }
  call.outputs = targets;
  op.run(call);
  staged.deliver();
}

template <class Body>
void blaming(const Op& op, Body body) {
  try {
    body();
  } catch (Error& error) {
    error.blame(op.name);
    throw;
  }
}

}  // namespace

void call(const Op& op, std::span<const Input> inputs, std::span<const Attr> attrs,
          std::span<const Output> outputs) {
  Call checked(op, inputs, attrs);
  blaming(op, [&] {
    if (outputs.size() != op.outputs.size()) {
      fail<TypeError>("has ", op.outputs.size(), " outputs, not ", outputs.size());
    }
    if (!bind_plain_map(checked, outputs[0])) return run_any(checked, outputs);
    const std::span<Tensor> targets = as_targets(outputs[0]);
    targets[0].storage()->mark_written();
    checked.outputs = {&targets, 1};
    op.run(checked);
  });
}

Results call(const Op& op, std::span<const Input> inputs, std::span<const Attr> attrs) {
  Results results(op.outputs.size());
  SmallVector<Output, 4> outputs;
  for (std::vector<Tensor>& result : results) outputs.push_back(Output::fresh(result));
  call(op, inputs, attrs, outputs);
  return results;
}

Results infer(const Op& op, std::span<const Input> inputs, std::span<const Attr> attrs) {
  Call checked(op, inputs, attrs);
  Results results(op.outputs.size());
  blaming(op, [&] {
    bind_arguments(checked, /*needs_data=*/false);
    OutputShapes shapes;
    op.rule(checked, shapes);
    for (size_t k = 0; k < results.size(); ++k) {
      for (const Shape& shape : shapes[k]) {
        results[k].push_back(describe_output(checked, op.outputs[k], results[k].size(), shape));
      }
    }
  });
  return results;
}

}  // namespace opforge
