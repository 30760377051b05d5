#include "opforge/graph/trace.h"

#include <list>
#include <mutex>

#include "opforge/core/overlap.h"
#include "opforge/dispatch/arguments.h"
#include "opforge/dispatch/outputs.h"
#include "opforge/dispatch/recorder.h"
#include "opforge/graph/interpreter.h"
#include "opforge/graph/plan.h"
#include "opforge/graph/state.h"

namespace opforge::graphs {
namespace {

constexpr size_t kMostPlans = 32;

// The first axis on which the two differ, or -1. They have one rank.
int misfit_axis(const Tensor& spec, const Tensor& x) {
  for (int axis = 0; axis < std::ssize(spec.shape()); ++axis) {
    if (spec.shape()[axis] != kUnknown && spec.shape()[axis] != x.shape()[axis]) return axis;
  }
  return -1;
}

bool fits(const Tensor& spec, const Tensor& x) {
  return x.dtype() == spec.dtype() && x.device() == spec.device() && x.ndim() == spec.ndim() &&
         misfit_axis(spec, x) < 0;
}

std::vector<Tensor> externals_of(const Recording& recording, std::span<const Tensor> arguments) {
  std::vector<Tensor> externals(arguments.begin(), arguments.end());
  externals.insert(externals.end(), recording.captured.begin(), recording.captured.end());
  return externals;
}

// Makes the checks that eager calls would, before anything is written.
void prepare_writes(const Recording& recording, std::span<const Tensor> arguments) {
  if (recording.external_writes.empty()) return;
  const std::vector<Tensor> externals = externals_of(recording, arguments);
  for (const ExternalWrite& write : recording.external_writes) {
    const Tensor& target = externals[write.external];
    blaming(*write.op, [&] {
      check_writable(target, "the tensor that the graph overwrites");
      for (const size_t saved : write.saved) {
        if (!may_overlap(target, externals[saved])) continue;
        fail<ValueError>("the tensor that the graph overwrites, ", target,
                         ", is saved for a gradient");
      }
    });
  }
  for (const ExternalWrite& write : recording.external_writes)
    externals[write.external].storage()->mark_written();
}

}  // namespace

struct Trace::State {
  Recording recording;
  std::mutex mutex;
  std::list<Plan> idle_plans;  // The latest first. One that is running is not here.

  // Moves a plan for these arguments to `taken`, if there is one.
  void take_plan(std::span<const Tensor> arguments, std::list<Plan>& taken) {
    const std::lock_guard lock(mutex);
    const auto found = std::find_if(idle_plans.begin(), idle_plans.end(),
                                    [&](const Plan& plan) { return plan.suits(arguments); });
    if (found != idle_plans.end()) taken.splice(taken.end(), idle_plans, found);
  }

  void put_back(std::list<Plan>& taken) {
    const std::lock_guard lock(mutex);
    idle_plans.splice(idle_plans.begin(), taken);
    if (idle_plans.size() > kMostPlans) idle_plans.pop_back();
  }
};

Trace::Trace(FlatFunction function, std::span<const Tensor> specs)
    : state_(std::make_shared<State>()) {
  state_->recording = trace_calls(function, specs, /*only_shapes=*/false);
  check_state(state_->recording, function, specs);
}

bool Trace::accepts(std::span<const Tensor> arguments) const {
  const std::vector<Tensor>& specs = state_->recording.specs;
  return std::equal(specs.begin(), specs.end(), arguments.begin(), arguments.end(), fits);
}

bool Trace::is_reusable() const { return state_->recording.is_reusable; }

std::vector<Tensor> Trace::replay(std::span<const Tensor> arguments) const {
  const Recording& recording = state_->recording;
  if (!accepts(arguments)) {
    fail<ValueError>("graph: it was traced for ", comma_separated(recording.specs), ", not for ",
                     comma_separated(arguments));
  }
  if (Recorder::innermost() != nullptr)
    return run_all(recording, externals_of(recording, arguments));
  for (const Tensor& x : arguments) {
    if (!x.has_data()) refuse_symbolic("graph: an argument", x);
    if (x.id() != 0) Recorder::check_thread("graph: an argument", x);
  }
  prepare_writes(recording, arguments);
  std::list<Plan> plan;
  std::vector<Tensor> results;
  state_->take_plan(arguments, plan);
  if (plan.empty()) {
    plan.emplace_back(recording,
                      run_and_lay_out(recording, externals_of(recording, arguments), results));
  } else {
    results = plan.front().run(arguments);
  }
  state_->put_back(plan);
  return results;
}

std::vector<std::string> Trace::live_ops() const {
  std::vector<std::string> names;
  for (const Node& node : state_->recording.nodes) {
    if (node.is_live) names.emplace_back(node.op->name);
  }
  return names;
}

int64_t Trace::planned_bytes() const {
  const std::lock_guard lock(state_->mutex);
  return state_->idle_plans.empty() ? 0 : state_->idle_plans.front().bytes();
}

void check_argument(std::string_view name, const Tensor& spec, const Tensor& x) {
  if (x.dtype() != spec.dtype()) {
    fail<TypeError>("graph: ", name, " is ", x, ", but its spec is ", spec);
  }
  if (x.ndim() != spec.ndim()) {
    fail<ValueError>("graph: ", name, " has ", x.ndim(), " axes, but its spec has ", spec.ndim(),
                     ": ", x, " does not fit ", spec);
  }
  if (const int axis = misfit_axis(spec, x); axis >= 0) {
    fail<ValueError>("graph: ", name, " does not have the size ", spec.shape()[axis], " on axis ",
                     axis, ": ", x, " does not fit ", spec);
  }
}

std::vector<Tensor> specs_for(std::span<const Tensor> specs, std::span<const Tensor> arguments) {
  if (specs.empty()) return {arguments.begin(), arguments.end()};
  if (specs.size() != arguments.size()) {
    fail<TypeError>("graph: it has ", specs.size(), " specs, but was given ", arguments.size(),
                    " tensors");
  }
  std::vector<Tensor> placed;
  for (size_t i = 0; i < specs.size(); ++i) {
    check_argument(text("argument ", i), specs[i], arguments[i]);
    placed.push_back(Tensor::shape_only(specs[i].shape(), specs[i].dtype(), arguments[i].device()));
  }
  return placed;
}

std::vector<Tensor> infer_results(FlatFunction function, std::span<const Tensor> specs) {
  return trace_calls(function, specs, /*only_shapes=*/true).result_specs;
}

}  // namespace opforge::graphs
