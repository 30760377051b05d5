#include "opforge/autograd/tape.h"

#include <unordered_map>

#include "opforge/dispatch/arguments.h"
#include "opforge/dispatch/outputs.h"
#include "opforge/dispatch/recorder.h"
#include "opforge/dispatch/transfer.h"

namespace opforge::autograd {
namespace {

bool is_linear(const Op& op) { return op.transpose != nullptr || &op == &kClone; }

// Whether a gradient can flow back from the op's outputs to this input.
bool carries_gradient(const Op& op, int input) {
  if (op.plain != nullptr) return op.plain->expand != nullptr || carries_gradient(*op.plain, input);
  if (op.backward != nullptr) {
    return std::any_of(op.backward->outputs.begin(), op.backward->outputs.end(),
                       [&](const TensorSpec& spec) { return spec.gradient_of == input; });
  }
  const bool is_followed = is_linear(op) || op.expand != nullptr || op.gradient_undeclared;
  return is_followed && !op.inputs[input].shape_only;
}

// Whether a backward op is asked for a gradient whose own derivative only its expansion gives.
bool needs_expansion(const Op& op, std::span<const Output> outputs) {
  for (size_t k = 0; op.expand != nullptr && k < outputs.size(); ++k) {
    if (outputs[k].is_fresh() && !op.outputs[k].adjoint) return true;
  }
  return false;
}

// The inputs of the plain backward op, from those of `from_saved`. What was saved is a constant to
// a tape, so higher derivatives must not use it.
std::vector<Input> without_saved(const Op& from_saved, std::span<const Input> inputs) {
  std::vector<Input> kept;
  for (size_t i = 0; i < inputs.size(); ++i) {
    const std::string_view wanted = from_saved.plain->inputs[kept.size()].name;
    if (from_saved.inputs[i].name == wanted) kept.push_back(inputs[i]);
  }
  return kept;
}

void run_expansion(const Op& op, std::span<const Input> inputs, std::span<const Attr> attrs,
                   std::span<const Output> outputs) {
  Results gradients = infer(op, inputs, attrs);
  for (size_t k = 0; k < outputs.size(); ++k) {
    for (size_t item = 0; item < gradients[k].size(); ++item) {
      const bool is_wanted = outputs[k].is_fresh() && gradients[k][item].defined();
      const Tensor& input = inputs[op.outputs[k].gradient_of][item];
      gradients[k][item] = is_wanted ? input.without_data() : Tensor();
    }
  }
  const std::vector<std::span<Tensor>> targets(gradients.begin(), gradients.end());
  Call call(op, inputs, attrs);
  bind_arguments(call, /*needs_data=*/false);
  call.outputs = targets;
  blaming(op, [&] { op.expand(call); });
  for (size_t k = 0; k < outputs.size(); ++k) outputs[k].take(gradients[k]);
}

class Tape final : public Recorder {
 public:
  Tensor watch(const Tensor& x) {
    Tensor watched = x.defined() && x.dtype().is_float() ? alias(x) : x;
    const int value = x.defined() && x.dtype().is_float() ? follow(watched) : kConstant;
    record_.arguments.emplace_back(watched, value, false);
    return watched;
  }

  Record finish(std::span<const Tensor> results) {
    for (const Tensor& result : results) {
      record_.results.emplace_back(result, value_of("a result", result), false);
    }
    drop_unused();
    return std::move(record_);
  }

  void take(const Op& op, std::span<const Input> inputs, std::span<const Attr> attrs,
            std::span<const Output> outputs) override {
    bool is_followed = false;
    blaming(op, [&] { is_followed = examine(op, inputs, outputs); });
    if (!is_followed) return pass_on(op, inputs, attrs, outputs);
    if (op.plain != nullptr && op.plain->expand != nullptr) {
      return take(*op.plain, without_saved(op, inputs), attrs, outputs);
    }
    if (needs_expansion(op, outputs)) return run_expansion(op, inputs, attrs, outputs);
    if (op.saving == nullptr) return record(op, inputs, attrs, outputs);
    std::vector<Tensor> saved;
    SmallVector<Output, 4> all(outputs.begin(), outputs.end());
    all.push_back(Output::fresh(saved));
    record(*op.saving, inputs, attrs, all);
  }

 private:
  struct Followed {
    int value;
    uint64_t version;  // Of its storage, when it was made.
  };

  void pass_on(const Op& op, std::span<const Input> inputs, std::span<const Attr> attrs,
               std::span<const Output> outputs) {
    const Switch outside(outer());
    call(op, inputs, attrs, outputs);
  }

  // `called` may be the variant that saves.
  void record(const Op& called, std::span<const Input> inputs, std::span<const Attr> attrs,
              std::span<const Output> outputs) {
    const Op& op = called.plain != nullptr ? *called.plain : called;
    // Before the call, whose result may be put into the variable of an input.
    KeptLists kept = keep_inputs(op, inputs);
    pass_on(called, inputs, attrs, outputs);
    record_.entries.push_back({&op,
                               lasting_attrs(op, attrs),
                               std::move(kept),
                               keep_outputs(op, outputs.first(op.outputs.size())),
                               {}});
    if (op.from_saved == nullptr) return;
    const std::span<Tensor> values =
        &called != &op ? outputs.back().results() : std::span<Tensor>();
    record_.entries.back().saved =
        Saved(op, {values.begin(), values.end()}, outputs[0].results()[0]);
  }

  static uint64_t version_of(const Tensor& x) {
    return x.storage() != nullptr ? x.storage()->version() : 0;
  }

  bool traces() const override { return false; }

  bool follows(const Tensor& x) const override {
    return followed_.contains(x.id() & ~Tensor::kUnrecordedView);
  }

  void add_alias(uint64_t id, const Tensor& x) override {
    const int value = value_of("an argument", x);
    if (value != kConstant) followed_[id] = {value, version_of(x)};
  }

  int follow(Tensor& x) {
    if (x.id() == 0) x.set_id(new_id());
    followed_[x.id()] = {record_.values, version_of(x)};
    return record_.values++;
  }

  int value_of(const char* name, const Tensor& x) const {
    if (!follows(x)) return kConstant;
    const auto found = followed_.find(x.id());
    if (found == followed_.end()) {
      fail<ValueError>(name,
                       " is a view that no op made, so its gradient would be lost; use an op "
                       "in place of as_strided or the functions of opforge::views");
    }
    if (x.storage() != nullptr && found->second.version != version_of(x)) {
      fail<ValueError>(name, " is being differentiated, and its memory has been written since");
    }
    return found->second.value;
  }

  // Whether the call must be recorded. Refuses a write that the gradient could not follow.
  bool examine(const Op& op, std::span<const Input> inputs, std::span<const Output> outputs) const {
    check_requests(op, outputs);
    if (inputs.size() != op.inputs.size()) return false;  // The call itself says what is wrong.
    const TensorSpec* source = nullptr;
    for (int i = 0; i < std::ssize(inputs); ++i) {
      for (const Tensor& x : inputs[i]) {
        if (carries_gradient(op, i) && value_of(op.inputs[i].name, x) != kConstant)
          source = &op.inputs[i];
      }
    }
    for (size_t k = 0; k < outputs.size(); ++k) {
      for (const Tensor& target : written_by(op.outputs[k], inputs, outputs[k])) {
        if (source == nullptr && !follows(target)) continue;
        fail<ValueError>(source != nullptr ? source->name : op.outputs[k].name,
                         " is being differentiated, so the op cannot write to existing memory");
      }
    }
    return source != nullptr;
  }

  KeptLists keep_inputs(const Op& op, std::span<const Input> inputs) const {
    KeptLists kept(inputs.size());
    for (int i = 0; i < std::ssize(inputs); ++i) {
      const bool is_read =
          op.backward != nullptr ? !op.backward->inputs[i].shape_only : is_index(op, i);
      kept[i].reserve(inputs[i].size());
      for (const Tensor& x : inputs[i]) {
        const int value = carries_gradient(op, i) ? value_of(op.inputs[i].name, x) : kConstant;
        kept[i].emplace_back(x, value, is_read);
      }
    }
    return kept;
  }

  KeptLists keep_outputs(const Op& op, std::span<const Output> outputs) {
    KeptLists kept(outputs.size());
    for (size_t k = 0; k < outputs.size(); ++k) {
      const int position = saved_position(op, k);
      const bool is_read = position >= 0 && !op.backward->inputs[position].shape_only;
      kept[k].reserve(outputs[k].results().size());
      for (Tensor& y : outputs[k].results()) {
        const int value = y.defined() && y.dtype().is_float() ? follow(y) : kConstant;
        kept[k].emplace_back(y, value, is_read);
      }
    }
    return kept;
  }

  // Frees what was saved for calls that lead to no result.
  void drop_unused() {
    std::vector<bool> is_used(record_.values);
    const auto use = [&](const std::vector<Kept>& list) {
      for (const Kept& kept : list) {
        if (kept.value() != kConstant) is_used[kept.value()] = true;
      }
    };
    const auto has_used = [&](const std::vector<Kept>& list) {
      return std::any_of(list.begin(), list.end(), [&](const Kept& kept) {
        return kept.value() != kConstant && is_used[kept.value()];
      });
    };
    use(record_.results);
    for (auto entry = record_.entries.rbegin(); entry != record_.entries.rend(); ++entry) {
      if (std::any_of(entry->outputs.begin(), entry->outputs.end(), has_used)) {
        std::for_each(entry->inputs.begin(), entry->inputs.end(), use);
      } else {
        entry->op = nullptr;
      }
    }
    std::erase_if(record_.entries, [](const Entry& entry) { return entry.op == nullptr; });
  }

  Record record_;
  std::unordered_map<uint64_t, Followed> followed_;  // By id.
};

}  // namespace

Record record_calls(FlatFunction function, std::span<const Tensor> arguments,
                    std::vector<Tensor>& results) {
  const bool is_outermost = Recorder::innermost() == nullptr;
  Tape tape;
  std::vector<Tensor> watched;
  for (const Tensor& argument : arguments) watched.push_back(tape.watch(argument));
  results = function(watched);
  Record record = tape.finish(results);
  if (is_outermost) {
    for (Tensor& result : results) result.set_id(0);
  }
  return record;
}

}  // namespace opforge::autograd
