// The primitives that are views, and copy and join.
#include <functional>

#include "opforge/core/views.h"
#include "opforge/device/memory.h"
#include "opforge/kernels/families.h"
#include "opforge/moves/node.h"

namespace opforge::moves {
namespace {

class ViewNode final : public Node {
 public:
  using Forward = std::function<Tensor(const Tensor&)>;
  using Adjoint = std::function<void(const Tensor& gradient, Node& source)>;

  ViewNode(Value source, Forward forward, Adjoint adjoint)
      : Node(forward(source.node().spec())),
        source_(std::move(source)),
        forward_(std::move(forward)),
        adjoint_(std::move(adjoint)) {}

  Tensor value() const override { return forward_(source_.node().value()); }
  Tensor operand() const override { return forward_(source_.node().operand()); }
  void pull_back(const Tensor& gradient) override { adjoint_(gradient, source_.node()); }

 private:
  Value source_;
  Forward forward_;
  Adjoint adjoint_;
};

template <class Forward, class Adjoint>
Value view(const Value& x, Forward forward, Adjoint adjoint) {
  if (x.view() != nullptr) return Value(forward(*x.view()));
  return Value(std::make_shared<ViewNode>(x, std::move(forward), std::move(adjoint)));
}

Tensor reshape_or_copy(const Tensor& x, const Shape& shape) {
  if (std::optional<Tensor> result = views::reshape(x, shape)) return std::move(*result);
  return views::reshape(kernels::dense_copy(x, x.dtype()), shape).value();
}

class ReshapeNode final : public Node {
 public:
  ReshapeNode(Value source, Tensor spec) : Node(std::move(spec)), source_(std::move(source)) {}

  Tensor value() const override { return reshape_or_copy(source_.node().value(), spec().shape()); }

  void write(const Tensor& out) const override {
    const std::optional<Tensor> under = views::reshape(out, source_.shape());
    under ? source_.node().write(*under) : Node::write(out);
  }

  void pull_back(const Tensor& gradient) override {
    source_.node().pull_back(reshape_or_copy(gradient, source_.shape()));
  }

 private:
  Value source_;
};

class CopyNode final : public Node {
 public:
  explicit CopyNode(const Value& source) : Node(source.node().spec()), source_(source) {}

  void write(const Tensor& out) const override { source_.node().write(out); }
  void pull_back(const Tensor& gradient) override { source_.node().pull_back(gradient); }

 private:
  Value source_;
};

void pull_back_summed(const Tensor& gradient, Node& from) {
  const Tensor totals =
      allocate(from.spec().shape(), compute_type(gradient.dtype()), gradient.device());
  kernels::reduce(Combiner::kSum, source(gradient), gradient.shape(), totals);
  from.pull_back(totals);
}

Tensor joined_spec(const Values& parts, int64_t axis) {
  if (parts.empty()) fail<ValueError>("there is nothing to join");
  const Tensor& first = parts[0].node().spec();
  const Shape rest = rule::removed(first.shape(), axis);
  Shape shape = first.shape();
  rule::Int total = 0;
  for (const Value& part : parts) {
    if (part.shape().size() != shape.size() ||
        rule::equal(rule::removed(part.shape(), axis), rest).is_false()) {
      fail<ValueError>("cannot join ", first.shape(), " and ", part.shape(), " along axis ", axis);
    }
    total = total + rule::at(part.shape(), axis);
  }
  return Tensor::shape_only(rule::replaced(shape, axis, total), first.dtype(), first.device());
}

class JoinNode final : public Node {
 public:
  JoinNode(Values parts, int64_t axis)
      : Node(joined_spec(parts, axis)),
        parts_(std::move(parts)),
        axis_(normalize_axis(axis, spec().ndim())) {}

  void write(const Tensor& out) const override {
    std::vector<Tensor> values;
    values.reserve(parts_.size());
    for (const Value& part : parts_) values.push_back(part.node().operand());
    kernels::join(out, values, axis_);
  }

  void pull_back(const Tensor& gradient) override {
    int64_t end = 0;
    for (const Value& part : parts_) {
      const int64_t begin = std::exchange(end, end + part.shape()[axis_]);
      part.node().pull_back(views::slice(gradient, axis_, begin, end));
    }
  }

 private:
  Values parts_;
  int axis_;
};

}  // namespace

Value reshape(const Value& x, const Ints& shape) {
  if (x.view() != nullptr) {
    if (std::optional<Tensor> y = views::reshape(*x.view(), shape)) return Value(std::move(*y));
  }
  return Value(std::make_shared<ReshapeNode>(x, views::reshape(x.node().spec(), shape).value()));
}

Value expand_dims(const Value& x, rule::Int axis) {
  if (x.view() != nullptr) return Value(views::expand_dims(*x.view(), known(axis)));
  return Value(std::make_shared<ReshapeNode>(x, views::expand_dims(x.node().spec(), known(axis))));
}

Value broadcast_to(const Value& x, const Ints& shape) {
  if (x.shape() == shape) return x;
  return view(
      x, [shape](const Tensor& in) { return views::broadcast_to(in, shape); }, pull_back_summed);
}

Value flip(const Value& x, const std::optional<Ints>& axes) {
  const auto forward = [mask = axes ? axis_mask(*axes, x.shape().size()) : ~0U](Tensor in) {
    for (int64_t axis = 0; axis < std::ssize(in.shape()); ++axis) {
      if ((mask >> axis & 1) != 0) in = views::slice(in, axis, std::nullopt, std::nullopt, -1);
    }
    return in;
  };
  return view(x, forward, [forward](const Tensor& gradient, Node& source) {
    source.pull_back(forward(gradient));
  });
}

Value unfold(const Value& x, rule::Int axis, rule::Int size, rule::Int step) {
  const auto forward = [at = known(axis), length = known(size), by = known(step)](
                           const Tensor& in) { return views::unfold(in, at, length, by); };
  // The windows may overlap, but their k-th elements never do.
  const auto adjoint = [forward](const Tensor& gradient, Node& source) {
    const Tensor totals = zero_totals(source.spec().shape(), gradient);
    const Tensor windows = forward(totals);
    for (int64_t k = 0; k < windows.shape().back(); ++k) {
      kernels::accumulate(views::slice(windows, -1, k, k + 1),
                          views::slice(gradient, -1, k, k + 1));
    }
    source.pull_back(totals);
  };
  return view(x, forward, adjoint);
}

Value copy(const Value& x) { return Value(std::make_shared<CopyNode>(x)); }

Value permute(const Value& x, const Ints& axes) {
  const auto adjoint = [axes](const Tensor& gradient, Node& source) {
    Ints inverse = axes;
    for (int64_t i = 0; i < std::ssize(axes); ++i) {
      inverse[normalize_axis(axes[i], axes.size())] = i;
    }
    source.pull_back(views::permute(gradient, inverse));
  };
  return view(
      x, [axes](const Tensor& in) { return views::permute(in, axes); }, adjoint);
}

Value slice(const Value& x, rule::Int axis, std::optional<rule::Int> start,
            std::optional<rule::Int> stop, rule::Int step) {
  const auto forward = [=](const Tensor& in) {
    const auto end = [](auto value) { return value ? std::optional(value->value) : std::nullopt; };
    return views::slice(in, known(axis), end(start), end(stop), step.value);
  };
  const auto adjoint = [forward](const Tensor& gradient, Node& source) {
    // Adding in place keeps many slices of one input linear in its size.
    if (const Tensor* totals = source.gradient_totals()) {
      return kernels::accumulate(forward(*totals), gradient);
    }
    const Tensor totals = zero_totals(source.spec().shape(), gradient);
    kernels::copy(forward(totals), gradient);
    source.pull_back(totals);
  };
  return view(x, forward, adjoint);
}

Value join(const Values& xs, rule::Int axis) {
  return Value(std::make_shared<JoinNode>(xs, known(axis)));
}

}  // namespace opforge::moves
