// DLPack's capsules. _dlpack.py has the protocol around them.
#include <dlpack/dlpack.h>
#include <nanobind/stl/optional.h>

#include <functional>

#include "aliases.h"
#include "catalogues.h"
#include "opforge/device/gpu_storage.h"
#include "parts.h"

namespace opforge::python {
namespace {

template <class Managed>
constexpr bool kIsVersioned = std::is_same_v<Managed, DLManagedTensorVersioned>;
template <class Managed>
constexpr const char* kCapsuleName = kIsVersioned<Managed> ? "dltensor_versioned" : "dltensor";
template <class Managed>
constexpr const char* kUsedName =
    kIsVersioned<Managed> ? "used_dltensor_versioned" : "used_dltensor";

consteval FloatFormat layout(int exponent, int mantissa, int bias, Specials specials) {
  return narrow_format(exponent, mantissa, bias, specials, Overflow::kNan);
}

struct NarrowFloat {
  FloatFormat layout;  // Dtypes are matched by this, as a catalogue may give them any name.
  DLDataTypeCode code;
  const char* name;  // In NumPy with ml_dtypes, and in PyTorch.
};

constexpr NarrowFloat kNarrowFloats[] = {
    {layout(5, 10, 15, Specials::kIeee), kDLFloat, "float16"},
    {layout(8, 7, 127, Specials::kIeee), kDLBfloat, "bfloat16"},
    {layout(3, 4, 3, Specials::kIeee), kDLFloat8_e3m4, "float8_e3m4"},
    {layout(4, 3, 7, Specials::kIeee), kDLFloat8_e4m3, "float8_e4m3"},
    {layout(4, 3, 11, Specials::kFnuz), kDLFloat8_e4m3b11fnuz, "float8_e4m3b11fnuz"},
    {layout(4, 3, 7, Specials::kNan), kDLFloat8_e4m3fn, "float8_e4m3fn"},
    {layout(4, 3, 8, Specials::kFnuz), kDLFloat8_e4m3fnuz, "float8_e4m3fnuz"},
    {layout(5, 2, 15, Specials::kIeee), kDLFloat8_e5m2, "float8_e5m2"},
    {layout(5, 2, 16, Specials::kFnuz), kDLFloat8_e5m2fnuz, "float8_e5m2fnuz"},
};

// Whether each code means the same number.
bool same_layout(const FloatFormat& a, const FloatFormat& b) {
  return a.sign_bit == b.sign_bit && a.shift == b.shift && a.rebias == b.rebias &&
         a.specials == b.specials;
}

const NarrowFloat* narrow_float(DType dtype) {
  const auto* found = std::find_if(
      std::begin(kNarrowFloats), std::end(kNarrowFloats),
      [&](const NarrowFloat& row) { return same_layout(row.layout, dtype.info()->format); });
  return found != std::end(kNarrowFloats) ? found : nullptr;
}

const char* numpy_name(DType dtype) {
  if (!dtype.is_narrow()) return dtype.info()->name;
  return narrow_float(dtype) != nullptr ? narrow_float(dtype)->name : nullptr;
}

constexpr DLDataTypeCode kCodesByKind[] = {kDLBool, kDLInt, kDLUInt, kDLFloat};

std::optional<DLDataType> describe(DType dtype) {
  DLDataTypeCode code = kCodesByKind[static_cast<int>(dtype.kind())];
  if (dtype.is_narrow()) {
    const NarrowFloat* found = narrow_float(dtype);
    if (found == nullptr) return std::nullopt;
    code = found->code;
  }
  return DLDataType{static_cast<uint8_t>(code), static_cast<uint8_t>(8 * dtype.bytes()), 1};
}

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw nb::buffer_error(text(parts...).c_str());
}

// Several catalogues may have a dtype of that layout. The first is taken.
DType dtype_of_dlpack(DLDataType given) {
  for (const DTypeInfo* info : known_dtypes()) {
    if (8 * info->bytes != given.bits || given.lanes != 1) continue;
    const std::optional<DLDataType> own = describe(DType(info));
    if (own && own->code == given.code) return DType(info);
  }
  refuse("from_dlpack: opforge has no dtype for DLPack's code ", given.code, " with ", given.bits,
         " bits and ", given.lanes, " lanes");
}

Device device_from(DLDevice given) {
  const int type = given.device_type;
  if (type == kDLCPU || type == kDLCUDAHost) return Device::cpu();
  if (type == kDLCUDA || type == kDLCUDAManaged) return Device::cuda(given.device_id);
  refuse("from_dlpack: DLPack's device type ", type, " is neither the CPU nor CUDA");
}

// A deleter may free a tensor that came from here, whose own import is released next, and so on for
// each round trip that the memory has made. So only the outermost call releases, in a loop.
void release_in_turn(std::function<void()> release) {
  thread_local std::vector<std::function<void()>>* waiting = nullptr;
  if (waiting != nullptr) return waiting->push_back(std::move(release));
  std::vector<std::function<void()>> later;
  waiting = &later;
  release();
  while (!later.empty()) {
    release = std::move(later.back());
    later.pop_back();
    release();
  }
  waiting = nullptr;
}

template <class Managed>
Tensor consume(PyObject* capsule) {
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule, kCapsuleName<Managed>));
  PyCapsule_SetName(capsule, kUsedName<Managed>);
  BorrowOptions options;
  options.owner = std::shared_ptr<Managed>(managed, [](Managed* done) {
    if (done->deleter != nullptr) release_in_turn([done] { done->deleter(done); });
  });
  if constexpr (kIsVersioned<Managed>) {
    if (managed->version.major != DLPACK_MAJOR_VERSION)
      refuse("from_dlpack: DLPack ", managed->version.major, " is not supported");
    options.read_only = (managed->flags & DLPACK_FLAG_BITMASK_READ_ONLY) != 0;
  }
  const DLTensor& given = managed->dl_tensor;
  options.device = device_from(given.device);
  const Shape shape(given.shape, given.shape + given.ndim);
  element_count(shape);  // Refuses a shape whose strides would overflow.
  const Strides strides = given.strides != nullptr
                              ? Strides(given.strides, given.strides + given.ndim)
                              : contiguous_strides(shape);
  return Tensor::borrow(static_cast<char*>(given.data) + given.byte_offset,
                        dtype_of_dlpack(given.dtype), shape, strides, std::move(options));
}

// The consumer's tensor holds a Tensor, and no Python object, so any thread may release it.
template <class Managed>
nb::object produce(const Tensor& x, Managed header, const std::optional<Stream>& consumer) {
  const std::optional<DLDataType> dtype = describe(x.dtype());
  if (!dtype) refuse("DLPack has no code for ", x.dtype());
  struct Export {
    Managed managed;
    Tensor source;
    std::optional<Stream> consumer;
  };
  auto* held = new Export{header, x, consumer};
  const DLDeviceType type = x.device().is_cuda() ? kDLCUDA : kDLCPU;
  held->managed.dl_tensor = {x.data(),
                             {type, x.device().index},
                             static_cast<int32_t>(x.ndim()),
                             *dtype,
                             const_cast<int64_t*>(held->source.shape().data()),
                             const_cast<int64_t*>(held->source.strides().data()),
                             0};
  held->managed.manager_ctx = held;
  held->managed.deleter = [](Managed* done) {
    const std::unique_ptr<Export> given(static_cast<Export*>(done->manager_ctx));
    if constexpr (OPFORGE_WITH_CUDA) {
      // The consumer lets go once it has queued its work, which may be long before that has run.
      if (given->consumer) hold_until_done(given->source.shared_storage(), *given->consumer);
    }
  };
  return nb::steal(PyCapsule_New(&held->managed, kCapsuleName<Managed>, [](PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, kCapsuleName<Managed>) == 0)
      return;  // A consumer has renamed it.
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(capsule, kCapsuleName<Managed>));
    unused->deleter(unused);
  }));
}

nb::object to_capsule(const Tensor& x, bool is_versioned, bool is_copied,
                      const std::optional<Stream>& consumer) {
  watch_aliases(x);
  if (!is_versioned) return produce(x, DLManagedTensor{}, consumer);
  DLManagedTensorVersioned header = {};
  header.version = {DLPACK_MAJOR_VERSION, DLPACK_MINOR_VERSION};
  header.flags = (x.is_read_only() ? DLPACK_FLAG_BITMASK_READ_ONLY : 0) |
                 (is_copied ? DLPACK_FLAG_BITMASK_IS_COPIED : 0);
  return produce(x, header, consumer);
}

Tensor from_capsule(nb::handle capsule) {
  if (PyCapsule_IsValid(capsule.ptr(), kCapsuleName<DLManagedTensorVersioned>) != 0)
    return consume<DLManagedTensorVersioned>(capsule.ptr());
  if (PyCapsule_IsValid(capsule.ptr(), kCapsuleName<DLManagedTensor>) != 0)
    return consume<DLManagedTensor>(capsule.ptr());
  refuse("from_dlpack: ", nb::repr(capsule).c_str(), " is no DLPack capsule, or has been used");
}

Tensor import_capsule(nb::handle capsule) {
  Tensor x = from_capsule(capsule);
  if constexpr (OPFORGE_WITH_CUDA) {
    if (x.device().is_cuda()) x = held_for_queued_work(x);
  }
  watch_aliases(x);
  return x;
}

}  // namespace

void bind_dlpack(nb::module_& module) {
  module.def("numpy_name", numpy_name);
  module.def("from_capsule", import_capsule);
  module.def("to_capsule", to_capsule, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace opforge::python
