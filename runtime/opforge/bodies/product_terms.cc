#include "opforge/bodies/product_terms.h"

#include <cmath>
#include <numeric>

#include "opforge/core/views.h"
#include "opforge/device/memory.h"
#include "opforge/kernels/families.h"
#include "opforge/kernels/walk.h"

namespace opforge::subscripts {
namespace {

constexpr double kLongSum = 24;
constexpr int64_t kMostPhases = 4;
constexpr int64_t kLargestFactor = int64_t{1} << 30;

int uses(const Operand& operand, int64_t variable) {
  int count = 0;
  for (const Place& place : operand.subscripts) {
    for (const Pair& term : place.terms) count += term.first == variable;
  }
  return count;
}

// Its subscripts count from the end.
int64_t axis_of(const Operand& operand, size_t subscript) {
  return static_cast<int64_t>(operand.tensor->ndim() - operand.subscripts.size() + subscript);
}

// The subscript that is the variable alone, over all of its axis. Beyond that range it reads 0.
std::optional<size_t> own_subscript(const Operand& operand, int64_t variable, int64_t size) {
  for (size_t k = 0; k < operand.subscripts.size() && uses(operand, variable) == 1; ++k) {
    const Place& place = operand.subscripts[k];
    const bool is_alone =
        place.offset == 0 && place.terms.size() == 1 && place.terms[0] == Pair(variable, 1);
    if (is_alone && operand.tensor->shape()[axis_of(operand, k)] == size) return k;
  }
  return std::nullopt;
}

// One subscript of the result, as `a * i + b * p + offset`.
struct Window {
  size_t subscript;
  Pair moving;             // i and a.
  Pair inner;              // p and b.
  Operand Terms::*source;  // The factor that has i, in this subscript:
  size_t source_subscript;
  Operand Terms::*filter;
};

std::optional<Window> window_at(const Terms& terms, size_t subscript) {
  const Place& place = terms.result.subscripts[subscript];
  if (place.terms.size() != 2) return std::nullopt;
  const bool is_first = terms.sizes[place.terms[0].first] >= terms.sizes[place.terms[1].first];
  const Pair moving = place.terms[is_first ? 0 : 1];
  const Pair inner = place.terms[is_first ? 1 : 0];
  const auto [i, a] = moving;
  const auto [p, b] = inner;
  if (a < 1 || a > kMostPhases || b < 1 || b > kLargestFactor || b * (terms.sizes[p] - 1) < a)
    return std::nullopt;
  // A result that reaches far beyond x would multiply mostly zeros.
  const int64_t length = terms.result.tensor->shape()[axis_of(terms.result, subscript)];
  if (4 * (length / a) > 5 * terms.sizes[i]) return std::nullopt;
  const bool is_left = uses(terms.left, i) > 0;
  const auto source = is_left ? &Terms::left : &Terms::right;
  const auto filter = is_left ? &Terms::right : &Terms::left;
  const std::optional<size_t> own = own_subscript(terms.*source, i, terms.sizes[i]);
  const bool is_apart = uses(terms.*filter, i) + uses(terms.*source, p) == 0 &&
                        uses(terms.result, i) + uses(terms.result, p) == 2;
  return own && is_apart ? std::optional(Window{subscript, moving, inner, source, *own, filter})
                         : std::nullopt;
}

// A phase also multiplies the filter by the zeros around x, which must give zeros.
bool is_finite(const Tensor& filter) {
  if (!filter.dtype().is_float()) return true;
  const Tensor total =
      allocate(Shape(filter.ndim(), 1), kernels::accumulator_type(Combiner::kSum, filter.dtype()));
  kernels::reduce(Combiner::kSum, source(filter), filter.shape(), total);
  return std::isfinite(total.dtype().bytes() == 4 ? *static_cast<float*>(total.data())
                                                  : *static_cast<double*>(total.data()));
}

// In it, i counts the phase's elements, and p those values of p that reach them.
void visit_phase(Terms terms, const Window& window, int64_t phase,
                 FunctionRef<void(const Terms&)> visit) {
  const auto [i, a] = window.moving;
  const auto [p, b] = window.inner;
  const int64_t axis = axis_of(terms.result, window.subscript);
  const Tensor part = views::slice(*terms.result.tensor, axis, phase, std::nullopt, a);
  const int64_t offset = terms.result.subscripts[window.subscript].offset - phase;
  const int64_t period = a / std::gcd(a, b);
  int64_t first = 0;
  while (first < period && (b * first + offset) % a != 0) ++first;
  terms.sizes[p] =
      first < std::min(period, terms.sizes[p]) ? ceil_div(terms.sizes[p] - first, period) : 0;
  terms.sizes[i] = part.shape()[axis];
  terms.result.tensor = &part;
  terms.result.subscripts[window.subscript] = {0, {{i, 1}}};
  (terms.*window.source).subscripts[window.source_subscript] = {-(b * first + offset) / a,
                                                                {{i, 1}, {p, -b * period / a}}};
  for (Place& place : (terms.*window.filter).subscripts) {
    for (Pair& term : place.terms) {
      if (term.first == p) place.offset += first * std::exchange(term.second, term.second * period);
    }
  }
  visit(terms);
}

}  // namespace

Operand::Operand(const Access& access) : tensor(access.tensor), is_batched(access.is_batched) {
  for (const Linear& own : access.subscripts)
    subscripts.push_back({own.offset, {own.terms.begin(), own.terms.end()}});
}

bool has_short_sums(const Terms& terms) {
  double count = 1;
  for (int64_t variable = 0; variable < std::ssize(terms.sizes); ++variable) {
    const bool is_kept = uses(terms.result, variable) > 0 ||
                         (variable == terms.batch_variable && terms.result.is_batched);
    if (!is_kept) count *= static_cast<double>(terms.sizes[variable]);
  }
  return count < kLongSum;
}

bool each_phase(const Terms& terms, FunctionRef<void(const Terms&)> visit) {
  for (size_t subscript = 0; subscript < terms.result.subscripts.size(); ++subscript) {
    const std::optional<Window> window = window_at(terms, subscript);
    if (window && is_finite(*(terms.*window->filter).tensor)) {
      for (int64_t phase = 0; phase < window->moving.second; ++phase)
        visit_phase(terms, *window, phase, visit);
      return true;
    }
  }
  return false;
}

}  // namespace opforge::subscripts
