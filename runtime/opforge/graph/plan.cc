#include "opforge/graph/plan.h"

#include "opforge/device/index_faults.h"
#include "opforge/device/long_work.h"
#include "opforge/device/memory.h"
#include "opforge/device/queue.h"
#include "opforge/dispatch/arguments.h"
#include "opforge/dispatch/outputs.h"
#include "opforge/graph/interpreter.h"
#include "opforge/kernels/cpu/chain.h"

namespace opforge::graphs {

Plan::Step::Step(const Node& of, Results input_tensors)
    : node(of),
      inputs(std::move(input_tensors)),
      input_lists(as_inputs(inputs)),
      call(*node.op, input_lists, node.attrs) {}

Plan::Plan(const Recording& recording, Layout layout)
    : recording_(recording),
      layout_(std::move(layout)),
      addresses_(recording.externals.size() + layout_.blocks.size()) {
  const auto needs_work = [&](const Node::Output& output) {
    return output.is_written ||
           std::any_of(output.values.begin(), output.values.end(), [&](int value) {
             return value != kNoValue && layout_.tensors[value].has_data() &&
                    !layout_.is_view[value];
           });
  };
  auto fusion = layout_.fusions.begin();
  for (size_t position = 0; position < recording.nodes.size(); ++position) {
    const Node& node = recording.nodes[position];
    if (!node.is_live || std::none_of(node.outputs.begin(), node.outputs.end(), needs_work))
      continue;
    add_step(node);
    if (fusion == layout_.fusions.end()) continue;
    if (position == fusion->first) steps_.back().opens = &*fusion;
    if (position == fusion->last) {
      steps_.back().closes_fusion = true;
      ++fusion;
    }
  }
  if constexpr (OPFORGE_WITH_CUDA) gpu_graphs_ = GpuGraphs::of(layout_, steps_.size());
}

void Plan::add_operand(Tensor& tensor, int value) {
  if (tensor.has_data()) operands_.push_back({&tensor, layout_.places[value]});
}

void Plan::add_step(const Node& node) {
  Step& step = steps_.emplace_back(node, inputs_of(node, layout_.tensors));
  bind_arguments(step.call, /*needs_data=*/true);
  for (size_t i = 0; i < node.inputs.size(); ++i) {
    for (size_t item = 0; item < step.inputs[i].size(); ++item)
      add_operand(step.inputs[i][item], node.inputs[i].values[item]);
  }
  step.outputs.resize(node.outputs.size());
  for (size_t k = 0; k < node.outputs.size(); ++k) {
    const Values& values = node.outputs[k].values;
    if (is_computed(node, k)) {
      step.outputs[k] = pick(values, layout_.tensors);
    } else {
      step.outputs[k].resize(step.inputs[node.op->outputs[k].gradient_of].size());
    }
    for (size_t item = 0; item < step.outputs[k].size(); ++item) {
      Tensor& output = step.outputs[k][item];
      if (!output.defined()) continue;
      if (layout_.is_view[values[item]] && !node.outputs[k].is_written) {
        step.views.push_back(&output);
      } else {
        add_operand(output, values[item]);
      }
    }
    step.output_lists.emplace_back(step.outputs[k]);
  }
  step.call.outputs = step.output_lists;
  step.uses_host = !step.call.device.is_cuda();
  elements_ += elements_touched(step.call);
}

bool Plan::suits(std::span<const Tensor> arguments) const {
  for (size_t i = 0; i < arguments.size(); ++i) {
    const Tensor& planned = layout_.tensors[recording_.externals[i]];
    if (arguments[i].shape() != planned.shape() || arguments[i].strides() != planned.strides())
      return false;
  }
  return true;
}

int64_t Plan::bytes() const {
  int64_t total = 0;
  for (const Block& block : layout_.blocks) total += block.bytes;
  return total;
}

const Tensor& Plan::external(size_t index, std::span<const Tensor> arguments) const {
  return index < arguments.size() ? arguments[index]
                                  : recording_.captured[index - arguments.size()];
}

std::vector<Tensor> Plan::run(std::span<const Tensor> arguments) {
  const size_t externals = recording_.externals.size();
  for (size_t i = 0; i < externals; ++i) {
    const Tensor& x = external(i, arguments);
    if (x.has_data() && x.device().is_cuda()) x.storage()->record_use();
    addresses_[i] = static_cast<char*>(x.data());
  }
  SmallVector<Tensor, 4> allocated;
  for (const Block& block : layout_.blocks) {
    allocated.push_back(allocate({block.bytes}, dtype_of<uint8_t>(), block.device));
    addresses_[externals + allocated.size() - 1] = static_cast<char*>(allocated.back().data());
  }
  for (const auto& [tensor, place] : operands_)
    tensor->set_data(addresses_[place.block] + place.offset);
  {
    const LongWork long_work(elements_);
    run_steps();
  }
  std::vector<Tensor> results;
  results.reserve(recording_.results.size());
  for (const int value : recording_.results) results.push_back(result(value, arguments, allocated));
  return results;
}

void Plan::run_steps() {
  if constexpr (OPFORGE_WITH_CUDA) {
    if (gpu_graphs_) {
      return gpu_graphs_->run(addresses_, [this](size_t index) {
        if (steps_[index].uses_host) note_direct_use();
        run(steps_[index]);
      });
    }
  }
  for (auto step = steps_.begin(); step != steps_.end(); ++step) {
    if (step->opens == nullptr) {
      run(*step);
      continue;
    }
    cpu::Chain chain(layout_.tensors[step->opens->outputs[0]], step->opens->transient);
    while (!step->closes_fusion) run(*step++);
    run(*step);
    chain.run();
  }
}

void Plan::run(Step& step) {
  const Op& op = *step.node.op;
  for (Tensor* view : step.views) *view = view->without_data();
  const CalledOp called(op.name, step.call.device);
  if (!step.node.writes) return blaming(op, [&] { op.run(step.call); });
  // Whether its outputs overlap its inputs can change from replay to replay, so it is a whole call.
  SmallVector<Output, 4> outputs;
  for (const std::vector<Tensor>& targets : step.outputs) outputs.push_back(Output::into(targets));
  call(op, step.input_lists, step.node.attrs, outputs);
}

Tensor Plan::result(int value, std::span<const Tensor> arguments,
                    std::span<const Tensor> allocated) const {
  if (value == kNoValue) return {};
  const auto [block, offset] = layout_.places[value];
  const auto externals = static_cast<int>(recording_.externals.size());
  const Tensor& owner =
      block < externals ? external(block, arguments) : allocated[block - externals];
  const Tensor& like = layout_.tensors[value];
  Tensor view(owner.shared_storage(), addresses_[block] + offset, like.dtype(), like.shape(),
              like.strides(), like.device());
  return owner.is_read_only() ? view.as_read_only() : view;
}

}  // namespace opforge::graphs
