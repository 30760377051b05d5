#include "opforge/rules/rules.h"

#include "opforge/core/views.h"
#include "opforge/kernels/arithmetic.h"

namespace opforge::rule {
namespace {

// A mistaken attribute must not make a rule exhaust memory.
constexpr int64_t kLongestList = int64_t{1} << 24;

template <class Overflows>
Int checked(Int a, const char* sign, Int b, Overflows overflows) {
  if (!a.known() || !b.known()) return kUnknown;
  int64_t result = 0;
  if (overflows(a.value, b.value, &result) || result == kUnknown) {
    fail<ValueError>(a, sign, b, " overflows 64 bits");
  }
  return result;
}

template <class Function>
Int if_known(Int a, Int b, Function function) {
  return a.known() && b.known() ? function(a.value, b.value) : kUnknown;
}

void check_divisor(Int a, Int b) {
  if (b.value == 0) fail<ValueError>("cannot divide ", a, " by 0");
}

void check_length(Int length) {
  if (known(length) > kLongestList) {
    fail<ValueError>("a list of ", length, " items is too long; the limit is ", kLongestList);
  }
}

Int fold(const Ints& list, Int total, Int (*function)(Int, Int)) {
  for (const int64_t item : list) total = function(total, item);
  return total;
}

void check_gradient(const TensorSpec& spec, const Input& gradients, std::span<const Shape> shapes) {
  if (gradients.size() != shapes.size()) {
    fail<ValueError>(spec.name, " must have ", shapes.size(), " tensors, not ", gradients.size());
  }
  for (size_t item = 0; item < shapes.size(); ++item) {
    if (spec.optional && !gradients[item].defined()) continue;
    if (equal(gradients[item].shape(), shapes[item]).is_false()) {
      fail<ValueError>(spec.name, " must have the shape ", shapes[item], ", not ",
                       gradients[item].shape());
    }
  }
}

}  // namespace

std::string to_string(Int number) { return number.known() ? text(number.value) : "None"; }

std::string to_string(Truth truth) {
  return truth.state == Truth::kMaybe ? "None" : text(truth.is_true());
}

int64_t known(Int number) {
  if (!number.known()) fail<ValueError>("the result's structure depends on an unknown dimension");
  return number.value;
}

bool known(Truth truth) {
  return known(Int(truth.state == Truth::kMaybe ? kUnknown : int64_t{truth.is_true()})) != 0;
}

Int operator+(Int a, Int b) {
  return checked(a, " + ", b, [](auto... args) { return __builtin_add_overflow(args...); });
}

Int operator-(Int a, Int b) {
  return checked(a, " - ", b, [](auto... args) { return __builtin_sub_overflow(args...); });
}

Int operator*(Int a, Int b) {
  return checked(a, " * ", b, [](auto... args) { return __builtin_mul_overflow(args...); });
}

Int operator-(Int a) { return Int(0) - a; }

Int floor_divide(Int a, Int b) {
  check_divisor(a, b);
  return if_known(a, b, [](int64_t x, int64_t y) { return math::floor_divide(x, y); });
}

Int remainder(Int a, Int b) {
  check_divisor(a, b);
  return if_known(a, b, [](int64_t x, int64_t y) { return math::remainder(x, y); });
}

Int minimum(Int a, Int b) {
  return if_known(a, b, [](int64_t x, int64_t y) { return std::min(x, y); });
}

Int maximum(Int a, Int b) {
  return if_known(a, b, [](int64_t x, int64_t y) { return std::max(x, y); });
}

Int abs(Int a) { return maximum(a, -a); }

Truth equal(const Ints& a, const Ints& b) {
  Truth result = a.size() == b.size();
  for (size_t i = 0; i < a.size() && !result.is_false(); ++i) {
    result = both(result, [&] { return equal(Int(a[i]), Int(b[i])); });
  }
  return result;
}

Int merge(Int a, Int b) { return a.value == b.value ? a : kUnknown; }

Ints merge(Ints a, const Ints& b) {
  known(merge(len(a), len(b)));
  for (size_t i = 0; i < a.size(); ++i) a[i] = merge(Int(a[i]), Int(b[i])).value;
  return a;
}

size_t position(Int index, size_t length) {
  const auto size = static_cast<int64_t>(length);
  if (known(index) < -size || index.value >= size) {
    fail<ValueError>("index ", index, " is out of range for a length of ", length);
  }
  return index.value < 0 ? index.value + size : index.value;
}

Ints slice_positions(size_t length, std::optional<Int> start, std::optional<Int> stop, Int step) {
  const auto end = [](std::optional<Int> value) {
    return value ? std::optional(known(*value)) : std::nullopt;
  };
  const views::Range taken(static_cast<int64_t>(length), end(start), end(stop), known(step));
  Ints positions;
  for (int64_t i = 0; i < taken.count; ++i) positions.push_back(taken.first + i * step.value);
  return positions;
}

Ints range(Int start, Int stop, Int step) {
  const Int count = -floor_divide(start - stop, step);
  check_length(count);
  Ints result;
  for (int64_t i = 0; i < count.value; ++i) result.push_back(start.value + i * step.value);
  return result;
}

Pairs pairs(const std::vector<Ints>& lists) {
  Pairs result;
  for (const Ints& list : lists) {
    if (list.size() != 2) fail<ValueError>(list, " is no pair");
    result.emplace_back(list[0], list[1]);
  }
  return result;
}

Int steps(Scalar start, Scalar stop, Scalar step) {
  const auto exact = [](Scalar x) {
    return x.kind() == Kind::kUint ? __int128_t{x.as<uint64_t>()} : x.as<int64_t>();
  };
  const double estimate = math::ceil((stop.as<double>() - start.as<double>()) / step.as<double>());
  if (!(estimate < 0x1p62) || step.as<double>() == 0) {
    fail<ValueError>("there are too many steps of ", step, " from ", start, " to ", stop);
  }
  if (start.kind() == Kind::kFloat || stop.kind() == Kind::kFloat || step.kind() == Kind::kFloat) {
    return static_cast<int64_t>(std::max(estimate, 0.0));
  }
  const int sign = exact(step) > 0 ? 1 : -1;
  const __int128_t distance = (exact(stop) - exact(start)) * sign;
  const __int128_t stride = exact(step) * sign;
  return distance > 0 && stride > 0 ? static_cast<int64_t>((distance - 1) / stride + 1) : 0;
}

Int scaled(Int size, double factor) {
  if (!size.known()) return size;
  const double product = math::floor(static_cast<double>(size.value) * factor);
  if (!(magnitude(product) < 0x1p62)) fail<ValueError>("cannot scale ", size, " by ", factor);
  return static_cast<int64_t>(product);
}

Ints sized_attr(const Call& call, int attr, size_t length, int otherwise) {
  const auto* given = std::get_if<Ints>(&call.attrs[attr]);
  if (otherwise >= 0 && (given == nullptr || given->empty())) {
    return sized_attr(call, otherwise, length);
  }
  if (given == nullptr || given->size() == 1)
    return Ints(length, given == nullptr ? 0 : (*given)[0]);
  if (given->size() != length) {
    fail<ValueError>(call.op.attrs[attr].name, " is ", *given, "; it must be one integer, or ",
                     length);
  }
  return *given;
}

Ints repeat(const Ints& items, Int times) {
  check_length(maximum(len(items), 1) * times);
  Ints result;
  for (int64_t i = 0; i < times.value; ++i) result.append(items.begin(), items.end());
  return result;
}

Truth contains(const Ints& list, Int item) {
  Truth result = false;
  for (const int64_t other : list) result = either(result, [&] { return equal(Int(other), item); });
  return result;
}

Truth all(const std::vector<Truth>& conditions) {
  Truth result = true;
  for (const Truth condition : conditions) result = both(result, [&] { return condition; });
  return result;
}

Truth any(const std::vector<Truth>& conditions) {
  Truth result = false;
  for (const Truth condition : conditions) result = either(result, [&] { return condition; });
  return result;
}

Int sum(const Ints& list) { return fold(list, 0, operator+); }
Int prod(const Ints& list) { return fold(list, 1, operator*); }
Int minimum(const Ints& list) { return fold(list, at(list, 0), minimum); }
Int maximum(const Ints& list) { return fold(list, at(list, 0), maximum); }

Shape reduced(const Shape& shape, const std::optional<Ints>& axes, Truth keepdims) {
  const uint32_t mask = axes ? axis_mask(*axes, shape.size()) : ~0U;
  Shape result;
  for (size_t axis = 0; axis < shape.size(); ++axis) {
    if ((mask >> axis & 1) == 0) {
      result.push_back(shape[axis]);
    } else if (known(keepdims)) {
      result.push_back(1);
    }
  }
  return result;
}

Shape inserted(Shape shape, Int axis, Int size) {
  shape.insert(opforge::normalize_axis(known(axis), shape.size() + 1), size.value);
  return shape;
}

Shape removed(Shape shape, Int axis) {
  shape.erase(opforge::normalize_axis(known(axis), shape.size()));
  return shape;
}

Shape replaced(Shape shape, Int axis, Int size) {
  shape[opforge::normalize_axis(known(axis), shape.size())] = size.value;
  return shape;
}

Int normalize_axis(Int axis, Int rank) {
  return opforge::normalize_axis(known(axis), std::max<int64_t>(known(rank), 0));
}

void add_output(OutputShapes& shapes, const std::vector<Shape>& list) {
  shapes.emplace_back(list.begin(), list.end());
}

void backward_rule(const Call& call, const Op& forward, OutputShapes& shapes) {
  OutputShapes forward_shapes;
  forward.rule(call, forward_shapes);
  const size_t first_gradient = call.inputs.size() - forward.outputs.size();
  for (size_t k = 0; k < forward.outputs.size(); ++k) {
    for (size_t i = forward.inputs.size(); i < call.inputs.size(); ++i) {
      const bool is_saved_output =
          std::string_view(call.op.inputs[i].name) == forward.outputs[k].name;
      if (is_saved_output || i == first_gradient + k) {
        check_gradient(call.op.inputs[i], call.inputs[i], forward_shapes[k]);
      }
    }
  }
  const auto is_float = [&](const TensorSpec& spec) { return call.types[spec.type].is_float(); };
  if (std::none_of(call.op.outputs.begin(), call.op.outputs.end(), is_float)) {
    fail<TypeError>("only floats have gradients, and the dtype is ",
                    call.types[call.op.outputs[0].type]);
  }
  gradient_shapes(call, shapes);
}

void gradient_shapes(const Call& call, OutputShapes& shapes) {
  for (const TensorSpec& spec : call.op.outputs) {
    auto& list = shapes.emplace_back();
    for (const Tensor& input : call.inputs[spec.gradient_of]) list.push_back(input.shape());
  }
}

}  // namespace opforge::rule
