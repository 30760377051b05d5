// Turns subscripts into strides. A tensor that they leave is first copied with a border of zeros.
#include "opforge/bodies/products.h"

#include "opforge/bodies/product_terms.h"
#include "opforge/core/overlap.h"
#include "opforge/core/views.h"
#include "opforge/device/memory.h"
#include "opforge/kernels/families.h"
#include "opforge/kernels/walk.h"
#include "opforge/native/contraction.h"

namespace opforge::subscripts {
namespace {

using native::Contraction;
using native::kAddend;
using native::kLeft;
using native::kResult;
using native::kRight;
using native::kRoles;
using native::Role;

constexpr double kSmallBorder = 4096;  // Elements.

// Some of a product's points.
struct Box {
  using List = SmallVector<int64_t, 12>;

  List first;
  List sizes;
};

// The part of a tensor's axes that some points reach, and the tensor that stands for that part.
class Reach {
 public:
  Reach() = default;
  Reach(const Operand& access, const Box& box) : access_(&access), tensor_(*access.tensor) {
    const size_t leading = tensor_.ndim() - access.subscripts.size();
    start_ = Ints(leading, 0);
    shape_ = Shape(tensor_.shape().begin(), tensor_.shape().begin() + leading);
    for (const Place& subscript : access.subscripts) {
      int64_t low = subscript.offset;
      int64_t length = 1;
      for (const auto& [variable, factor] : subscript.terms) {
        const int64_t span = factor * (box.sizes[variable] - 1);
        low += factor * box.first[variable] + std::min<int64_t>(span, 0);
        length += std::abs(span);
      }
      start_.push_back(low);
      shape_.push_back(length);
    }
    origin_ = Ints(start_.size(), 0);
  }

  const Tensor& tensor() const { return tensor_; }
  bool is_inside() const {
    return each_axis([](auto low, auto high, auto n) { return low >= 0 && high <= n; });
  }
  bool spans_all() const {
    return each_axis([](auto low, auto high, auto n) { return low <= 0 && high >= n; });
  }
  bool meets() const {
    return each_axis([](auto low, auto high, auto n) { return low < n && high > 0; });
  }

  // A copy with borders may not be far larger than both the tensor and the points that read it.
  bool is_compact(const Box& box) const {
    double copied = 1;
    double points = 1;
    for (const int64_t size : shape_) copied *= static_cast<double>(size);
    for (size_t axis = 0; axis < leading(); ++axis) points *= static_cast<double>(shape_[axis]);
    for (const Place& subscript : access_->subscripts) {
      for (const Pair& term : subscript.terms) points *= static_cast<double>(box.sizes[term.first]);
    }
    return copied <= std::max(points, 4.0 * static_cast<double>(tensor_.size())) + kSmallBorder;
  }

  // The variable that moves farthest along the axis that overshoots most.
  int64_t farthest(const Box& box, int batch_variable) const {
    std::tuple<int64_t, int64_t, int64_t> best = {};
    for (size_t axis = leading(); axis < shape_.size(); ++axis) {
      for (const auto& [variable, factor] : subscript(axis).terms) {
        const int64_t span = std::abs(factor) * (box.sizes[variable] - 1);
        if (span > 0 && variable != batch_variable)
          best = std::max(best, {shape_[axis] / tensor_.shape()[axis], span, variable});
      }
    }
    return std::get<2>(best);
  }

  // New memory for the part, in the tensor's own layout.
  void replace(DType dtype) {
    tensor_ = allocate(shape_, dtype, tensor_.device(), memory_order(tensor_, tensor_.ndim()));
    origin_ = start_;
  }

  void prepare_reading(DType sums, bool needs_sums_type) {
    const Tensor source = tensor_;
    const bool keeps =
        needs_sums_type ? source.dtype() == sums : native::suits(source.dtype(), sums);
    if (is_inside() && keeps) return;
    replace(source.dtype());
    kernels::window(tensor_, source, start_, Edge::kConstant, 0);
    if (keeps) return;
    const Tensor bordered = tensor_;
    replace(sums);
    kernels::copy(tensor_, bordered);
  }

  // Views of what the part and the tensor that it has replaced have in common.
  std::pair<Tensor, Tensor> shared_with(Tensor whole) const {
    Tensor part = tensor_;
    for (int64_t axis = 0; axis < std::ssize(shape_); ++axis) {
      const int64_t low = std::max<int64_t>(start_[axis], 0);
      const int64_t high = std::min(start_[axis] + shape_[axis], whole.shape()[axis]);
      whole = views::slice(whole, axis, low, high);
      part = views::slice(part, axis, low - start_[axis], high - start_[axis]);
    }
    return {whole, part};
  }

  // Marks the variables along which points may meet. Gives whether they reach all of the part.
  bool find_overlaps(const Box& box, Contraction& job) const {
    bool is_dense = true;
    uint64_t seen = 0;
    for (const Place& own : access_->subscripts) {
      Pairs steps;
      for (const auto& [variable, factor] : own.terms) {
        if (factor != 0 && box.sizes[variable] > 1) steps.emplace_back(std::abs(factor), variable);
      }
      std::sort(steps.begin(), steps.end());
      int64_t next = 1;
      bool overlaps = false;
      for (const auto& [step, variable] : steps) {
        is_dense = is_dense && step == next && (seen >> variable & 1) == 0;
        overlaps = overlaps || step < next;
        next += step * (box.sizes[variable] - 1);
        seen |= uint64_t{1} << variable;
      }
      for (const Pair& step : steps) job.axes[step.second].overlaps |= overlaps;
    }
    return is_dense;
  }

  // The job has an axis for each variable, and then those of `...`, if there is such a variable.
  void describe(Role role, const Box& box, int batch_variable, Contraction& job) const {
    int64_t offset = 0;
    for (size_t axis = leading(); axis < shape_.size(); ++axis) {
      const int64_t stride = tensor_.strides()[axis];
      int64_t place = subscript(axis).offset - origin_[axis];
      for (const auto& [variable, factor] : subscript(axis).terms) {
        place += factor * box.first[variable];
        if (box.sizes[variable] > 1) job.axes[variable].stride[role] += factor * stride;
      }
      offset += place * stride;
    }
    // Scratch has one axis for all those of `...`.
    int64_t step = batch_variable < 0 ? 0 : job.axes[batch_variable].stride[role];
    for (size_t k = 0; k < job.axes.size() - box.sizes.size(); ++k) {
      Contraction::Axis& axis = job.axes[job.axes.size() - 1 - k];
      const bool has_own = k < leading() && shape_[leading() - 1 - k] != 1;
      axis.stride[role] = has_own ? tensor_.strides()[leading() - 1 - k] : step;
      step *= axis.size;
    }
    job.set(role, tensor_);
    job.operands[role] = job.operands[role].moved(offset);
  }

 private:
  size_t leading() const { return shape_.size() - access_->subscripts.size(); }
  const Place& subscript(size_t axis) const { return access_->subscripts[axis - leading()]; }

  template <class Test>
  bool each_axis(Test test) const {
    for (size_t axis = leading(); axis < shape_.size(); ++axis) {
      if (!test(start_[axis], start_[axis] + shape_[axis], tensor_.shape()[axis])) return false;
    }
    return true;
  }

  const Operand* access_ = nullptr;
  Tensor tensor_;
  Ints start_;
  Shape shape_;
  Ints origin_;  // The subscripts of the first element of `tensor_`.
};

bool has_elements(const Operand& access) {
  return access.tensor->has_data() && access.tensor->size() > 0;
}

void multiply_terms(const Terms& terms, const Shape& batch);

class Multiplier {
 public:
  Multiplier(const Terms& product, const Shape& batch) : product_(product), batch_(batch) {
    if (product.right.tensor == nullptr) {
      one_ = allocate({}, product.type, result().device());
      kernels::fill(one_, 1);
      product_.right.tensor = &one_;
    }
    if (product.addend.tensor != nullptr && !has_elements(product.addend)) product_.addend = {};
  }

  void run() {
    const Ints& sizes = product_.sizes;
    const Box all = {Box::List(sizes.size(), 0), {sizes.begin(), sizes.end()}};
    const bool has_terms = has_elements(product_.left) && has_elements(product_.right) &&
                           std::all_of(sizes.begin(), sizes.end(), [](int64_t n) { return n > 0; });
    if (has_terms && try_box(all)) return;
    // The rare cases start from the addend, and then add whatever terms there are.
    const Tensor target = result();
    const bool needs_room = has_terms && target.dtype() != product_.type;
    const Tensor sums =
        needs_room ? allocate(target.shape(), product_.type, target.device()) : target;
    product_.result.tensor = &sums;
    if (!product_.adds) start_from_addend();
    product_.addend = {};
    product_.adds = true;
    if (has_terms) add_in_parts(all);
    if (needs_room) kernels::copy(target, sums);
  }

 private:
  const Tensor& result() const { return *product_.result.tensor; }

  void start_from_addend() const {
    if (product_.addend.tensor == nullptr) return kernels::fill(result(), 0);
    Terms start = {product_.type,
                   Ints(product_.sizes.size(), 1),
                   product_.batch_variable,
                   product_.result,
                   product_.addend,
                   {},
                   {},
                   false};
    for (const Place& subscript : product_.result.subscripts) {
      for (const Pair& term : subscript.terms) start.sizes[term.first] = product_.sizes[term.first];
    }
    if (start.batch_variable >= 0 && product_.result.is_batched) {
      start.sizes[start.batch_variable] = product_.sizes[start.batch_variable];
    }
    const bool is_batched = start.batch_variable >= 0 && start.sizes[start.batch_variable] != 1;
    multiply_terms(start, is_batched ? batch_ : Shape());
  }

  // Halves the points until those that reach the tensors lie close together.
  void add_in_parts(const Box& box) const {
    for (const Operand* access : {&product_.left, &product_.right, &product_.result}) {
      if (!Reach(*access, box).meets()) return;
    }
    for (const Operand* access : {&product_.left, &product_.right, &product_.result}) {
      const Reach reach(*access, box);
      if (reach.is_compact(box)) continue;
      const int64_t variable = reach.farthest(box, product_.batch_variable);
      Box half = box;
      half.sizes[variable] /= 2;
      add_in_parts(half);
      half.first[variable] += half.sizes[variable];
      half.sizes[variable] = box.sizes[variable] - half.sizes[variable];
      return add_in_parts(half);
    }
    try_box(box);
  }

  // False, with nothing written, if a tensor would need far too large a border.
  bool try_box(const Box& box) const {
    const Operand* accesses[] = {&product_.left, &product_.right, &product_.result,
                                 &product_.addend};
    Reach reaches[kRoles];
    for (const Role role : {kLeft, kRight, kResult, kAddend}) {
      if (accesses[role]->tensor == nullptr) continue;
      const Reach& reach = reaches[role] = Reach(*accesses[role], box);
      if (!reach.is_inside() && !(reach.meets() && reach.is_compact(box))) return false;
    }
    Contraction job = {.type = product_.type, .device = result().device()};
    for (const int64_t size : box.sizes) job.axes.push_back({size, {}});
    if (product_.batch_variable >= 0) {
      for (const int64_t size : batch_) job.axes.push_back({size, {}});
    }
    const bool is_replaced = prepare_result(reaches[kResult], box, job);
    for (const Role role : {kLeft, kRight, kResult, kAddend}) {
      if (accesses[role]->tensor == nullptr) continue;
      if (role != kResult) reaches[role].prepare_reading(job.type, role == kAddend);
      reaches[role].describe(role, box, product_.batch_variable, job);
    }
    if (product_.batch_variable >= 0) job.axes[product_.batch_variable].size = 1;
    native::contract(std::move(job));
    if (is_replaced) {
      const auto [whole, part] = reaches[kResult].shared_with(result());
      product_.adds ? kernels::accumulate(whole, part) : kernels::copy(whole, part);
    }
    return true;
  }

  // Gives whether the sums go to scratch first.
  bool prepare_result(Reach& reach, const Box& box, Contraction& job) const {
    const bool is_dense = reach.find_overlaps(box, job);
    const bool overlaps = job.overlaps();
    const DType dtype = result().dtype();
    const bool keeps_type =
        dtype == job.type || (native::suits(dtype, job.type) && !overlaps && !product_.adds);
    const bool is_replaced = !reach.is_inside() || !keeps_type;
    if (!product_.adds && !(reach.spans_all() && (is_dense || is_replaced)))
      kernels::fill(result(), 0);
    if (is_replaced) reach.replace(job.type);
    if (is_replaced && !is_dense) kernels::fill(reach.tensor(), 0);
    job.adds = overlaps || (product_.adds && !is_replaced);
    return is_replaced;
  }

  Terms product_;
  const Shape& batch_;
  Tensor one_;
};

void multiply_terms(const Terms& terms, const Shape& batch) {
  if (has_elements(terms.result)) Multiplier(terms, batch).run();
}

void multiply_in_phases(const Terms& terms, const Shape& batch) {
  const bool is_cut = has_elements(terms.result) &&
                      each_phase(terms, [&](const Terms& own) { multiply_in_phases(own, batch); });
  if (!is_cut) multiply_terms(terms, batch);
}

}  // namespace

void multiply(const Product& product, const Shape& batch) {
  const Terms terms = {product.type,
                       product.sizes,
                       product.batch_variable,
                       Operand(product.result),
                       Operand(product.left),
                       Operand(product.right),
                       Operand(product.addend),
                       product.adds};
  const bool has_two_factors =
      terms.right.tensor != nullptr && has_elements(terms.left) && has_elements(terms.right);
  const bool takes_phases = has_two_factors && terms.addend.tensor == nullptr &&
                            !terms.left.tensor->device().is_cuda() && has_short_sums(terms);
  takes_phases ? multiply_in_phases(terms, batch) : multiply_terms(terms, batch);
}

}  // namespace opforge::subscripts
