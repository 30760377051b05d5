// The one way into every op. The generated C++ API is a typed layer over it.
#pragma once

#include <vector>

#include "opforge/core/op.h"

namespace opforge {

// What a call does with one of the op's outputs.
struct Output {
  // Puts new tensors into the variable, once the call has succeeded. An output that updates an
  // input overwrites it, and the variable gets that input.
  static Output fresh(Tensor& result) { return {.tensor = &result}; }
  static Output fresh(std::vector<Tensor>& results) { return {.list = &results}; }
  // Writes into the caller's tensors, which must have the output's shape and dtype.
  static Output into(std::span<const Tensor> targets) {
    return {.given = targets, .is_given = true};
  }
  // Does not produce it. Only a gradient may be skipped.
  static Output skip() { return {}; }

  bool is_fresh() const { return tensor != nullptr || list != nullptr; }
  // The variable's tensors, if it is fresh.
  std::span<Tensor> results() const {
    return list != nullptr ? std::span(*list) : std::span(tensor, tensor != nullptr ? 1 : 0);
  }
  // Sets them.
  void take(std::span<Tensor> values) const;

  Tensor* tensor = nullptr;
  std::vector<Tensor>* list = nullptr;
  std::span<const Tensor> given = {};
  bool is_given = false;
};

// Checks the arguments, then runs the op on the device of its inputs. If a check fails, no output
// has changed. On CUDA it only queues the work, on the calling thread's current stream.
void call(const Op& op, std::span<const Input> inputs, std::span<const Attr> attrs,
          std::span<const Output> outputs);

// All the tensors, in order.
std::vector<Tensor> flattened(Results lists);

inline std::vector<Input> as_inputs(const Results& tensors) {
  return {tensors.begin(), tensors.end()};
}

Results call(const Op& op, std::span<const Input> inputs, std::span<const Attr> attrs);

// The one tensor that an op gives, for inputs of one tensor each.
Tensor apply(const Op& op, std::initializer_list<Tensor> inputs,
             std::initializer_list<Attr> attrs = {});

// The outputs as shape-only tensors. The inputs may be shape-only too, with unknown dimensions: a
// condition that depends on one passes here, and is checked when the data arrives.
Results infer(const Op& op, std::span<const Input> inputs, std::span<const Attr> attrs);

// An `ints` or `axes` argument: a list, or a bare integer.
template <bool Optional>
struct ListArgument {
  // NOLINTBEGIN(google-explicit-constructor)
  ListArgument(std::initializer_list<int64_t> values) : attr(Ints(values)) {}
  ListArgument(Ints values) : attr(std::move(values)) {}
  ListArgument(const std::vector<int64_t>& values) : attr(Ints(values.begin(), values.end())) {}
  ListArgument(int64_t value) : attr(Ints{value}) {}
  ListArgument(std::nullopt_t /*none*/) requires Optional {}
  // NOLINTEND(google-explicit-constructor)

  Attr attr;
};
using IntsArgument = ListArgument<false>;
using OptionalInts = ListArgument<true>;

// An `ints` argument that has words too.
struct IntsOrWord : IntsArgument {
  using IntsArgument::IntsArgument;
  // NOLINTBEGIN(google-explicit-constructor)
  IntsOrWord(std::string_view word) : IntsArgument(Ints()) { attr = word; }
  template <size_t N>
  IntsOrWord(const char (&word)[N]) : IntsOrWord(std::string_view(word)) {}
  // NOLINTEND(google-explicit-constructor)
};

// A list of tensors as an argument: braces, a vector or a span.
struct TensorList : std::span<const Tensor> {
  using span::span;
  // NOLINTBEGIN(google-explicit-constructor)
  TensorList(std::span<const Tensor> tensors) : span(tensors) {}
  TensorList(std::initializer_list<Tensor> tensors) : span(tensors.begin(), tensors.size()) {}
  // NOLINTEND(google-explicit-constructor)
};

// For an optional input, as a call takes it.
inline const Tensor kNoTensor;

inline Input one(const Tensor& tensor) { return {&tensor, 1}; }

template <class T>
Attr to_attr(const T& value) {
  if constexpr (std::is_arithmetic_v<T>) {
    return Scalar(value);
  } else if constexpr (requires { value.attr; }) {
    return value.attr;
  } else if constexpr (requires { value.has_value(); }) {
    return value ? to_attr(*value) : Attr();
  } else {
    return value;
  }
}

}  // namespace opforge
