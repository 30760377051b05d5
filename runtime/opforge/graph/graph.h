// Graphs: a function that is traced once and then replayed, with the bits of eager calls.
#pragma once

#include <list>
#include <map>
#include <mutex>
#include <optional>
#include <typeindex>

#include "opforge/graph/trace.h"

namespace opforge {

// A shape and a dtype. Dimensions may be kUnknown.
inline Tensor spec(Shape shape, DType dtype) { return Tensor::shape_only(std::move(shape), dtype); }

namespace graphs {

// The traces of one function, for one list of argument types.
template <class Arguments, class Result>
class Traces {
 public:
  static constexpr size_t kMostKept = 64;

  struct Entry {
    Arguments arguments;  // Their form.
    Result result;
    Trace trace;
  };

  std::shared_ptr<const Entry> find(const Arguments& arguments, std::span<const Tensor> leaves) {
    const std::lock_guard lock(mutex_);
    const auto found = std::find_if(entries_.begin(), entries_.end(), [&](const auto& entry) {
      return entry->trace.accepts(leaves) && tree::same_form(entry->arguments, arguments);
    });
    if (found == entries_.end()) return nullptr;
    entries_.splice(entries_.begin(), entries_, found);
    return entries_.front();
  }

  template <class Function>
  std::shared_ptr<const Entry> add(const Function& function, const Arguments& arguments,
                                   std::span<const Tensor> specs) {
    std::optional<Result> result;
    const auto flat = [&](const std::vector<Tensor>& symbols) {
      const Arguments given = tree::with_leaves(arguments, symbols);
      std::vector<Tensor> leaves = tree::leaves(result.emplace(std::apply(function, given)));
      // A value that is kept would count as state.
      tree::for_each(*result, [](Tensor& leaf) { leaf = Tensor(); });
      return leaves;
    };
    const Trace trace(flat, specs);
    auto entry =
        std::make_shared<const Entry>(Entry{tree::form_of(arguments), std::move(*result), trace});
    if (!trace.is_reusable()) return entry;
    const std::lock_guard lock(mutex_);
    entries_.push_front(entry);
    if (entries_.size() > kMostKept) entries_.pop_back();
    return entry;
  }

 private:
  std::mutex mutex_;
  std::list<std::shared_ptr<const Entry>> entries_;  // The latest first.
};

}  // namespace graphs

// Copies share their traces.
template <class Function>
class Graph {
 public:
  Graph(Function function, std::vector<Tensor> specs)
      : state_(std::make_shared<State>(std::move(function), std::move(specs))) {}

  // The arguments and the result are tensors, or trees of them. Anything else in an argument is a
  // constant of the trace, and another value of it traces again.
  template <class... Given>
  auto operator()(const Given&... given) const {
    using Arguments = std::tuple<std::decay_t<const Given>...>;
    using Result = std::decay_t<std::invoke_result_t<const Function&, const Given&...>>;
    const Arguments arguments(given...);
    const std::vector<Tensor> leaves = tree::leaves(arguments);
    auto& traces = state_->template traces<graphs::Traces<Arguments, Result>>();
    auto entry = traces.find(arguments, leaves);
    if (!entry)
      entry = traces.add(state_->function, arguments, graphs::specs_for(state_->specs, leaves));
    return tree::with_leaves(entry->result, entry->trace.replay(leaves));
  }

 private:
  struct State {
    State(Function traced, std::vector<Tensor> given)
        : function(std::move(traced)), specs(std::move(given)) {}

    template <class Traces>
    Traces& traces() {
      const std::lock_guard lock(mutex);
      std::shared_ptr<void>& found = by_type[typeid(Traces)];
      if (!found) found = std::make_shared<Traces>();
      return *static_cast<Traces*>(found.get());
    }

    const Function function;
    const std::vector<Tensor> specs;
    std::mutex mutex;
    std::map<std::type_index, std::shared_ptr<void>> by_type;
  };

  std::shared_ptr<State> state_;
};

// With specs, one for each tensor of the arguments, a single trace serves every call that fits
// them. Without, each new shape or dtype traces again.
template <class Function, class... Specs>
Graph<Function> graph(Function function, const Specs&... specs) {
  return {std::move(function), tree::leaves(std::tie(specs...))};
}

// What function(specs...) would give, as shape-only tensors. No op runs.
template <class Function, class... Specs>
requires std::is_invocable_v<Function&, const Specs&...>
auto infer(Function&& function, const Specs&... specs) {
  const std::tuple<Specs...> form(specs...);
  std::optional<std::decay_t<std::invoke_result_t<Function&, const Specs&...>>> result;
  const auto flat = [&](const std::vector<Tensor>& symbols) {
    const auto given = tree::with_leaves(form, symbols);
    return tree::leaves(result.emplace(std::apply(function, given)));
  };
  const std::vector<Tensor> shapes = graphs::infer_results(flat, tree::leaves(form));
  return tree::with_leaves(std::move(*result), shapes);
}

}  // namespace opforge
