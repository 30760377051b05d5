// NumPy's basic indexing: integers, slices, None and the ellipsis. It always gives a view.
// An index that holds anything else goes to picking.cc, or else to _indexing.py.
#include "indexing.h"

#include "opforge/core/views.h"
#include "opforge/ops.h"
#include "parts.h"
#include "picking.h"

namespace opforge::python {
namespace {

// Beyond any size, and clear of the number that stands for an unknown one.
constexpr int64_t kFarthest = int64_t{1} << 62;

// The two ways to build the view. Each takes the axes of x in order, from the first on.

// By ops, which a tape or a tracer must see.
class OpSteps {
 public:
  explicit OpSteps(Tensor x) : view_(std::move(x)) {}

  void keep() { ++axis_; }
  void add_axis() { view_ = expand_dims(view_, axis_++); }
  void take_one(int64_t index) { view_ = select(view_, axis_, index); }
  void take_range(int64_t start, int64_t stop, int64_t step) {
    view_ = slice(view_, axis_++, start, stop, step);
  }
  Tensor finish() { return std::move(view_); }

 private:
  Tensor view_;
  int64_t axis_ = 0;
};

// By arithmetic on the strides, which is far quicker.
class StrideSteps {
 public:
  explicit StrideSteps(const Tensor& x) : x_(x) {}

  void keep() { take(0, x_.shape()[axis_], 1); }
  void add_axis() {
    shape_.push_back(1);
    strides_.push_back(1);
  }
  void take_one(int64_t index) {
    offset_ += (index < 0 ? index + x_.shape()[axis_] : index) * x_.strides()[axis_];
    ++axis_;
  }
  void take_range(int64_t start, int64_t stop, int64_t step) {
    const views::Range range(x_.shape()[axis_], start, stop, step);
    take(range.first, range.count, step);
  }
  Tensor finish() { return x_.as_strided(std::move(shape_), std::move(strides_), offset_); }

 private:
  void take(int64_t first, int64_t count, int64_t step) {
    const int64_t stride = x_.strides()[axis_++];
    shape_.push_back(count);
    strides_.push_back(count > 1 ? stride * step : stride);
    offset_ += first * stride;
  }

  const Tensor& x_;
  size_t axis_ = 0;
  Shape shape_;
  Strides strides_;
  int64_t offset_ = 0;
};

int64_t checked_index(const Tensor& x, size_t axis, PyObject* item) {
  const int64_t index = PyNumber_AsSsize_t(item, PyExc_IndexError);
  if (index == -1 && PyErr_Occurred() != nullptr) throw nb::python_error();
  const int64_t size = x.shape()[axis];
  if (size != kUnknown && (index < -size || index >= size)) {
    fail<IndexError>("index ", index, " is out of range for axis ", axis, " of ", x);
  }
  return index;
}

template <class Steps>
void take_slice(Steps& steps, PyObject* item) {
  Py_ssize_t start = 0;
  Py_ssize_t stop = 0;
  Py_ssize_t step = 0;
  if (PySlice_Unpack(item, &start, &stop, &step) < 0) throw nb::python_error();
  for (Py_ssize_t* end : {&start, &stop, &step})
    *end = std::clamp<int64_t>(*end, -kFarthest, kFarthest);
  start == 0 && stop == kFarthest&& step == 1 ? steps.keep() : steps.take_range(start, stop, step);
}

// How many axes the ellipsis stands for.
int64_t axes_left_over(const Tensor& x, std::span<PyObject* const> items) {
  int64_t used = 0;
  int ellipses = 0;
  for (PyObject* item : items) {
    if (item == Py_Ellipsis) {
      if (++ellipses > 1) fail<IndexError>("an index can have only one ellipsis");
    } else if (item != Py_None) {
      ++used;
    }
  }
  if (used > std::ssize(x.shape())) fail<IndexError>(used, " indices are too many for ", x);
  return std::ssize(x.shape()) - used;
}

template <class Steps>
Tensor view_at(const Tensor& x, std::span<PyObject* const> items) {
  const int64_t left_over = axes_left_over(x, items);
  Steps steps(x);
  size_t axis = 0;
  for (PyObject* item : items) {
    if (item == Py_Ellipsis) {
      for (int64_t i = 0; i < left_over; ++i, ++axis) steps.keep();
    } else if (item == Py_None) {
      steps.add_axis();
    } else {
      PySlice_Check(item) ? take_slice(steps, item) : steps.take_one(checked_index(x, axis, item));
      ++axis;
    }
  }
  for (; axis < x.ndim(); ++axis) steps.keep();
  return steps.finish();
}

std::span<PyObject* const> items_of(PyObject* const& key) {
  if (!PyTuple_Check(key)) return {&key, 1};
  return {PySequence_Fast_ITEMS(key), static_cast<size_t>(PyTuple_GET_SIZE(key))};
}

bool is_basic(std::span<PyObject* const> items) {
  return std::all_of(items.begin(), items.end(), is_basic_item);
}

PyObject* get_item(PyObject* self, PyObject* key) {
  const Tensor& x = *as_tensor(self);
  const std::span<PyObject* const> items = items_of(key);
  return guarded([&] {
    if (is_basic(items))
      return wrap(is_watched(x) ? view_at<OpSteps>(x, items) : view_at<StrideSteps>(x, items));
    if (Tensor picked = try_picking(x, items); picked.defined()) return wrap(std::move(picked));
    return call_helper(helpers.get_items, nb::handle(self), nb::handle(key));
  });
}

int set_item(PyObject* self, PyObject* key, PyObject* value) {
  const nb::object done = nb::steal(guarded([&]() -> nb::object {
    if (value == nullptr) fail<TypeError>("a tensor's elements cannot be deleted");
    if (try_putting(*as_tensor(self), items_of(key), value)) return nb::none();
    const nb::handle helper = is_basic(items_of(key)) ? helpers.set_view : helpers.set_items;
    return call_helper(helper, nb::handle(self), nb::handle(key), nb::handle(value));
  }));
  return done.is_valid() ? 0 : -1;
}

}  // namespace

bool is_basic_item(PyObject* item) {
  if (PyLong_Check(item)) return !PyBool_Check(item);
  if (PySlice_Check(item) || item == Py_None || item == Py_Ellipsis) return true;
  // Arrays have __index__ too, whatever they hold, but only they have __len__.
  return PyIndex_Check(item) != 0 && PyType_GetSlot(Py_TYPE(item), Py_mp_length) == nullptr;
}

std::vector<PyType_Slot> indexing_slots() {
  return {{Py_mp_subscript, reinterpret_cast<void*>(get_item)},
          {Py_mp_ass_subscript, reinterpret_cast<void*>(set_item)}};
}

}  // namespace opforge::python
