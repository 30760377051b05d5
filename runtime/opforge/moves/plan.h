// A `move` body as a tree of primitives. One generated function builds it, and it then serves
// three ends: the outputs' shapes, their values, and the inputs' gradients.
#pragma once

#include <memory>
#include <vector>

#include "opforge/rules/rules.h"

namespace opforge::plan {

class Node;

// A value of the body. Going forwards, a view of an input is just that view, which costs no
// allocation. Anything else is a node, which is computed only once its target is known.
class Plan {
 public:
  explicit Plan(Tensor view);
  explicit Plan(std::shared_ptr<Node> node);
  // Out of line, as generated bodies make many.
  Plan(const Plan& other);
  Plan(Plan&& other) noexcept;
  Plan& operator=(const Plan& other);
  Plan& operator=(Plan&& other) noexcept;
  ~Plan();

  const Shape& shape() const;
  const Tensor* view() const { return view_.defined() ? &view_ : nullptr; }
  Node& node() const;

 private:
  Tensor view_;
  mutable std::shared_ptr<Node> node_;  // A view gets one when another primitive asks for it.
};

using Plans = std::vector<Plan>;

Plan reshape(const Plan& x, const Ints& shape);
Plan permute(const Plan& x, const Ints& axes);
Plan expand_dims(const Plan& x, rule::Int axis);
Plan broadcast_to(const Plan& x, const Ints& shape);
Plan slice(const Plan& x, rule::Int axis, std::optional<rule::Int> start,
           std::optional<rule::Int> stop, rule::Int step);
Plan window(const Plan& x, const Ints& start, const Ints& size, std::string_view outside,
            Scalar fill);
Plan flip(const Plan& x, const std::optional<Ints>& axes);
Plan unfold(const Plan& x, rule::Int axis, rule::Int size, rule::Int step);
Plan copy(const Plan& x);
Plan join(const Plans& xs, rule::Int axis);
Plan gather(const Plan& x, rule::Int axis, const Plan& index);
Plan scatter(const Plan& x, rule::Int axis, const Plan& index, const Plan& values,
             std::string_view combine, rule::Truth corner);

// A body's inputs and outputs.
class Scope {
 public:
  enum Direction : uint8_t { kForwards, kBackwards };

  // `outputs` have the shapes that the shape rule gave, if the op has one.
  Scope(const Call& call, size_t inputs, std::span<const Input> outputs, Direction direction);

  const Plans& inputs(int index) const { return inputs_[index]; }
  const Plan& input(int index) const { return inputs_[index][0]; }
  const Input& outputs(int index) const { return expected_[index]; }
  const Tensor& output(int index) const { return expected_[index][0]; }

  // A window's fill value is a constant term, which the op's transpose leaves out.
  Plan window(const Plan& x, const Ints& start, const Ints& size, std::string_view outside,
              Scalar fill) const {
    return plan::window(x, start, size, outside, is_linear_ ? 0 : fill);
  }
  void drop_constants() { is_linear_ = true; }

  // In the order of the op's outputs.
  void add_result(Plans list);
  void add_result(const Plan& plan);
  std::span<const Plans> results() const { return results_; }

 private:
  SmallVector<Plans, 2> inputs_;
  std::span<const Input> expected_;
  SmallVector<Plans, 1> results_;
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

// Runs the plan backwards, for the backward op's adjoint outputs.
void run_backward(const Call& call, const Op& forward, Body builder);

}  // namespace opforge::plan
