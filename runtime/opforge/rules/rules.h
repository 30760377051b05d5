// The functions that generated `require` and `shape` rules call.
#pragma once

#include <vector>

#include "opforge/core/op.h"
#include "opforge/rules/values.h"

namespace opforge::rule {

template <class List>
Int len(const List& list) {
  return static_cast<int64_t>(list.size());
}

// Counts a negative index from the end; throws ValueError if it is out of range.
size_t position(Int index, size_t length);

template <class List>
auto at(const List& list, Int index) {
  return list[position(index, list.size())];
}

inline const Tensor& at(const Input& list, Int index) { return list[position(index, list.size())]; }

// The positions that list[start:stop:step] takes.
Ints slice_positions(size_t length, std::optional<Int> start, std::optional<Int> stop, Int step);

template <class Result, class List>
Result slice(const List& list, std::optional<Int> start, std::optional<Int> stop, Int step) {
  Result result;
  for (const int64_t i : slice_positions(list.size(), start, stop, step)) result.push_back(list[i]);
  return result;
}

template <class List, class Item>
List single(const Item& item) {
  List result;
  result.push_back(item);
  return result;
}

template <class List, class... Parts>
List concatenate(const Parts&... parts) {
  List result;
  (std::copy(parts.begin(), parts.end(), std::back_inserter(result)), ...);
  return result;
}

inline Ints items(const Pair& pair) { return {pair.first, pair.second}; }

// Throws ValueError unless each list has two items.
Pairs pairs(const std::vector<Ints>& lists);

// How many numbers lie from `start` up to but without `stop`, `step` apart. Exact for integers.
Int steps(Scalar start, Scalar stop, Scalar step);

// The size times the factor, rounded down.
Int scaled(Int size, double factor);

// An `ints` attribute with `length` items, where one stands for all. None or an empty list stands
// for the attribute `otherwise`, if there is one, and a word for zeros.
Ints sized_attr(const Call& call, int attr, size_t length, int otherwise = -1);

// Empty if the attribute has integers.
inline std::string_view word_of(const Attr& attr) {
  const auto* word = std::get_if<std::string_view>(&attr);
  return word != nullptr ? *word : std::string_view();
}

inline std::optional<Ints> one_axis(Int axis) { return Ints{known(axis)}; }
inline std::optional<Ints> one_axis(const std::optional<int64_t>& axis) {
  return axis ? one_axis(Int(*axis)) : std::nullopt;
}

Truth all(const std::vector<Truth>& conditions);
Truth any(const std::vector<Truth>& conditions);

Ints range(Int start, Int stop, Int step);
Ints repeat(const Ints& items, Int times);
Truth contains(const Ints& list, Int item);
Int sum(const Ints& list);
Int prod(const Ints& list);
Int minimum(const Ints& list);
Int maximum(const Ints& list);

inline std::optional<Tensor> if_present(const Tensor& input) {
  return input.defined() ? std::optional(input) : std::nullopt;
}

// An optional argument where None is not allowed.
template <class T>
T required(const std::optional<T>& value, const char* name) {
  if (!value) fail<ValueError>(name, " cannot be None here");
  return *value;
}

template <class... Rest>
Shape broadcast(Shape first, const Rest&... rest) {
  (broadcast_with(first, rest), ...);
  return first;
}

// The shape after a reduction along `axes`, or along all of them.
Shape reduced(const Shape& shape, const std::optional<Ints>& axes, Truth keepdims);
Shape inserted(Shape shape, Int axis, Int size);
Shape removed(Shape shape, Int axis);
Shape replaced(Shape shape, Int axis, Int size);
Int normalize_axis(Int axis, Int rank);

// An axis of an input that the key `dims` names. It counts from the end, so it is negative.
struct Dim {
  int input;
  int axis;
};

// An input has so many axes. If it is open, any others may come before them, and those broadcast.
// `written` is its list, as the entry has it.
struct Rank {
  int input;
  int count;
  bool is_open;
  const char* written;
};
void check_dims(const Call& call, std::initializer_list<Rank> ranks);

// The one size of these axes, which is 0 if all their inputs are None. `fixed` is a size that the
// entry states as a number.
Int dim(const Call& call, const char* name, std::initializer_list<Dim> axes, int64_t fixed = -1);

// A value as the message of a false condition shows it.
template <class T>
std::string shown(const T& value) {
  if constexpr (std::is_same_v<T, Input> || requires { value.capacity(); }) {
    return text("[", comma_separated(value), "]");
  } else {
    return text(value);
  }
}

// Throws the ValueError of a false condition. `values` are names, each followed by its value.
template <class... Values>
[[noreturn]] void violated(const char* condition, const Values&... values) {
  fail<ValueError>("requires ", condition, sizeof...(values) > 0 ? ", but " : "", values...);
}

inline void add_output(OutputShapes& shapes, const Shape& shape) {
  shapes.emplace_back().emplace_back(shape);
}
void add_output(OutputShapes& shapes, const std::vector<Shape>& list);

// A backward op's rule, from the forward one's: the gradients that arrive must have the shapes of
// the outputs, and those that leave have the shapes of the inputs.
void backward_rule(const Call& call, const Op& forward, OutputShapes& shapes);

// Its second half.
void gradient_shapes(const Call& call, OutputShapes& shapes);

}  // namespace opforge::rule
