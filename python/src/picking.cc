#include "picking.h"

#include "opforge/core/overlap.h"
#include "opforge/core/views.h"
#include "opforge/device/long_work.h"
#include "opforge/device/memory.h"
#include "opforge/dispatch/outputs.h"
#include "opforge/dispatch/recorder.h"
#include "opforge/kernels/families.h"

namespace opforge::python {
namespace {

bool is_plain(const Tensor* x) {
  return x != nullptr && !is_watched(*x) && !x->device().is_cuda() && x->size() > 0;
}

// x as a table with one axis in place of those that are picked from, and the places along it.
struct Picks {
  Tensor table;
  Tensor places;
  Shape shape;  // Of the result.
  Shape flat;   // The same, with one axis for those of the indices.
};

// False if an index is out of range.
bool add_steps(std::span<int64_t> places, const Tensor& indices, int64_t size, int64_t stride) {
  const auto* own = static_cast<const int64_t*>(indices.data());
  bool fits = true;
  for (size_t k = 0; k < places.size(); ++k) {
    const uint64_t at = own[k] < 0 ? own[k] + size : own[k];
    fits &= at < static_cast<uint64_t>(size);
    places[k] = static_cast<int64_t>(places[k] + at * stride);
  }
  return fits;
}

std::optional<Picks> picks_of(const Tensor& x, std::span<PyObject* const> items) {
  if (!is_plain(&x) || items.empty() || items.size() > x.ndim()) return std::nullopt;
  const Tensor* first = as_tensor(items[0]);
  for (PyObject* item : items) {
    const Tensor* own = as_tensor(item);
    if (!is_plain(own) || own->dtype().kind() != Kind::kInt || own->shape() != first->shape())
      return std::nullopt;
  }
  if (first->ndim() + x.ndim() - items.size() > kMaxRank) return std::nullopt;
  int64_t lowest = 0;
  Shape sizes = {1};
  Strides strides = {1};
  Picks picks = {{}, {}, first->shape(), {first->size()}};
  for (size_t axis = 0; axis < x.ndim(); ++axis) {
    const int64_t size = x.shape()[axis];
    if (axis < items.size()) {
      lowest += std::min<int64_t>((size - 1) * x.strides()[axis], 0);
      sizes[0] += (size - 1) * std::abs(x.strides()[axis]);
      continue;
    }
    for (Shape* shape : {&sizes, &picks.shape, &picks.flat}) shape->push_back(size);
    strides.push_back(x.strides()[axis]);
  }
  Shape column(sizes.size(), 1);
  column[0] = first->size();
  picks.places = allocate(column, dtype_of<int64_t>());
  const std::span places(static_cast<int64_t*>(picks.places.data()), first->size());
  std::fill(places.begin(), places.end(), -lowest);
  for (size_t axis = 0; axis < items.size(); ++axis) {
    const Tensor& given = *as_tensor(items[axis]);
    const bool is_ready = given.is_contiguous() && given.dtype() == dtype_of<int64_t>();
    if (!add_steps(places, is_ready ? given : kernels::dense_copy(given, dtype_of<int64_t>()),
                   x.shape()[axis], x.strides()[axis])) {
      return std::nullopt;
    }
  }
  picks.table = x.as_strided(std::move(sizes), std::move(strides), lowest);
  return picks;
}

}  // namespace

bool is_watched(const Tensor& x) {
  return Recorder::innermost() != nullptr || x.id() != 0 || !x.has_data();
}

Tensor try_picking(const Tensor& x, std::span<PyObject* const> items) {
  const std::optional<Picks> picks = picks_of(x, items);
  if (!picks) return {};
  Tensor result = allocate(picks->flat, x.dtype());
  const LongWork long_work(result.size());
  kernels::gather(result, picks->table, 0, picks->places);
  return picks->shape == picks->flat
             ? result
             : result.as_strided(picks->shape, contiguous_strides(picks->shape));
}

bool try_putting(const Tensor& x, std::span<PyObject* const> items, PyObject* value) {
  const Tensor* source = as_tensor(value);
  if (!is_plain(source) || source->dtype() != x.dtype() || !is_plain(&x) || may_overlap(*source, x))
    return false;
  const std::optional<Picks> picks = picks_of(x, items);
  if (!picks || picks->shape != picks->flat || !broadcasts_to(source->shape(), picks->flat))
    return false;
  check_writable(x, "assign: the tensor");
  x.storage()->mark_written();
  const LongWork long_work(element_count(picks->flat));
  kernels::scatter(
      picks->table, 0, picks->places,
      source->shape() == picks->flat ? *source : views::broadcast_to(*source, picks->flat));
  return true;
}

}  // namespace opforge::python
