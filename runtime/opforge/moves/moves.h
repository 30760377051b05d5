// A `move` body as a tree of primitives. One generated function builds it, and it then serves
// three ends: the outputs' shapes, their values, and the inputs' gradients.
#pragma once

#include <memory>
#include <vector>

#include "opforge/rules/rules.h"

namespace opforge::moves {

class Node;

// A value of the body. Going forwards, a view of an input is just that view, which costs no
// allocation. Anything else is a node, which is computed only once its target is known.
class Value {
 public:
  explicit Value(Tensor view);
  explicit Value(std::shared_ptr<Node> node);
  // Out of line, as generated bodies make many.
  Value(const Value& other);
  Value(Value&& other) noexcept;
  Value& operator=(const Value& other);
  Value& operator=(Value&& other) noexcept;
  ~Value();

  const Shape& shape() const;
  const Tensor* view() const { return view_.defined() ? &view_ : nullptr; }
  Node& node() const;

 private:
  Tensor view_;
  mutable std::shared_ptr<Node> node_;  // A view gets one when another primitive asks for it.
};

using Values = std::vector<Value>;

Value reshape(const Value& x, const Ints& shape);
Value permute(const Value& x, const Ints& axes);
Value expand_dims(const Value& x, rule::Int axis);
Value broadcast_to(const Value& x, const Ints& shape);
Value slice(const Value& x, rule::Int axis, std::optional<rule::Int> start,
            std::optional<rule::Int> stop, rule::Int step);
Value window(const Value& x, const Ints& start, const Ints& size, std::string_view outside,
             Scalar fill);
Value flip(const Value& x, const std::optional<Ints>& axes);
Value unfold(const Value& x, rule::Int axis, rule::Int size, rule::Int step);
Value copy(const Value& x);
Value join(const Values& xs, rule::Int axis);
Value gather(const Value& x, rule::Int axis, const Value& index);
Value scatter(const Value& x, rule::Int axis, const Value& index, const Value& values,
              std::string_view combine, rule::Truth corner);

// A body's inputs and outputs.
class Scope {
 public:
  enum Direction : uint8_t { kForwards, kBackwards };

  // `outputs` have the shapes that the shape rule gave, if the op has one.
  Scope(const Call& call, size_t inputs, std::span<const Input> outputs, Direction direction);

  const Values& inputs(int index) const { return inputs_[index]; }
  const Value& input(int index) const { return inputs_[index][0]; }
  const Input& outputs(int index) const { return expected_[index]; }
  const Tensor& output(int index) const { return expected_[index][0]; }

  // A window's fill value is a constant term, which the op's transpose leaves out.
  Value window(const Value& x, const Ints& start, const Ints& size, std::string_view outside,
               Scalar fill) const {
    return moves::window(x, start, size, outside, is_linear_ ? 0 : fill);
  }
  void drop_constants() { is_linear_ = true; }

  // In the order of the op's outputs.
  void add_result(Values list);
  void add_result(const Value& part);
  std::span<const Values> results() const { return results_; }

 private:
  SmallVector<Values, 2> inputs_;
  std::span<const Input> expected_;
  SmallVector<Values, 1> results_;
  bool is_linear_ = false;
};

using Body = void (*)(const Call&, Scope&);

// The same body without its constant terms.
template <Body Build>
void linear_part(const Call& call, Scope& scope) {
  scope.drop_constants();
  Build(call, scope);
}

// The shape rule of an op that leaves it to its body.
void infer_shapes(const Call& call, const Op& forward, Body body, OutputShapes& shapes);

void run(const Call& call, Body body);

// Runs the body backwards, for the backward op's adjoint outputs.
void run_backward(const Call& call, const Op& forward, Body builder);

}  // namespace opforge::moves
