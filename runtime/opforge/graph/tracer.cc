#include <map>
#include <unordered_map>

#include "opforge/dispatch/arguments.h"
#include "opforge/dispatch/outputs.h"
#include "opforge/dispatch/recorder.h"
#include "opforge/graph/recording.h"

namespace opforge::graphs {
namespace {

// The storage of an intermediate value, which nothing outside the graph can view.
struct OwnStorage final : Storage {
  bool is_borrowed() const override { return false; }
};

// Passes no call on: it infers the outputs, and notes the call.
class Tracer final : public Recorder {
 public:
  explicit Tracer(bool only_shapes) : only_shapes_(only_shapes) {}

  Tensor add_argument(const Tensor& spec) {
    recording_.specs.push_back(spec.without_data());
    if (!spec.defined())
      fail<ValueError>("graph: argument ", recording_.specs.size() - 1, " is an undefined tensor");
    Tensor symbol = new_symbol(spec, std::make_shared<Storage>());
    add_external(values_.at(symbol.id()), symbol);
    return symbol;
  }

  Recording finish(std::span<const Tensor> results) {
    for (const Tensor& result : results) {
      recording_.results.push_back(value_of("a result", result, true));
      recording_.result_specs.push_back(result.without_data());
      recording_.result_specs.back().set_id(0);
    }
    return std::move(recording_);
  }

  void take(const Op& op, std::span<const Input> inputs, std::span<const Attr> attrs,
            std::span<const Output> outputs) override {
    Results results = infer(op, inputs, attrs);
    Node node = {&op, lasting_attrs(op, attrs), {}, {}};
    blaming(op, [&] {
      check_requests(op, outputs);
      if (op.data_dependent && !only_shapes_) {
        fail<ValueError>("the size of its result depends on the data, so a graph cannot hold it");
      }
      for (size_t i = 0; i < inputs.size(); ++i) node.inputs.push_back(add_input(op, i, inputs[i]));
      for (size_t k = 0; k < outputs.size(); ++k) {
        node.outputs.push_back(add_output(op, k, inputs, outputs[k], results[k]));
        node.writes = node.writes || node.outputs.back().is_written;
      }
    });
    recording_.nodes.push_back(std::move(node));
    for (size_t k = 0; k < outputs.size(); ++k) outputs[k].take(results[k]);
  }

 private:
  bool traces() const override { return true; }
  bool follows(const Tensor& /*x*/) const override { return false; }

  void add_alias(uint64_t id, const Tensor& x) override {
    values_[id] = value_of("an argument", x, true);
  }

  Tensor new_symbol(const Tensor& spec, std::shared_ptr<Storage> storage) {
    Tensor symbol = Tensor::symbolic(spec.shape(), spec.dtype(), spec.device(), std::move(storage));
    symbol.set_id(new_id());
    values_[symbol.id()] = add_value(symbol);
    return symbol;
  }

  int add_value(const Tensor& x) {
    recording_.storages.emplace_back(x.shared_storage());
    return recording_.values++;
  }

  void add_external(int value, const Tensor& tensor) {
    if (tensor.storage() != nullptr)
      externals_.emplace(tensor.shared_storage(), recording_.externals.size());
    recording_.externals.push_back(value);
  }

  // A tensor that the trace did not make is captured, to be read anew at each replay.
  int value_of(const char* name, const Tensor& x, bool is_read) {
    if (!x.defined()) return kNoValue;
    if (const auto found = values_.find(x.id()); found != values_.end()) return found->second;
    const Switch outside(outer());
    // What an outer recorder knows lasts only as long as that recorder.
    const bool is_outers = is_taped(x) || (x.id() != 0 && !x.has_data() && is_tracing());
    if (!is_outers && is_read && !x.has_data()) refuse_symbolic(name, x);
    recording_.is_reusable = recording_.is_reusable && !is_outers;
    recording_.captured.push_back(x);
    add_external(recording_.values, x);
    return add_value(x);
  }

  Values values_of(const TensorSpec& spec, Input tensors) {
    Values values;
    for (const Tensor& x : tensors) {
      values.push_back(value_of(spec.name, x, !spec.shape_only));
      const auto external = externals_.find(x.shared_storage());
      if (external != externals_.end()) maybe_saved_.emplace(external->second, x.storage());
    }
    return values;
  }

  Node::Input add_input(const Op& op, size_t index, Input tensors) {
    const TensorSpec& spec = op.inputs[index];
    const bool is_shape = !tensors.empty() && tensors[0].storage() == nullptr;
    // A map's output takes its axis order from unread inputs too.
    const bool gives_order = op.family == Family::kMap && !is_shape && tensors[0].ndim() > 1;
    return {values_of(spec, tensors), !spec.shape_only || gives_order, is_shape};
  }

  // Replaces `results` by what the caller gets.
  Node::Output add_output(const Op& op, size_t index, std::span<const Input> inputs,
                          const Output& output, std::vector<Tensor>& results) {
    const TensorSpec& spec = op.outputs[index];
    if (output.is_given || spec.updates >= 0) {
      const Input targets = written_by(spec, inputs, output);
      check_fits(spec, results, targets);
      for (const Tensor& target : targets) {
        if (target.is_symbolic() && output.is_given) {
          fail<ValueError>("the output ", spec.name,
                           " is traced; use the op's result, or assign it");
        }
        if (target.defined()) add_write(op, spec, target);
      }
      results.assign(targets.begin(), targets.end());
      return {values_of(spec, targets), true};
    }
    Values values;
    for (Tensor& result : output.is_fresh() ? std::span(results) : std::span<Tensor>()) {
      if (result.defined()) result = new_symbol(result, storage_of_result(op, inputs));
      values.push_back(result.defined() ? values_.at(result.id()) : kNoValue);
    }
    return {values, false};
  }

  // Whether a result is a view depends on strides, so here one that may be counts as one.
  static std::shared_ptr<Storage> storage_of_result(const Op& op, std::span<const Input> inputs) {
    for (size_t i = 0; op.returns_views && i < inputs.size(); ++i) {
      if (!op.inputs[i].shape_only && !inputs[i].empty()) return inputs[i][0].shared_storage();
    }
    return std::make_shared<OwnStorage>();
  }

  void add_write(const Op& op, const TensorSpec& spec, const Tensor& target) {
    check_writable(target, "the output ", spec.name);
    target.storage()->mark_written();
    value_of(spec.name, target, true);
    const auto written = externals_.find(target.shared_storage());
    if (written == externals_.end()) return;
    ExternalWrite write = {&op, written->second, {}};
    std::erase_if(maybe_saved_, [](const auto& entry) { return entry.second->pins() == 0; });
    for (const auto& [external, storage] : maybe_saved_) write.saved.push_back(external);
    recording_.external_writes.push_back(std::move(write));
  }

  bool only_shapes_;
  Recording recording_;
  std::unordered_map<uint64_t, int> values_;                        // By id.
  std::unordered_map<std::shared_ptr<Storage>, size_t> externals_;  // The first of each storage.
  // A tape saves only what a call takes, so a write need not look at every external.
  std::map<size_t, const Storage*> maybe_saved_;
};

// A node lives if it writes to existing memory, if it is only a check, or if a result needs the
// elements that it gives.
void mark_live(Recording& recording) {
  constexpr size_t kNever = SIZE_MAX;
  std::vector<size_t>& last_need = recording.last_need;
  last_need.assign(recording.values, kNever);
  const auto is_needed = [&](int value) { return value != kNoValue && last_need[value] != kNever; };
  size_t position = recording.nodes.size();
  const auto need = [&](int value) {
    if (value != kNoValue && !is_needed(value)) last_need[value] = position;
  };
  std::for_each(recording.results.begin(), recording.results.end(), need);
  while (position-- > 0) {
    Node& node = recording.nodes[position];
    node.is_live = node.outputs.empty();
    for (Node::Output& output : node.outputs) {
      output.is_used =
          output.is_written || std::any_of(output.values.begin(), output.values.end(), is_needed);
      node.is_live = node.is_live || output.is_used;
    }
    if (!node.is_live) continue;
    node.for_each_needed(need);
    for (const Node::Output& output : node.outputs) {
      std::for_each(output.values.begin(), output.values.end(), need);
    }
  }
}

}  // namespace

Recording trace_calls(FlatFunction function, std::span<const Tensor> specs, bool only_shapes) {
  Tracer tracer(only_shapes);
  std::vector<Tensor> arguments;
  for (const Tensor& spec : specs) arguments.push_back(tracer.add_argument(spec));
  Recording recording = tracer.finish(function(arguments));
  mark_live(recording);
  return recording;
}

}  // namespace opforge::graphs
