#include "opforge/core/dtype.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "opforge/core/error.h"

namespace opforge {
namespace {

template <class T>
constexpr DTypeInfo machine_info(const char* name, Kind kind) {
  return {name, kind, sizeof(T), repr_of<T>(), repr_of<T>()};
}

template <class T>
FloatInfo machine_finfo() {
  using Limits = std::numeric_limits<T>;
  return {Limits::max(), Limits::lowest(), Limits::epsilon(), Limits::min()};
}

bool has_infinities(DType dtype) { return dtype.info()->format.specials == Specials::kIeee; }

bool float_holds_float(DType wide, DType narrow) {
  const FloatInfo w = finfo(wide);
  const FloatInfo n = finfo(narrow);
  const bool loses_negative_zero = wide.info()->format.specials == Specials::kFnuz &&
                                   narrow.info()->format.specials != Specials::kFnuz;
  return w.max >= n.max && w.eps <= n.eps &&
         w.smallest_normal * w.eps <= n.smallest_normal * n.eps &&
         (has_infinities(wide) || !has_infinities(narrow)) && !loses_negative_zero;
}

int value_bits(DType integer) {
  if (integer.kind() == Kind::kBool) return 1;
  return static_cast<int>(8 * integer.bytes()) - (integer.kind() == Kind::kInt ? 1 : 0);
}

}  // namespace

constinit const DTypeInfo kMachineDTypes[kMachineReprs] = {
    machine_info<bool>("bool", Kind::kBool),       machine_info<int8_t>("int8", Kind::kInt),
    machine_info<int16_t>("int16", Kind::kInt),    machine_info<int32_t>("int32", Kind::kInt),
    machine_info<int64_t>("int64", Kind::kInt),    machine_info<uint8_t>("uint8", Kind::kUint),
    machine_info<uint16_t>("uint16", Kind::kUint), machine_info<uint32_t>("uint32", Kind::kUint),
    machine_info<uint64_t>("uint64", Kind::kUint), machine_info<float>("float32", Kind::kFloat),
    machine_info<double>("float64", Kind::kFloat),
};

constinit const DTypeInfo kUnroundedDTypes[2] = {machine_info<float>("float32", Kind::kFloat),
                                                 machine_info<double>("float64", Kind::kFloat)};

FloatInfo finfo(DType dtype) {
  if (!dtype.is_float()) fail<TypeError>("finfo needs a float dtype, not ", dtype);
  if (dtype.repr() == Repr::kFloat32) return machine_finfo<float>();
  if (dtype.repr() == Repr::kFloat64) return machine_finfo<double>();
  const FloatFormat& format = dtype.info()->format;
  const double max = decode(format.max_code, format);
  const double eps = std::ldexp(1.0, static_cast<int>(format.shift) - 23);
  return {max, -max, eps, format.quantum / eps};
}

bool holds(DType wide, DType narrow) {
  if (wide == narrow || (is_unrounded(narrow) && wide.is_float())) return true;
  if (is_unrounded(wide)) return false;
  if (narrow.is_float()) return wide.is_float() && float_holds_float(wide, narrow);
  if (wide.is_float()) {
    const double end = std::ldexp(1.0, value_bits(narrow));
    const FloatInfo info = finfo(wide);
    return end <= std::min(info.max, 2 / info.eps) && info.smallest_normal * info.eps <= 1;
  }
  const bool keeps_sign = wide.kind() == Kind::kInt || narrow.kind() != Kind::kInt;
  return keeps_sign && value_bits(wide) >= value_bits(narrow);
}

DType sum_type(DType dtype) {
  if (dtype.is_float()) return dtype;
  return dtype.kind() == Kind::kUint ? dtype_of<uint64_t>() : dtype_of<int64_t>();
}

DType result_type(DType a, DType b) {
  if (a.is_float() != b.is_float()) return a.is_float() ? a : b;
  if (holds(a, b)) return a;
  if (holds(b, a)) return b;
  if (a.is_float()) return dtype_of<float>();
  for (const DType wider : {dtype_of<int16_t>(), dtype_of<int32_t>(), dtype_of<int64_t>()}) {
    if (holds(wider, a) && holds(wider, b)) return wider;
  }
  return dtype_of<double>();  // uint64 with a signed integer, as in NumPy.
}

DType weak_type(Scalar number, DType other) {
  if (other.is_float()) return other;
  if (number.kind() == Kind::kFloat) return dtype_of<float>();
  return other.kind() == Kind::kBool ? natural_type(number) : other;
}

DType unrounded_type(DType narrow) {
  return DType(&kUnroundedDTypes[narrow.info()->compute == Repr::kFloat64 ? 1 : 0]);
}

DType compared_type(DType own, DType other) {
  if (own == other) return own;
  for (const DType common : {result_type(own, other), dtype_of<float>(), dtype_of<double>()}) {
    if (holds(common, own) && holds(common, other)) return common;
  }
  return own.is_float() ? dtype_of<double>() : sum_type(own);
}

DType natural_type(Scalar number) {
  if (number.kind() == Kind::kBool) return dtype_of<bool>();
  return number.visit([](auto value) { return dtype_of<decltype(value)>(); });
}

bool in_range(Scalar number, DType dtype) {
  if (dtype.is_float() || dtype.kind() == Kind::kBool) return true;
  const uint64_t highest = UINT64_MAX >> (64 - value_bits(dtype));
  if (number.as<double>() >= 0) return number.as<uint64_t>() <= highest;
  return dtype.kind() == Kind::kInt && ~number.as<uint64_t>() <= highest;
}

Scalar load_scalar(const void* element, DType dtype) {
  return visit_element(element, 0, dtype.repr(), dtype.info()->format,
                       [](auto value) { return Scalar(value); });
}

void store_scalar(void* element, DType dtype, Scalar value) {
  value.visit(
      [&](auto number) { store_element(element, 0, dtype.repr(), dtype.info()->format, number); });
}

}  // namespace opforge
