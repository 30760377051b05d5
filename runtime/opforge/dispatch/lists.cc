#include "opforge/dispatch/lists.h"

#include "opforge/core/overlap.h"
#include "opforge/dispatch/host_scalars.h"
#include "opforge/dispatch/outputs.h"
#include "opforge/dispatch/recorder.h"
#include "opforge/kernels/map_batch.h"

namespace opforge {
namespace {

using Inputs = SmallVector<Input, 8>;

Inputs inputs_of(std::span<const Input> lists, size_t item) {
  Inputs inputs;
  for (const Input& list : lists) inputs.push_back(list.subspan(list.size() == 1 ? 0 : item, 1));
  return inputs;
}

void check_lists(const Op& op, size_t count, std::span<const Input> inputs,
                 std::span<const Input> into) {
  if (!op.is_element_wise) fail<TypeError>("only an element-wise op takes lists of tensors");
  if (inputs.size() != op.inputs.size() || (!into.empty() && into.size() != op.outputs.size())) {
    fail<TypeError>("has ", op.inputs.size(), " inputs and ", op.outputs.size(), " outputs");
  }
  const auto check = [&](const TensorSpec& spec, Input list, bool may_be_shared) {
    if (list.size() == count || (may_be_shared && list.size() == 1)) return;
    fail<ValueError>(spec.name, " has ", list.size(), " tensors, but ", count, " are needed");
  };
  for (size_t i = 0; i < inputs.size(); ++i) check(op.inputs[i], inputs[i], true);
  for (size_t k = 0; k < into.size(); ++k) check(op.outputs[k], into[k], false);
}

// Whether no call may write what another reads or writes.
bool are_independent(const Op& op, size_t count, std::span<const Input> inputs,
                     std::span<const Input> into) {
  using Written = std::pair<Extent, size_t>;  // With its call.
  std::vector<Written> written;
  for (size_t k = 0; k < op.outputs.size(); ++k) {
    const int updated = op.outputs[k].updates;
    const Input list = !into.empty() ? into[k] : updated >= 0 ? inputs[updated] : Input();
    if (list.size() == 1 && count > 1) return false;
    for (size_t item = 0; item < list.size(); ++item) {
      if (list[item].has_data() && list[item].size() > 0)
        written.emplace_back(extent(list[item]), item);
    }
  }
  std::sort(written.begin(), written.end(),
            [](const Written& a, const Written& b) { return a.first.begin < b.first.begin; });
  for (size_t k = 1; k < written.size(); ++k) {
    if (written[k].first.begin < written[k - 1].first.end) return false;
  }
  for (const Input& list : inputs) {
    for (size_t item = 0; item < list.size() && !written.empty(); ++item) {
      if (!list[item].has_data() || list[item].size() == 0) continue;
      const Extent read = extent(list[item]);
      auto next = std::partition_point(written.begin(), written.end(),
                                       [&](const Written& w) { return w.first.end <= read.begin; });
      for (; next != written.end() && next->first.begin < read.end; ++next) {
        if (next->second != item || list.size() != count) return false;
      }
    }
  }
  return true;
}

// What a call would check before it runs, for calls that cannot wait in a batch.
void check_call(const Op& op, std::span<const Input> inputs, std::span<const Attr> attrs,
                std::span<const Output> outputs) {
  const Results expected = infer(op, inputs, attrs);
  blaming(op, [&] {
    for (size_t k = 0; k < outputs.size(); ++k) {
      const Input written = written_by(op.outputs[k], inputs, outputs[k]);
      if (written.empty()) continue;
      check_fits(op.outputs[k], expected[k], written);
      check_writable(written[0], "the output ", op.outputs[k].name);
    }
  });
}

// A CPU scalar that all calls share goes to their GPU once.
void send_shared_scalars(const Op& op, std::span<const Attr> attrs, Inputs& lists, Results& sent) {
  if constexpr (OPFORGE_WITH_CUDA) {
    const Inputs first = inputs_of(lists, 0);
    const std::optional<Device> gpu = gpu_for_host_scalars(op, first, attrs);
    const auto is_there = [&](const Tensor& x) {
      return x.device() == gpu || is_host_scalar(x) || !x.defined();
    };
    const auto is_all_there = [&](Input list) {
      return std::all_of(list.begin(), list.end(), is_there);
    };
    if (!gpu || !std::all_of(lists.begin(), lists.end(), is_all_there)) return;
    sent = send_host_scalars(op, first, *gpu);
    for (size_t i = 0; i < lists.size(); ++i) {
      if (lists[i].size() == 1) lists[i] = sent[i];
    }
  }
}

}  // namespace

Results call_each(const Op& op, size_t count, std::span<const Input> inputs,
                  std::span<const Attr> attrs, std::span<const Input> into) {
  blaming(op, [&] { check_lists(op, count, inputs, into); });
  Results results(op.outputs.size(), std::vector<Tensor>(count));
  Inputs lists(inputs.begin(), inputs.end());
  const auto for_each_call = [&](auto action) {
    for (size_t item = 0; item < count; ++item) {
      SmallVector<Output, 4> outputs;
      for (size_t k = 0; k < results.size(); ++k) {
        outputs.push_back(into.empty() ? Output::fresh(results[k][item])
                                       : Output::into(into[k].subspan(item, 1)));
      }
      action(inputs_of(lists, item), outputs);
    }
  };
  if (count == 0) return results;
  if (Recorder::innermost() != nullptr || !are_independent(op, count, inputs, into)) {
    for_each_call([&](const Inputs& own, auto& outputs) { check_call(op, own, attrs, outputs); });
    for_each_call([&](const Inputs& own, auto& outputs) { call(op, own, attrs, outputs); });
  } else {
    Results sent;
    send_shared_scalars(op, attrs, lists, sent);
    MapBatch batch;
    for_each_call([&](const Inputs& own, auto& outputs) {
      batch.next_call();
      call(op, own, attrs, outputs);
    });
    blaming(op, [&] { batch.run(); });
  }
  for (size_t k = 0; k < into.size(); ++k) results[k].assign(into[k].begin(), into[k].end());
  return results;
}

}  // namespace opforge
