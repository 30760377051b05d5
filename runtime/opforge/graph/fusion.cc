#include "opforge/graph/fusion.h"

#include "opforge/graph/layout.h"
#include "opforge/kernels/cpu/chain.h"

namespace opforge::graphs {
namespace {

constexpr size_t kMostOutputs = 16;  // Their tiles must fit the cache together.

Values computed_outputs(const Node& node, const Layout& layout) {
  Values values;
  for (const Node::Output& output : node.outputs) {
    for (const int value : output.values) {
      if (value != kNoValue && layout.tensors[value].has_data()) values.push_back(value);
    }
  }
  return values;
}

bool are_alike(const Values& values, const Tensor& like, const Layout& layout) {
  return std::all_of(values.begin(), values.end(), [&](int value) {
    const Tensor& x = layout.tensors[value];
    return x.shape() == like.shape() && x.strides() == like.strides() && !x.device().is_cuda();
  });
}

bool can_fuse(const Node& node, const Values& outputs, const Layout& layout) {
  if (node.op->family != Family::kMap || node.writes || outputs.empty()) return false;
  const Tensor& first = layout.tensors[outputs[0]];
  return first.size() >= cpu::Chain::kFewestElements && are_alike(outputs, first, layout);
}

// A view of one of the fusion's outputs would show its elements at other positions.
bool is_unrelated_view(const Node& node, const Values& outputs, const Fusion& fusion,
                       const Layout& layout) {
  bool is_related = node.writes;
  node.for_each_needed([&](int value) {
    is_related |= std::count(fusion.outputs.begin(), fusion.outputs.end(), value) > 0;
  });
  return !is_related &&
         std::all_of(outputs.begin(), outputs.end(), [&](int v) { return layout.is_view[v]; });
}

void mark_transients(Fusion& fusion, const Recording& recording, Layout& layout) {
  for (const int value : fusion.outputs) {
    if (recording.last_need[value] > fusion.last) continue;
    Tensor& x = layout.tensors[value];
    x = Tensor(std::make_shared<Storage>(), x.data(), x.dtype(), x.shape(), x.strides(),
               x.device());
    fusion.transient.push_back(x.storage());
  }
}

}  // namespace

std::vector<Fusion> fuse(const Recording& recording, Layout& layout) {
  std::vector<Fusion> fusions;
  Fusion open;
  const auto close = [&] {
    if (open.last > open.first) {
      mark_transients(open, recording, layout);
      fusions.push_back(open);
    }
    open = {};
  };
  for (size_t position = 0; position < recording.nodes.size(); ++position) {
    const Node& node = recording.nodes[position];
    if (!node.is_live) continue;
    const Values outputs = computed_outputs(node, layout);
    if (!can_fuse(node, outputs, layout)) {
      if (!is_unrelated_view(node, outputs, open, layout)) close();
      continue;
    }
    if (!open.outputs.empty() && (open.outputs.size() >= kMostOutputs ||
                                  !are_alike(outputs, layout.tensors[open.outputs[0]], layout))) {
      close();
    }
    if (open.outputs.empty()) open.first = position;
    open.last = position;
    open.outputs.insert(open.outputs.end(), outputs.begin(), outputs.end());
  }
  close();
  return fusions;
}

}  // namespace opforge::graphs
