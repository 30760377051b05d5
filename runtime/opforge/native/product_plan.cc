#include "opforge/native/product_plan.h"

#include <cmath>

#include "opforge/kernels/kernel.h"

namespace opforge::native {

OPFORGE_DECLARE_FOR_EACH_ISA(ProductLoops kProductLoops[])

namespace {

using Axis = Contraction::Axis;
using Copy = ProductPlan::Copy;
using Form = ProductPlan::Form;

// In cycles.
constexpr double kNever = 1e300;
constexpr double kScalarMove = 1.2;
constexpr double kStartOfABlock = 300;
constexpr double kStartOfACopy = 2000;

double vectors_in(double count, int lanes) { return std::ceil(count / lanes); }

class Planner {
 public:
  Planner(const Contraction& job, bool is_swapped)
      : job_(job),
        lanes_(product_loops(job.type).lanes),
        is_left_narrow_(job.operands[is_swapped ? kRight : kLeft].dtype != job.type) {
    bare_.is_swapped = is_swapped;
    for (Axis axis : job.axes) {
      if (is_swapped) std::swap(axis.stride[kLeft], axis.stride[kRight]);
      (axis.stride[kResult] == 0  ? bare_.terms
       : axis.stride[kRight] == 0 ? bare_.rows
       : axis.stride[kLeft] == 0  ? bare_.columns
                                  : bare_.batch)
          .push_back(axis);
    }
    sort_like(bare_.rows, kResult);
    sort_like(bare_.columns, kRight);
    sort_like(bare_.batch, kResult);
    sort_like(bare_.terms, kRight);
    rows_ = points_of(bare_.rows);
    terms_ = points_of(bare_.terms);
  }

  // Replaces `best` by any plan that is cheaper.
  void improve(ProductPlan& best) const {
    const auto offer = [&](ProductPlan plan) {
      if (plan.cycles < best.cycles) best = std::move(plan);
    };
    // One row gains nothing by packing, and many lose too much without it.
    if (rows_ > 1) offer(tiles());
    if (rows_ > 16 * kStreamRows) return;
    ProductPlan streamed = bare_;
    streamed.columns.append(bare_.batch.begin(), bare_.batch.end());
    streamed.batch = {};
    sort_like(streamed.columns, kRight);
    offer(sweep(streamed));
    offer(dots(std::move(streamed)));
  }

 private:
  // For each point of the path.
  double vector_cost(const Path& path) const {
    const auto length = static_cast<double>(path.length());
    const bool has_vectors = path.step() == 1 || path.step() == 2;
    return has_vectors ? static_cast<double>(path.step()) * vectors_in(length, lanes_) / length
                       : kScalarMove + 10.0 / lanes_;
  }

  // For each element, with the way that achieves it.
  std::pair<double, Copy> packing(const Group& own, const Group& terms, Role role) const {
    const double along = 1.5 * vector_cost(Path(own, role));
    const Path across(terms, role);
    const double cost = across.step() == 1 ? 4 * vector_cost(across) : kNever;
    return along <= cost ? std::pair(along, Copy::kAlong) : std::pair(cost, Copy::kAcross);
  }

  double storing(const Group& columns) const {
    const Path path(columns, kResult, kAddend);
    const double each = path.step() == 1 ? 1.5 * vector_cost(path) : kScalarMove;
    return (each + 2.0 / static_cast<double>(path.length())) * (job_.adds ? 1.5 : 1);
  }

  ProductPlan tiles() const {
    ProductPlan plan = bare_;
    const double columns = points_of(plan.columns);
    const int panel = product_loops(job_.type).panel;
    const auto [right_cost, right_copy] = packing(plan.columns, plan.terms, kRight);
    plan.right = right_copy;
    if (right_copy == Copy::kAlong) sort_like(plan.terms, kLeft);
    // Terms that lie a line apart each would push one another out of the L1 cache.
    const Path by_rows(plan.rows, kLeft);
    const Path by_terms(plan.terms, kLeft);
    const bool is_transposed =
        by_rows.step() == 1 && by_rows.length() >= kTileRows && std::abs(by_terms.step()) >= lanes_;
    double left_cost = 0;
    if (is_left_narrow_ || (is_transposed && columns > panel)) {
      plan.left = is_transposed ? Copy::kAlong : Copy::kAcross;
      left_cost = 1.5 * vector_cost(is_transposed ? by_rows : by_terms);
    }
    const double products = std::max(vectors_in(columns, lanes_), 1.5) * std::ceil(rows_ / 2);
    const double copies = right_cost * columns * std::ceil(rows_ / kBlockRows) +
                          left_cost * rows_ * vectors_in(columns, kPackedPanels * panel);
    const double ends = rows_ * (columns * storing(plan.columns) + 10) + kStartOfABlock;
    plan.cycles = points_of(plan.batch) * (terms_ * (products + copies + 1) + ends);
    return plan;
  }

  // For each vector of the right operand.
  double row_passes(const Path& path) const {
    if (rows_ == 1 || path.step() != 1) return rows_;
    return 2.8 * std::ceil(rows_ / kStreamRows);
  }

  void copy_left_if(bool is_needed, ProductPlan& plan) const {
    if (!is_needed && !is_left_narrow_) return;
    double elements = 1;
    for (const Group* group : {&plan.rows, &plan.columns, &plan.terms}) {
      for (const Axis& axis : *group) {
        if (axis.stride[kLeft] != 0) elements *= static_cast<double>(axis.size);
      }
    }
    plan.left = Copy::kAlong;
    plan.cycles += kStartOfACopy + elements * (is_needed ? kScalarMove : 2.0 / lanes_);
  }

  ProductPlan sweep(ProductPlan plan) const {
    plan.form = Form::kSweep;
    const Path path(plan.columns, kRight, kLeft);
    const bool left_moves = path.other_step() != 0;
    const double passes = left_moves ? rows_ : row_passes(path);
    const double each =
        (terms_ * 1.2 + 4) * passes * vector_cost(path) + rows_ * storing(plan.columns);
    plan.cycles = left_moves && path.step() != 1 ? kNever : points_of(plan.columns) * each;
    copy_left_if(left_moves && path.other_step() != 1, plan);
    return plan;
  }

  ProductPlan dots(ProductPlan plan) const {
    plan.form = Form::kDots;
    sort_like(plan.columns, kResult);
    const Path path(plan.terms, kRight, kLeft);
    const bool is_missing = path.length() > 1 && path.other_step() == 0;
    const double each = (terms_ * 1.2 * vector_cost(path) + 5) * row_passes(path);
    plan.cycles = points_of(plan.columns) * (each + rows_ * storing(plan.columns));
    copy_left_if(path.length() > 1 && path.other_step() != 1, plan);
    if (is_missing) plan.cycles += terms_ * rows_;
    return plan;
  }

  const Contraction& job_;
  int lanes_;
  bool is_left_narrow_;
  ProductPlan bare_;
  double rows_;
  double terms_;
};

}  // namespace

const ProductLoops& product_loops(DType dtype) {
  static constexpr const ProductLoops* kByIsa[] = {OPFORGE_FOR_EACH_ISA(kProductLoops)};
  const int place = static_cast<int>(dtype.repr()) - static_cast<int>(Repr::kFloat32);
  return kByIsa[static_cast<int>(current_isa())][place];
}

ProductPlan plan_product(const Contraction& job) {
  ProductPlan best;
  best.cycles = kNever;
  for (const bool is_swapped : {false, true}) Planner(job, is_swapped).improve(best);
  return best;
}

}  // namespace opforge::native
