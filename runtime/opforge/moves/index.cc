// The primitives that move elements by a tensor of indices: gather and scatter.
#include "opforge/bodies/mixers.h"
#include "opforge/core/overlap.h"
#include "opforge/core/views.h"
#include "opforge/device/memory.h"
#include "opforge/moves/node.h"

namespace opforge::moves {
namespace {

// An index tensor, and the axis of the table that it picks along.
class Picks {
 public:
  Picks(const Value& table, rule::Int axis, const Value& index)
      : index_(index),
        axis_(normalize_axis(known(axis), table.shape().size())),
        size_(table.shape()[axis_]) {
    const Tensor& spec = index.node().spec();
    if (spec.dtype().kind() != Kind::kInt && spec.dtype().kind() != Kind::kUint) {
      fail<TypeError>("indices must be integers, not ", spec.dtype());
    }
    if (spec.ndim() != table.shape().size()) {
      fail<ValueError>("the indices, ", spec.shape(), ", must have as many axes as the shape ",
                       table.shape());
    }
  }

  int axis() const { return axis_; }
  int64_t count() const { return index_.shape()[axis_]; }
  Tensor unchecked() const { return index_.node().operand(); }
  Tensor checked(const Tensor& indices) const { return kernels::checked_indices(indices, size_); }
  Tensor checked() const { return checked(unchecked()); }

 private:
  Value index_;
  int axis_;
  int64_t size_;
};

Tensor gathered(const Tensor& table, int axis, const Tensor& index, const Shape& elements) {
  Tensor result = allocate(elements, table.dtype(), table.device());
  kernels::gather(result, table, axis, index);
  return result;
}

Tensor spec_like(const Value& x, const Shape& shape) {
  return Tensor::shape_only(shape, x.node().spec().dtype(), x.node().spec().device());
}

class GatherNode final : public Node {
 public:
  GatherNode(const Value& table, Picks picks)
      : Node(spec_like(table, rule::replaced(table.shape(), picks.axis(), picks.count()))),
        table_(table),
        picks_(std::move(picks)) {}

  // Nobody sees new memory if an index is bad, so they need not be checked beforehand.
  Tensor value() const override {
    const Tensor indices = picks_.unchecked();
    Tensor out = allocate(spec().shape(), spec().dtype(), spec().device());
    const Tensor table = kernels::converted(table_.node().operand(), out.dtype());
    if (!kernels::try_gather(out, table, picks_.axis(), indices))
      kernels::gather(out, table, picks_.axis(), picks_.checked(indices));
    return out;
  }

  void write(const Tensor& out) const override {
    const Tensor index = picks_.checked();
    kernels::gather(out, kernels::converted(table_.node().operand(), out.dtype()), picks_.axis(),
                    index);
  }

  void pull_back(const Tensor& gradient) override {
    const Tensor index = picks_.checked();
    const Tensor* own = table_.node().gradient_totals();
    if (own != nullptr && own->dtype() == compute_type(gradient.dtype())) {
      return kernels::scatter_add(*own, picks_.axis(), index, gradient);
    }
    const Tensor totals = zero_totals(table_.shape(), gradient);
    kernels::scatter_add(totals, picks_.axis(), index, gradient);
    table_.node().pull_back(totals);
  }

 private:
  Value table_;
  Picks picks_;
};

class ScatterNode final : public Node {
 public:
  ScatterNode(const Value& table, Picks picks, Value values, bool adds)
      : Node(table.node().spec()),
        table_(table),
        picks_(std::move(picks)),
        values_(std::move(values)),
        adds_(adds) {}

  Tensor value() const override {
    const Tensor indices = picks_.unchecked();
    const Tensor values = values_.node().operand();
    const Tensor start = table_.node().operand();
    const Tensor table = allocate(spec().shape(), table_type(spec().dtype()), spec().device());
    if (!try_scatter(table, start, indices, values))
      scatter(table, start, picks_.checked(indices), values);
    return kernels::converted(table, spec().dtype());
  }

  void write(const Tensor& out) const override {
    const Tensor index = picks_.checked();
    const Tensor values = values_.node().operand();
    const DType type = table_type(out.dtype());
    const Tensor table = type == out.dtype() ? out : allocate(out.shape(), type, out.device());
    scatter(table, table_.node().operand(), index, values);
    if (type != out.dtype()) kernels::copy(out, table);
  }

  void pull_back(const Tensor& gradient) override {
    const Tensor index = picks_.checked();
    if (adds_) {
      table_.node().pull_back(gradient);
      return values_.node().pull_back(
          gathered(corner(gradient), picks_.axis(), index, values_.shape()));
    }
    const Tensor to_values = zero_totals(values_.shape(), gradient);
    const Tensor to_table = kernels::dense_copy(gradient, to_values.dtype());
    kernels::scatter(corner(to_table), picks_.axis(), index, to_values);
    kernels::scatter(to_values, picks_.axis(), last_writers(index), corner(gradient));
    table_.node().pull_back(to_table);
    values_.node().pull_back(to_values);
  }

 private:
  // The part of the table that the values can reach.
  Shape corner_shape() const {
    return rule::replaced(values_.shape(), picks_.axis(), spec().shape()[picks_.axis()]);
  }

  Tensor corner(const Tensor& table) const {
    return table.as_strided(corner_shape(), views::broadcast_to(table, spec().shape()).strides());
  }

  DType table_type(DType out) const {
    const bool wraps =
        out.kind() == Kind::kInt || out.kind() == Kind::kUint;  // In any width alike.
    return adds_ && !wraps ? kernels::accumulator_type(Combiner::kSum, out) : out;
  }

  void scatter(const Tensor& table, const Tensor& start, const Tensor& index,
               const Tensor& values) const {
    if (!same_elements(table, start)) kernels::copy(table, start);
    (adds_ ? kernels::scatter_add : kernels::scatter)(corner(table), picks_.axis(), index, values);
  }

  bool try_scatter(const Tensor& table, const Tensor& start, const Tensor& indices,
                   const Tensor& values) const {
    if (!kernels::can_try(indices)) return false;
    kernels::copy(table, start);
    return (adds_ ? kernels::try_scatter_add : kernels::try_scatter)(corner(table), picks_.axis(),
                                                                     indices, values);
  }

  // For each place of the table, which value stays there, or -1.
  Tensor last_writers(const Tensor& index) const {
    Tensor writers = allocate(corner_shape(), dtype_of<int64_t>(), spec().device());
    kernels::fill(writers, -1);
    const Tensor positions = body::positions(values_.shape(), Ints{picks_.axis()}, spec().device());
    const Tensor numbers = body::stored(body::position_source(positions));
    kernels::scatter(writers, picks_.axis(), index, views::broadcast_to(numbers, values_.shape()));
    return writers;
  }

  Value table_;
  Picks picks_;
  Value values_;
  bool adds_;
};

}  // namespace

Value gather(const Value& x, rule::Int axis, const Value& index) {
  Picks picks(x, axis, index);
  const Shape others =
      rule::broadcast(rule::removed(x.shape(), axis), rule::removed(index.shape(), axis));
  const Value table =
      broadcast_to(x, rule::inserted(others, picks.axis(), x.shape()[picks.axis()]));
  return Value(std::make_shared<GatherNode>(table, std::move(picks)));
}

Value scatter(const Value& x, rule::Int axis, const Value& index, const Value& values,
              std::string_view combine, rule::Truth corner) {
  if (combine != "replace" && combine != "add") {
    fail<ValueError>("a scatter's combine is '", combine, "'; it must be replace or add");
  }
  Picks picks(x, axis, index);
  const Shape whole = rule::replaced(x.shape(), axis, picks.count());
  const Shape& elements = corner.is_false() ? whole : index.shape();
  const auto fits = [](int64_t part, int64_t size) {
    return part <= size || part == kUnknown || size == kUnknown;
  };
  if (!broadcasts_to(index.shape(), elements) ||
      !std::equal(elements.begin(), elements.end(), whole.begin(), fits)) {
    fail<ValueError>("the indices, ", index.shape(), ", do not suit the shape ", x.shape(),
                     " along axis ", axis);
  }
  return Value(std::make_shared<ScatterNode>(x, std::move(picks), broadcast_to(values, elements),
                                             combine == "add"));
}

}  // namespace opforge::moves
