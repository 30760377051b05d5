#include "opforge/device/memory.h"
#include "opforge/kernels/families.h"
#include "opforge/moves/node.h"

namespace opforge::moves {
namespace {

// Builds the values, and holds them to the shape rule: a mismatch would write out of bounds.
Scope build(const Call& call, const Op& forward, Body body, std::span<const Input> outputs,
            Scope::Direction direction = Scope::kForwards) {
  Scope scope(call, forward.inputs.size(), outputs, direction);
  body(call, scope);
  for (size_t k = 0; k < outputs.size(); ++k) {
    const char* name = forward.outputs[k].name;
    const Values& values = scope.results()[k];
    if (values.size() != outputs[k].size()) {
      fail<ValueError>("the shape rule gives ", name, " ", outputs[k].size(),
                       " tensors, but the body gives it ", values.size());
    }
    for (size_t item = 0; item < values.size(); ++item) {
      if (values[item].shape() != outputs[k][item].shape()) {
        fail<ValueError>("the shape rule gives ", name, " the shape ", outputs[k][item].shape(),
                         ", but the body gives it ", values[item].shape());
      }
    }
  }
  return scope;
}

void produce(const Value& part, Tensor& target) {
  if (target.has_data()) return part.node().write(target);
  Tensor value = part.view() != nullptr ? *part.view() : part.node().value();
  target = value.dtype() == target.dtype() ? std::move(value)
                                           : kernels::dense_copy(value, target.dtype());
}

}  // namespace

Value::Value(Tensor view) : view_(std::move(view)) {}
Value::Value(std::shared_ptr<Node> node) : node_(std::move(node)) {}
Value::Value(const Value& other) = default;
Value::Value(Value&& other) noexcept = default;
Value& Value::operator=(const Value& other) = default;
Value& Value::operator=(Value&& other) noexcept = default;
Value::~Value() = default;

const Shape& Value::shape() const { return (view_.defined() ? view_ : node_->spec()).shape(); }

Node& Value::node() const {
  if (node_ == nullptr) node_ = std::make_shared<InputNode>(view_, view_.dtype());
  return *node_;
}

Tensor Node::value() const {
  Tensor out = allocate(spec_.shape(), spec_.dtype(), spec_.device());
  write(out);
  return out;
}

void Node::write(const Tensor& out) const { kernels::copy(out, value()); }

InputNode::InputNode(const Tensor& tensor, DType promoted)
    : Node(Tensor::shape_only(tensor.shape(), promoted, tensor.device())), tensor_(tensor) {}

void InputNode::pull_back(const Tensor& gradient) {
  if (!gradient_.defined()) return;
  if (std::exchange(started_, true)) return kernels::accumulate(gradient_, gradient);
  kernels::copy(gradient_, gradient);
}

const Tensor* InputNode::gradient_totals() {
  if (!gradient_.defined()) return nullptr;
  if (!std::exchange(started_, true)) kernels::fill(gradient_, 0);
  return &gradient_;
}

Tensor zero_totals(const Shape& shape, const Tensor& gradient) {
  Tensor totals = allocate(shape, compute_type(gradient.dtype()), gradient.device());
  kernels::fill(totals, 0);
  return totals;
}

Scope::Scope(const Call& call, size_t inputs, std::span<const Input> outputs, Direction direction)
    : expected_(outputs) {
  // While a function is traced, one input's unknown sizes may reach a view of another's data.
  const auto has_data = [](Input list) {
    return std::all_of(list.begin(), list.end(), [](const Tensor& x) { return x.has_data(); });
  };
  const bool takes_views = direction == kForwards &&
                           std::all_of(call.inputs.begin(), call.inputs.begin() + inputs, has_data);
  for (size_t i = 0; i < inputs; ++i) {
    const DType promoted = call.types[call.op.inputs[i].type];
    Values& values = inputs_.emplace_back();
    for (const Tensor& tensor : call.inputs[i]) {
      values.push_back(takes_views && tensor.dtype() == promoted
                           ? Value(tensor)
                           : Value(std::make_shared<InputNode>(tensor, promoted)));
    }
  }
}

void Scope::add_result(Values list) { results_.push_back(std::move(list)); }

void Scope::add_result(const Value& part) { results_.emplace_back().push_back(part); }

void infer_shapes(const Call& call, const Op& forward, Body body, OutputShapes& shapes) {
  Scope scope = build(call, forward, body, {});
  for (const Values& values : scope.results()) {
    auto& list = shapes.emplace_back();
    for (const Value& part : values) list.push_back(part.shape());
  }
  if (call.from_rule != nullptr && &call.op == &forward)
    *call.from_rule = std::make_shared<Scope>(std::move(scope));
}

void run(const Call& call, Body body) {
  const auto produce_all = [&](const Scope& scope) {
    for (size_t k = 0; k < call.outputs.size(); ++k) {
      for (size_t item = 0; item < call.outputs[k].size(); ++item)
        produce(scope.results()[k][item], call.outputs[k][item]);
    }
  };
  if (call.from_rule != nullptr && *call.from_rule != nullptr)
    return produce_all(*static_cast<const Scope*>(call.from_rule->get()));
  const SmallVector<Input, 4> outputs(call.outputs.begin(), call.outputs.end());
  produce_all(build(call, call.op, body, outputs));
}

void run_backward(const Call& call, const Op& forward, Body builder) {
  const std::span<const Input> arriving = call.inputs.last(forward.outputs.size());
  const Scope scope = build(call, forward, builder, arriving, Scope::kBackwards);
  std::vector<InputNode*> inputs;
  for (size_t k = 0; k < call.outputs.size(); ++k) {
    if (!call.op.outputs[k].adjoint) continue;
    const Values& values = scope.inputs(call.op.outputs[k].gradient_of);
    for (size_t item = 0; item < values.size(); ++item) {
      Tensor& target = call.outputs[k][item];
      if (!target.defined()) continue;
      give_memory(target);
      inputs.push_back(&static_cast<InputNode&>(values[item].node()));
      inputs.back()->collect_gradient_in(target);
    }
  }
  for (size_t k = 0; k < arriving.size(); ++k) {
    for (size_t item = 0; item < arriving[k].size(); ++item) {
      scope.results()[k][item].node().pull_back(arriving[k][item]);
    }
  }
  for (InputNode* input : inputs) input->gradient_totals();  // Zeros, for one that nothing reached.
}

}  // namespace opforge::moves
