#include "opforge/autograd/fused.h"

namespace opforge::composition {
namespace {

enum class Claim : uint8_t { kWhole, kKept, kSqueezed };
using Claims = std::vector<std::pair<Claim, Shape>>;

thread_local Claims* open_claims = nullptr;

Tensor claimed(Claim claim, const Tensor& x) {
  if (open_claims != nullptr) open_claims->emplace_back(claim, x.shape());
  return x;
}

// Runs the body on shapes alone.
Claims claims_of(const Call& call, const Op& forward, Body body, OutputShapes& shapes) {
  Claims claims;
  const std::unique_ptr<Claims, void (*)(Claims*)> open(open_claims = &claims,
                                                        [](Claims*) { open_claims = nullptr; });
  infer_shapes(call, forward, body, shapes);
  return claims;
}

// None unless the inputs broadcast together and have the axes.
std::optional<Shape> elements_of(const Call& call, size_t inputs, const std::optional<Ints>& axes,
                                 uint32_t squeezed_inputs) {
  try {
    Shape elements;
    for (size_t i = 0; i < inputs; ++i) {
      if ((squeezed_inputs >> i & 1) == 0) broadcast_with(elements, call.inputs[i][0].shape());
    }
    if (axes) axis_mask(*axes, elements.size());
    return elements;
  } catch (const ValueError&) {
    return std::nullopt;
  }
}

bool has_rank_and_fits(const Shape& shape, const Shape& whole) {
  return shape.size() == whole.size() && broadcasts_to(shape, whole);
}

}  // namespace

Tensor whole_rows(const Tensor& x) { return claimed(Claim::kWhole, x); }
Tensor kept_rows(const Tensor& x) { return claimed(Claim::kKept, x); }
Tensor squeezed_rows(const Tensor& x) { return claimed(Claim::kSqueezed, x); }

bool is_one_map(const Call& call, const Op& forward) {
  const size_t outputs = forward.outputs.size();
  const bool is_backward = call.op.outputs[0].gradient_of >= 0;
  const auto shape_of = [&](size_t k) -> const Shape& {
    return (is_backward ? call.inputs.last(outputs)[k][0] : call.outputs[k][0]).shape();
  };
  for (size_t k = 1; k < outputs; ++k) {
    if (shape_of(k) != shape_of(0)) return false;
  }
  const auto inputs = call.inputs.first(forward.inputs.size());
  return std::all_of(inputs.begin(), inputs.end(),
                     [&](Input x) { return broadcasts_to(x[0].shape(), shape_of(0)); });
}

FusedRows::FusedRows(const Call& call, const Op& forward, Body body,
                     const std::optional<Ints>& axes, uint32_t squeezed_inputs,
                     uint32_t reduced_outputs)
    : lined_up_(call, {}) {
  const auto elements = elements_of(call, forward.inputs.size(), axes, squeezed_inputs);
  if (!elements) return;
  elements_ = *elements;
  axes_ = axes ? axis_mask(*axes, elements_.size()) : ~0U;
  kept_ = rule::reduced(elements_, axes, true);
  squeezed_ = rule::reduced(elements_, axes, false);
  OutputShapes shapes;
  for (const auto& [claim, shape] : claims_of(call, forward, body, shapes)) {
    const Shape& whole = claim == Claim::kWhole  ? elements_
                         : claim == Claim::kKept ? kept_
                                                 : squeezed_;
    if (!has_rank_and_fits(shape, whole)) return;
    for (size_t axis = 0; claim == Claim::kWhole && axis < shape.size(); ++axis) {
      if ((axes_ >> axis & 1) != 0 && shape[axis] != elements_[axis]) return;
    }
  }
  for (size_t k = 0; k < shapes.size(); ++k) {
    const Shape& shape = shapes[k][0];
    const bool is_reduced = (reduced_outputs >> k & 1) != 0;
    if (is_reduced ? shape != kept_ && shape != squeezed_ : shape != elements_) return;
  }
  fits_ = line_up(forward.inputs.size(), squeezed_inputs);
}

bool FusedRows::line_up(size_t inputs, uint32_t squeezed_inputs) {
  for (size_t i = 0; i < inputs; ++i) {
    if ((squeezed_inputs >> i & 1) == 0) continue;
    const Shape& own = call().inputs[i][0].shape();
    if (!broadcasts_to(own, squeezed_)) return false;
    Shape shape(kept_.size(), 1);
    for (size_t axis = shape.size(), left = own.size(); left > 0;) {
      if ((axes_ >> --axis & 1) == 0) shape[axis] = own[--left];
    }
    lined_up_.change(static_cast<int>(i), [&](const Tensor& x) {
      return x.has_data() ? body::lined_up(x, shape)
                          : Tensor::shape_only(shape, x.dtype(), x.device());
    });
  }
  return true;
}

Shape fused_kept_shape(const Call& call, size_t inputs, const std::optional<Ints>& axes,
                       uint32_t squeezed_inputs) {
  const auto elements = elements_of(call, inputs, axes, squeezed_inputs);
  return elements ? rule::reduced(*elements, axes, true) : Shape();
}

}  // namespace opforge::composition
