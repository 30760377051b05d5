// Reverse-mode gradients. A function's arguments and results are tensors, or trees of them: any
// nesting of vectors, arrays, pairs, tuples and maps. These nest, and compose with `graph`.
#pragma once

#include <optional>

#include "opforge/autograd/pullback.h"

namespace opforge {

// The result of function(arguments...), and a function from the gradient at that result to a tuple
// with the gradient of each argument. That of a tensor that is no float is undefined.
template <class Function, class... Arguments>
auto vjp(Function&& function, const Arguments&... arguments) {
  using Result = std::decay_t<std::invoke_result_t<Function&, const Arguments&...>>;
  const auto form = tree::form_of(std::tuple<Arguments...>(arguments...));
  std::optional<Result> result;
  const auto flat = [&](const std::vector<Tensor>& watched) {
    const auto given = tree::with_leaves(form, watched);
    return tree::leaves(result.emplace(std::apply(function, given)));
  };
  std::vector<Tensor> values;
  autograd::Pullback pullback(flat, tree::leaves(std::tie(arguments...)), values);
  pullback.hand_out(values);
  auto pull = [pullback, form](const Result& gradient) {
    return tree::with_leaves(form, pullback(tree::leaves(gradient)));
  };
  return std::pair(tree::with_leaves(std::move(*result), values), std::move(pull));
}

// A function that gives the one-element result of `function`, and its gradient with respect to the
// first argument.
template <class Function>
auto value_and_grad(Function function) {
  return [function]<class First>(const First& first, const auto&... others) {
    const auto flat = [&](const std::vector<Tensor>& watched) {
      return std::vector<Tensor>{function(tree::with_leaves(first, watched), others...)};
    };
    std::vector<Tensor> values;
    autograd::Pullback pullback(flat, tree::leaves(first), values);
    return std::pair(values[0], tree::with_leaves(first, std::move(pullback).gradients_of_first()));
  };
}

// The same, giving the gradient alone.
template <class Function>
auto grad(Function function) {
  return [both = value_and_grad(std::move(function))](const auto&... arguments) {
    return both(arguments...).second;
  };
}

}  // namespace opforge
