#include "opforge/autograd/pullback.h"

#include "opforge/autograd/basic_ops.h"
#include "opforge/autograd/tape.h"
#include "opforge/dispatch/outputs.h"
#include "opforge/dispatch/transfer.h"
#include "opforge/rules/values.h"

namespace opforge::autograd {
namespace {

std::vector<Tensor> tensors_of(const std::vector<Kept>& list, const char* name) {
  std::vector<Tensor> tensors;
  for (const Kept& kept : list) {
    kept.check_unchanged(name);
    tensors.push_back(kept.tensor());
  }
  return tensors;
}

// One walk back through a record. Every step is a call of an op, so an outer tape or tracer sees
// it.
class Sweep {
 public:
  Sweep(const Record& record, std::span<const Tensor> arriving) : gradients_(record.values) {
    if (arriving.size() != record.results.size()) {
      fail<ValueError>("vjp: the function has ", record.results.size(), " results, but ",
                       arriving.size(), " gradients were given");
    }
    for (size_t i = 0; i < arriving.size(); ++i) {
      if (arriving[i].defined()) seed(i, record.results[i], arriving[i]);
    }
  }

  void step(const Entry& entry) {
    const auto has_gradient = [&](const std::vector<Kept>& list) {
      return std::any_of(list.begin(), list.end(), [&](const Kept& kept) {
        return kept.value() != kConstant && gradients_[kept.value()].defined();
      });
    };
    if (std::none_of(entry.outputs.begin(), entry.outputs.end(), has_gradient)) return;
    if (entry.op->only_reshapes) {  // Its backward op would copy.
      const Kept& x = entry.inputs[0][0];
      return add(x, apply(kBasicOps.reshape_like, {take(entry.outputs[0][0]), x.tensor()}));
    }
    if (entry.op->backward != nullptr) return run_backward(entry);
    if (entry.op->transpose != nullptr) return run_transpose(entry);
    if (entry.op != &kClone) {
      fail<TypeError>(entry.op->name,
                      ": its gradient is needed, but its entry has no key 'grad'; "
                      "give it one, or 'grad: none' to treat it as constant");
    }
    const Kept& source = entry.inputs[0][0];
    add(source, to_device(take(entry.outputs[0][0]), source.tensor().device()));
  }

  std::vector<Tensor> finish(const Record& record) {
    std::vector<Tensor> result;
    for (const Kept& argument : record.arguments) {
      result.push_back(argument.value() == kConstant ? Tensor() : take(argument));
    }
    return result;
  }

 private:
  void seed(size_t index, const Kept& result, const Tensor& gradient) {
    const Tensor& like = result.tensor();
    if (!like.defined()) return;
    if (rule::equal(gradient.shape(), like.shape()).is_false() ||
        gradient.device() != like.device()) {
      fail<ValueError>("vjp: result ", index, " is ", like, " on ", like.device(),
                       ", but its gradient is ", gradient, " on ", gradient.device());
    }
    add(result, gradient);
  }

  void add(const Kept& to, const Tensor& gradient) {
    if (to.value() == kConstant || !gradient.defined()) return;
    const Tensor term = converted(gradient, to.tensor().dtype());
    Tensor& total = gradients_[to.value()];
    total = total.defined() ? apply(kBasicOps.add, {total, term}) : term;
  }

  // A value's finished gradient, or zeros.
  Tensor take(const Kept& from) {
    Tensor gradient =
        from.value() == kConstant ? Tensor() : std::exchange(gradients_[from.value()], {});
    const DType dtype = from.tensor().dtype();
    return gradient.defined()
               ? gradient
               : zeros(from.tensor(), dtype.is_float() ? dtype : gradient_type(dtype));
  }

  void add_all(const std::vector<Kept>& to, const std::vector<Tensor>& gradients) {
    for (size_t item = 0; item < gradients.size(); ++item) add(to[item], gradients[item]);
  }

  void run_backward(const Entry& entry) {
    const Op& op = *entry.op;
    Results inputs;
    blaming(op, [&] {
      for (size_t i = 0; i < op.inputs.size(); ++i) {
        inputs.push_back(tensors_of(entry.inputs[i], op.inputs[i].name));
      }
      for (size_t k = 0; k < op.outputs.size(); ++k) {
        if (saved_position(op, k) >= 0)
          inputs.push_back(tensors_of(entry.outputs[k], op.outputs[k].name));
      }
    });
    if (op.from_saved != nullptr) entry.saved.add_inputs(op, inputs);
    for (const std::vector<Kept>& list : entry.outputs) {
      inputs.emplace_back();
      for (const Kept& output : list) inputs.back().push_back(take(output));
      // A backward op's output that was not asked for.
      if (!op.outputs[&list - entry.outputs.data()].list) inputs.back().resize(1);
    }
    const std::span<const TensorSpec> specs = op.backward->outputs;
    Results results(specs.size());
    std::vector<Output> outputs;
    for (size_t k = 0; k < specs.size(); ++k) {
      const std::vector<Kept>& list = entry.inputs[specs[k].gradient_of];
      const bool is_wanted = std::any_of(
          list.begin(), list.end(), [](const Kept& kept) { return kept.value() != kConstant; });
      outputs.push_back(is_wanted ? Output::fresh(results[k]) : Output::skip());
    }
    call(op.from_saved != nullptr ? *op.from_saved : *op.backward, as_inputs(inputs), entry.attrs,
         outputs);
    for (size_t k = 0; k < specs.size(); ++k)
      add_all(entry.inputs[specs[k].gradient_of], results[k]);
  }

  // The entry is a move's backward op. It is linear, so its derivative is the move itself.
  void run_transpose(const Entry& entry) {
    const Op& forward = *entry.op->transpose;
    Results inputs(forward.inputs.size());
    for (size_t k = 0; k < entry.outputs.size(); ++k) {
      for (const Kept& output : entry.outputs[k]) {
        const bool has_gradient =
            output.value() != kConstant && gradients_[output.value()].defined();
        inputs[entry.op->outputs[k].gradient_of].push_back(has_gradient ? take(output) : Tensor());
      }
    }
    for (size_t i = 0; i < inputs.size(); ++i) {
      inputs[i].resize(entry.inputs[i].size());
      for (size_t item = 0; item < inputs[i].size(); ++item) {
        const Tensor& original = entry.inputs[i][item].tensor();
        entry.inputs[i][item].check_unchanged(forward.inputs[i].name);
        if (forward.inputs[i].shape_only || is_index(*entry.op, i)) inputs[i][item] = original;
        if (!inputs[i][item].defined()) inputs[i][item] = zeros(original, original.dtype());
      }
    }
    const Results results = call(forward, as_inputs(inputs), entry.attrs);
    const size_t first_arriving = entry.inputs.size() - results.size();
    for (size_t k = 0; k < results.size(); ++k)
      add_all(entry.inputs[first_arriving + k], results[k]);
  }

  std::vector<Tensor> gradients_;  // By value. Undefined until one arrives.
};

void unpin(Record& record) {
  for (Entry& entry : record.entries) {
    for (KeptLists* lists : {&entry.inputs, &entry.outputs}) {
      for (std::vector<Kept>& list : *lists) {
        for (Kept& kept : list) kept.unpin();
      }
    }
  }
}

}  // namespace

Pullback::Pullback(FlatFunction function, std::span<const Tensor> arguments,
                   std::vector<Tensor>& results)
    : record_(std::make_shared<Record>(record_calls(function, arguments, results))) {}

std::vector<Tensor> Pullback::operator()(std::span<const Tensor> arriving) const {
  Sweep sweep(*record_, arriving);
  for (auto entry = record_->entries.rbegin(); entry != record_->entries.rend(); ++entry) {
    sweep.step(*entry);
  }
  unpin(*record_);
  std::vector<Tensor> gradients = sweep.finish(*record_);
  for (Tensor& gradient : gradients) {  // A write to it must not change the caller's tensor.
    const auto shares = [&](const Tensor& given) {
      return gradient.has_data() && given.storage() == gradient.storage();
    };
    if (std::any_of(arriving.begin(), arriving.end(), shares))
      gradient = clone(gradient, gradient.device());
  }
  return gradients;
}

void Pullback::hand_out(std::span<const Tensor> results) {
  for (Entry& entry : record_->entries) {
    for (const Tensor& result : results) entry.saved.forget_output_in(result.storage());
  }
}

std::vector<Tensor> Pullback::gradients_of_first() && {
  const std::shared_ptr<Record> record = std::move(record_);
  const auto is_float = [](const Kept& kept) { return kept.value() != kConstant; };
  if (std::none_of(record->arguments.begin(), record->arguments.end(), is_float)) {
    fail<TypeError>("grad: only floats have gradients, and there is none to differentiate");
  }
  const Tensor result = record->results.empty() ? Tensor() : record->results[0].tensor();
  if (!result.defined() || !result.dtype().is_float()) {
    fail<TypeError>("grad: the function must give a float, not ", result);
  }
  if (result.size() != 1) {
    fail<ValueError>("grad: the function must give one element, not ", result,
                     "; sum it, or use vjp");
  }
  std::vector<Tensor> arriving(record->results.size());
  arriving[0] = apply(kBasicOps.ones, {result}, {Attr()});
  Sweep sweep(*record, arriving);
  for (; !record->entries.empty(); record->entries.pop_back()) sweep.step(record->entries.back());
  return sweep.finish(*record);
}

}  // namespace opforge::autograd
