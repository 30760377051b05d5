// A contraction as calls of cuBLAS. What is no batch of matrices where it lies is copied into one.
#include "opforge/core/overlap.h"
#include "opforge/core/views.h"
#include "opforge/device/memory.h"
#include "opforge/kernels/families.h"
#include "opforge/native/cuda/backend.h"
#include "opforge/native/cuda/contraction_grid.h"
#include "opforge/native/products.h"
#include "opforge/rules/rules.h"

namespace opforge::native {
namespace {

constexpr double kMostCopied = 1 << 26;  // Elements. A larger job is cut up, where it can be.
constexpr int64_t kFewestRows = 32;      // Of a matrix that is worth a place in a batch.
constexpr int64_t kLeastReuse = 4;
constexpr int64_t kMostGridTerms = 128;

// The contraction's axes, the outermost first.
struct Matrices {
  explicit Matrices(const Contraction& whole) : job(whole) {
    Ints order = rule::range(0, std::ssize(job.axes), 1);
    const auto rank = [&](int64_t axis) {
      const int64_t* stride = job.axes[axis].stride;
      return std::pair(std::abs(stride[kResult]), std::abs(stride[kLeft]));
    };
    std::sort(order.begin(), order.end(), [&](int64_t a, int64_t b) { return rank(a) > rank(b); });
    for (const int64_t axis : order) {
      const int64_t* stride = job.axes[axis].stride;
      (stride[kResult] == 0  ? terms
       : stride[kRight] == 0 ? rows
       : stride[kLeft] == 0  ? columns
                             : batch)
          .push_back(axis);
    }
    move_to_batch(rows);
    move_to_batch(columns);
  }

  int64_t count(const Ints& axes) const { return element_count(job.view(kResult, axes).shape()); }

  // Outer axes that do not continue the inner ones in the result would force a copy of it.
  void move_to_batch(Ints& group) {
    for (size_t k = group.size(); k-- > 1;) {
      const Contraction::Axis& inner = job.axes[group[k]];
      if (job.axes[group[k - 1]].stride[kResult] == inner.stride[kResult] * inner.size) continue;
      const Ints kept(group.begin() + k, group.end());
      if (count(kept) < kFewestRows) return;
      batch.append(group.begin(), group.begin() + k);
      group = kept;
      return;
    }
  }

  // With the size 1 where it is broadcast along the batch.
  Tensor whole(Role role) const {
    const Ints axes = rule::concatenate<Ints>(batch, role == kRight ? terms : rows,
                                              role == kLeft ? terms : columns);
    const Tensor all = job.view(role, axes);
    Shape shape = all.shape();
    for (size_t k = 0; k < batch.size(); ++k) {
      if (all.strides()[k] == 0) shape[k] = 1;
    }
    return all.as_strided(shape, all.strides());
  }

  // `x` has the axes that `whole` gives. Nothing where that takes a copy.
  std::optional<Tensor> of(Role role, const Tensor& x) const {
    Shape shape(x.shape().begin(), x.shape().begin() + batch.size());
    shape.push_back(count(role == kRight ? terms : rows));
    shape.push_back(count(role == kLeft ? terms : columns));
    const std::optional<Tensor> view = views::reshape(x, shape);
    return view && matrix_of(*view).suits_blas() ? view : std::nullopt;
  }

  Tensor factor(Role role, DType dtype) const {
    const Tensor x = whole(role);
    const std::optional<Tensor> view = x.dtype() == dtype ? of(role, x) : std::nullopt;
    return view ? *view : of(role, kernels::dense_copy(x, dtype)).value();
  }

  const Contraction& job;
  Ints batch;
  Ints rows;
  Ints columns;
  Ints terms;
};

// The shortest axis along which points meet in the result, or -1 if they all write apart.
int64_t overlapping_axis(const Matrices& matrices) {
  const Contraction& job = matrices.job;
  if (!job.overlaps() || !may_overlap_itself(matrices.whole(kResult))) return -1;
  const auto rank = [](const Contraction::Axis& axis) {
    return std::pair(!axis.overlaps, axis.size);
  };
  return std::min_element(job.axes.begin(), job.axes.end(),
                          [&](const auto& a, const auto& b) { return rank(a) < rank(b); }) -
         job.axes.begin();
}

// As in a depthwise convolution, where copies into matrices would cost more than the products.
bool try_grid(const Matrices& matrices) {
  const Contraction& job = matrices.job;
  Ints points = rule::concatenate<Ints>(matrices.batch, matrices.rows, matrices.columns);
  std::sort(points.begin(), points.end(), [&](int64_t a, int64_t b) {
    return std::abs(job.axes[a].stride[kResult]) > std::abs(job.axes[b].stride[kResult]);
  });
  const DType dtype = job.operands[kLeft].dtype;
  const DType result = job.operands[kResult].dtype;
  const bool has_one_dtype =
      job.operands[kRight].dtype == dtype && (result == dtype || result == job.type);
  const bool is_reused =
      std::min(matrices.count(matrices.rows), matrices.count(matrices.columns)) >= kLeastReuse;
  if (is_reused || !has_one_dtype || matrices.count(matrices.terms) > kMostGridTerms ||
      std::max(points.size(), matrices.terms.size()) > kMostGridAxes) {
    return false;
  }
  contract_with_grid(job, points, matrices.terms);
  return true;
}

// The longest axis that would halve a copy which is too large, or -1.
int64_t axis_to_cut(const Matrices& matrices) {
  const Contraction& job = matrices.job;
  int64_t longest = -1;
  for (const Role role : {kLeft, kRight, kResult}) {
    const Tensor x = matrices.whole(role);
    if (static_cast<double>(x.size()) <= kMostCopied || matrices.of(role, x)) continue;
    for (int64_t k = 0; k < std::ssize(job.axes); ++k) {
      const Contraction::Axis& axis = job.axes[k];
      const bool helps = axis.stride[role] != 0 && axis.stride[kResult] != 0;
      if (helps && (longest < 0 || axis.size > job.axes[longest].size)) longest = k;
    }
  }
  return longest;
}

void multiply(const Matrices& matrices) {
  const Contraction& job = matrices.job;
  // cuBLAS reads float16 and bfloat16 as they are, and sums in float32.
  const DType left = job.operands[kLeft].dtype;
  const DType dtype = left == job.operands[kRight].dtype ? left : job.type;
  const Tensor a = matrices.factor(kLeft, dtype);
  const Tensor b = matrices.factor(kRight, dtype);
  const Tensor y = matrices.whole(kResult);
  const bool is_plain = y.dtype() == job.type || (y.dtype() == dtype && !job.has(kAddend));
  const std::optional<Tensor> direct =
      is_plain && !job.adds ? matrices.of(kResult, y) : std::nullopt;
  const Tensor sums = direct ? y : allocate(y.shape(), job.type, job.device);
  multiply_with_cublas(Products(a, b, matrices.of(kResult, sums).value()), job.device);
  if (job.has(kAddend)) kernels::accumulate(sums, matrices.whole(kAddend));
  if (direct) return;
  job.adds ? kernels::accumulate(y, sums) : kernels::copy(y, sums);
}

}  // namespace

// Parts that add to the same elements run one after the other, so the order of the sums is fixed.
void contract_on_gpu(const Contraction& job) {
  const Matrices matrices(job);
  int64_t axis = overlapping_axis(matrices);
  if (axis < 0 && try_grid(matrices)) return;
  if (axis < 0) axis = axis_to_cut(matrices);
  if (axis < 0) return multiply(matrices);
  const int64_t size = job.axes[axis].size;
  for (const auto& [begin, end] : {Pair(0, size / 2), Pair(size / 2, size)}) {
    Contraction half = job;
    half.narrow(axis, begin, end);
    contract(half);
  }
}

}  // namespace opforge::native
