// The window primitive, and its adjoint: a deterministic scatter-add, one axis at a time.
#include "opforge/core/views.h"
#include "opforge/device/memory.h"
#include "opforge/kernels/families.h"
#include "opforge/moves/node.h"

namespace opforge::moves {
namespace {

constexpr std::string_view kEdgeNames[] = {"constant", "reflect", "symmetric", "edge", "wrap"};
constexpr int64_t kFarthestStart = int64_t{1} << 60;  // No sum of coordinates overflows.

Edge edge_named(std::string_view name) {
  const auto* found = std::find(std::begin(kEdgeNames), std::end(kEdgeNames), name);
  if (found == std::end(kEdgeNames)) {
    fail<ValueError>("a window's outside is '", name, "'; it must be one of ",
                     comma_separated(std::span(kEdgeNames)));
  }
  return static_cast<Edge>(found - kEdgeNames);
}

// Output coordinates [begin, end) show the source's from `first` on, `step` (-1, 0 or 1) apart.
struct Stretch {
  int64_t begin;
  int64_t end;
  int64_t first;
  int64_t step;
};

Stretch stretch_from(int64_t begin, int64_t end, int64_t start, int64_t size, Edge edge) {
  const int64_t first = source_coordinate(edge, start + begin, size);
  if (edge == Edge::kEdge || size == 1) return {begin, end, first, 0};
  const int64_t next = source_coordinate(edge, start + begin + 1, size);
  if (next != first + 1 && (next != first - 1 || edge == Edge::kWrap)) {
    return {begin, begin + 1, first, 1};
  }
  const int64_t room = next > first ? size - first : first + 1;
  return {begin, std::min(end, begin + room), first, next - first};
}

void add_stretch(const Tensor& totals, const Tensor& gradient, int64_t axis,
                 const Stretch& stretch) {
  Tensor part = views::slice(gradient, axis, stretch.begin, stretch.end);
  const int64_t count = stretch.step == 0 ? 1 : stretch.end - stretch.begin;
  const int64_t low = stretch.step < 0 ? stretch.first - count + 1 : stretch.first;
  const Tensor target = views::slice(totals, axis, low, low + count);
  if (stretch.step < 0) part = views::slice(part, axis, std::nullopt, std::nullopt, -1);
  if (stretch.step == 0) {
    const Tensor sum = allocate(target.shape(), totals.dtype(), totals.device());
    kernels::reduce(Combiner::kSum, source(part), part.shape(), sum);
    part = sum;
  }
  kernels::accumulate(target, part);
}

// The gradient of a window along one axis, over a source of `size`.
Tensor fold_axis(const Tensor& gradient, int64_t axis, int64_t start, int64_t size, Edge edge) {
  Tensor totals =
      allocate(rule::replaced(gradient.shape(), axis, size), gradient.dtype(), gradient.device());
  kernels::window(totals, gradient, rule::replaced(Ints(gradient.ndim(), 0), axis, -start),
                  Edge::kConstant, 0);
  const int64_t length = gradient.shape()[axis];
  const Pair before = {0, std::clamp<int64_t>(-start, 0, length)};
  const Pair after = {std::clamp<int64_t>(size - start, 0, length), length};
  for (auto [begin, end] : {before, after}) {
    while (begin < end) {
      const Stretch stretch = stretch_from(begin, end, start, size, edge);
      add_stretch(totals, gradient, axis, stretch);
      begin = stretch.end;
    }
  }
  return totals;
}

class WindowNode final : public Node {
 public:
  WindowNode(const Value& source, Ints start, const Shape& size, Edge edge, Scalar fill)
      : Node(Tensor::shape_only(size, source.node().spec().dtype(), source.node().spec().device())),
        source_(source),
        start_(std::move(start)),
        edge_(edge),
        fill_(fill) {}

  Tensor operand() const override {
    const bool is_whole = spec().shape() == source_.shape() && start_ == Ints(start_.size(), 0);
    return is_whole ? source_.node().operand() : value();
  }

  void write(const Tensor& out) const override {
    kernels::window(out, kernels::converted(source_.node().operand(), out.dtype()), start_, edge_,
                    fill_);
  }

  void pull_back(const Tensor& gradient) override {
    const Shape& shape = source_.shape();
    if (edge_ == Edge::kConstant || gradient.size() == 0) {
      return source_.node().pull_back(cropped(gradient));
    }
    Tensor totals = kernels::converted(gradient, compute_type(gradient.dtype()));
    for (int64_t axis = 0; axis < std::ssize(shape); ++axis) {
      if (start_[axis] != 0 || totals.shape()[axis] != shape[axis]) {
        totals = fold_axis(totals, axis, start_[axis], shape[axis], edge_);
      }
    }
    source_.node().pull_back(totals);
  }

 private:
  // The part of the gradient that lies over the source: a view, if the window covers all of it.
  Tensor cropped(const Tensor& gradient) const {
    const Shape& shape = source_.shape();
    Ints back;
    int64_t offset = 0;
    bool covered = gradient.size() > 0;
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      back.push_back(-start_[axis]);
      covered = covered && back[axis] >= 0 && back[axis] + shape[axis] <= gradient.shape()[axis];
      if (covered) offset += back[axis] * gradient.strides()[axis];
    }
    if (covered) return gradient.as_strided(shape, gradient.strides(), offset);
    Tensor result = allocate(shape, gradient.dtype(), gradient.device());
    kernels::window(result, gradient, back, Edge::kConstant, 0);
    return result;
  }

  Value source_;
  Ints start_;
  Edge edge_;
  Scalar fill_;
};

}  // namespace

Value window(const Value& x, const Ints& start, const Ints& size, std::string_view outside,
             Scalar fill) {
  const Edge edge = edge_named(outside);
  const auto too_far = [](int64_t at) { return at != kUnknown && std::abs(at) > kFarthestStart; };
  if (start.size() != x.shape().size() || size.size() != start.size() ||
      std::any_of(start.begin(), start.end(), too_far)) {
    fail<ValueError>("a window of ", size, " from ", start, " does not suit the shape ", x.shape());
  }
  if (edge != Edge::kConstant && x.node().spec().size() == 0 && element_count(size) > 0) {
    fail<ValueError>("cannot ", outside, "-extend the empty shape ", x.shape(), " to ", size);
  }
  return Value(std::make_shared<WindowNode>(x, start, size, edge, fill));
}

}  // namespace opforge::moves
