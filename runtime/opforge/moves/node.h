// The base of the primitives of a move.
#pragma once

#include "opforge/moves/moves.h"

namespace opforge::moves {

class Node {
 public:
  explicit Node(Tensor spec) : spec_(std::move(spec)) {}
  Node(const Node&) = delete;
  Node& operator=(const Node&) = delete;
  virtual ~Node() = default;

  // The value's shape, dtype and device, without data.
  const Tensor& spec() const { return spec_; }

  // A view if there is one, which may still have an input's own dtype; else new memory.
  virtual Tensor value() const;

  // The same for a node that only reads it: it may be a view even where a result may not.
  virtual Tensor operand() const { return value(); }

  // A node overrides this, or value(), or both.
  virtual void write(const Tensor& out) const;

  // Passes on the gradient that arrives at the value.
  virtual void pull_back(const Tensor& gradient) = 0;

  // Memory to which gradients of parts of the value can be added, if there is any.
  virtual const Tensor* gradient_totals() { return nullptr; }

 private:
  Tensor spec_;
};

class InputNode final : public Node {
 public:
  InputNode(const Tensor& tensor, DType promoted);

  Tensor value() const override { return tensor_; }
  void pull_back(const Tensor& gradient) override;
  const Tensor* gradient_totals() override;

  // Without a target, gradients are dropped.
  void collect_gradient_in(const Tensor& target) { gradient_ = target; }

 private:
  Tensor tensor_;
  Tensor gradient_;
  bool started_ = false;
};

// Zeros for sums of gradients like `gradient`, which are kept in its compute type.
Tensor zero_totals(const Shape& shape, const Tensor& gradient);

}  // namespace opforge::moves
