#pragma once

#include <cstdint>

#include "opforge/core/format.h"
#include "opforge/core/scalar.h"

namespace opforge {

// A handle to a dtype's descriptor. The named ones, such as opforge::float32, come from a
// catalogue.
class DType {
 public:
  constexpr DType() = default;
  constexpr explicit DType(const DTypeInfo* info) : info_(info) {}

  OPFORGE_INLINE constexpr const DTypeInfo* info() const { return info_; }
  constexpr bool defined() const { return info_ != nullptr; }
  const char* name() const { return info_->name; }
  Kind kind() const { return info_->kind; }
  int64_t bytes() const { return info_->bytes; }
  Repr repr() const { return info_->repr; }
  bool is_float() const { return kind() == Kind::kFloat; }
  // A float that is stored in fewer bits than it is computed in.
  bool is_narrow() const { return repr() >= Repr::kFloat16; }

  constexpr bool operator==(const DType&) const = default;

 private:
  const DTypeInfo* info_ = nullptr;
};

// The dtypes that are C++ types, indexed by Repr. Catalogues name them; promotion needs them.
extern const DTypeInfo kMachineDTypes[kMachineReprs];

constexpr DType machine_dtype(Repr repr) { return DType(&kMachineDTypes[static_cast<int>(repr)]); }

template <class T>
constexpr DType dtype_of() {
  return machine_dtype(repr_of<T>());
}

// The dtype in which values of `dtype` are computed.
inline DType compute_type(DType dtype) { return machine_dtype(dtype.info()->compute); }

// The dtype in which a gradient that arrives at a value of `dtype` is computed.
inline DType gradient_type(DType dtype) {
  return dtype.is_float() ? compute_type(dtype) : dtype_of<float>();
}

// The dtype of a real function's result: a float's own, and float64 for any other.
inline DType float_type(DType dtype) { return dtype.is_float() ? dtype : dtype_of<double>(); }

// The dtype of a sum: 64 bits for bool and the integers, a float's own otherwise.
DType sum_type(DType dtype);

// The dtype to which two inputs that share a type variable are promoted.
DType result_type(DType a, DType b);

// The dtype that a bare number takes beside a tensor of `other`: that dtype, unless the number is
// of a higher kind. Then an integer gives int64, and a float gives float32.
DType weak_type(Scalar number, DType other);

// The dtype in which a number keeps its value beside a narrow float. It is stored as that float's
// compute type, but yields to any float in promotion, and no kernel rounds it on loading.
DType unrounded_type(DType narrow);
extern const DTypeInfo kUnroundedDTypes[2];
inline bool is_unrounded(DType dtype) {
  return dtype.info() == &kUnroundedDTypes[0] || dtype.info() == &kUnroundedDTypes[1];
}

// The dtype in which a value of `own` is compared with one of `other`: the narrowest that holds
// both. Where none does, each takes the widest dtype of its own kind.
DType compared_type(DType own, DType other);

// The dtype of a number alone: bool, int64, uint64 or float64.
DType natural_type(Scalar number);

// Whether `number` lies in the range of an integer dtype. True for any other dtype.
bool in_range(Scalar number, DType dtype);

// Whether every value of `narrow` is also one of `wide`.
bool holds(DType wide, DType narrow);

struct FloatInfo {
  double max;
  double min;
  double eps;
  double smallest_normal;
};

// Throws TypeError unless the dtype is a float.
FloatInfo finfo(DType dtype);

// One element of host memory.
Scalar load_scalar(const void* element, DType dtype);
void store_scalar(void* element, DType dtype, Scalar value);

}  // namespace opforge
