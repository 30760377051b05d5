// DLPack's capsules. _dlpack.py has the protocol around them.
#include "dlpack.h"

#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>

#include <functional>

#include "aliases.h"
#include "catalogues.h"
#include "opforge/device/gpu_storage.h"
#include "parts.h"

namespace opforge::python {
namespace {

namespace dl = nb::dlpack;

// DLManagedTensor and DLManagedTensorVersioned, which nanobind keeps to itself.
struct Unversioned {
  static constexpr const char* kName = "dltensor";
  static constexpr const char* kUsedName = "used_dltensor";

  dl::dltensor tensor;
  void* context = nullptr;
  void (*deleter)(Unversioned*) = nullptr;
};

struct Versioned {
  static constexpr const char* kName = "dltensor_versioned";
  static constexpr const char* kUsedName = "used_dltensor_versioned";
  static constexpr uint64_t kReadOnly = 1;
  static constexpr uint64_t kIsCopied = 2;

  uint32_t major = dl::major_version;
  uint32_t minor = dl::minor_version;
  void* context = nullptr;
  void (*deleter)(Versioned*) = nullptr;
  uint64_t flags = 0;
  dl::dltensor tensor;
};

consteval FloatFormat layout(int exponent, int mantissa, int bias, Specials specials) {
  return narrow_format(exponent, mantissa, bias, specials, Overflow::kNan);
}

// By layout, as a catalogue may give a dtype any name.
constexpr std::pair<FloatFormat, dl::dtype_code> kNarrowCodes[] = {
    {layout(5, 10, 15, Specials::kIeee), dl::dtype_code::Float},
    {layout(8, 7, 127, Specials::kIeee), dl::dtype_code::Bfloat},
    {layout(3, 4, 3, Specials::kIeee), dl::dtype_code::Float8_E3M4},
    {layout(4, 3, 7, Specials::kIeee), dl::dtype_code::Float8_E4M3},
    {layout(4, 3, 11, Specials::kFnuz), dl::dtype_code::Float8_E4M3B11FNUZ},
    {layout(4, 3, 7, Specials::kNan), dl::dtype_code::Float8_E4M3FN},
    {layout(4, 3, 8, Specials::kFnuz), dl::dtype_code::Float8_E4M3FNUZ},
    {layout(5, 2, 15, Specials::kIeee), dl::dtype_code::Float8_E5M2},
    {layout(5, 2, 16, Specials::kFnuz), dl::dtype_code::Float8_E5M2FNUZ},
};

// Whether each code means the same number.
bool same_layout(const FloatFormat& a, const FloatFormat& b) {
  return a.sign_bit == b.sign_bit && a.shift == b.shift && a.rebias == b.rebias &&
         a.specials == b.specials;
}

constexpr dl::dtype_code kCodesByKind[] = {dl::dtype_code::Bool, dl::dtype_code::Int,
                                           dl::dtype_code::UInt, dl::dtype_code::Float};

std::optional<dl::dtype> describe(DType dtype) {
  dl::dtype_code code = kCodesByKind[static_cast<int>(dtype.kind())];
  if (dtype.is_narrow()) {
    const auto* found =
        std::find_if(std::begin(kNarrowCodes), std::end(kNarrowCodes),
                     [&](const auto& row) { return same_layout(row.first, dtype.info()->format); });
    if (found == std::end(kNarrowCodes)) return std::nullopt;
    code = found->second;
  }
  return dl::dtype{static_cast<uint8_t>(code), static_cast<uint8_t>(8 * dtype.bytes()), 1};
}

template <class... Parts>
[[noreturn]] void refuse(const Parts&... parts) {
  throw nb::buffer_error(text(parts...).c_str());
}

DType dtype_of_dlpack(dl::dtype given, DTypeLists lists) {
  for (const auto& dtypes : lists) {
    for (const DTypeInfo* info : dtypes) {
      if (8 * info->bytes == given.bits && describe(DType(info)) == given) return DType(info);
    }
  }
  refuse("from_dlpack: opforge has no dtype for DLPack's code ", given.code, " with ", given.bits,
         " bits and ", given.lanes, " lanes");
}

Device device_from(dl::device given) {
  const int type = given.device_type;
  if (type == nb::device::cpu::value || type == nb::device::cuda_host::value) return Device::cpu();
  if (type == nb::device::cuda::value || type == nb::device::cuda_managed::value)
    return Device::cuda(given.device_id);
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
Tensor consume(PyObject* capsule, DTypeLists dtypes) {
  auto* managed = static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::kName));
  PyCapsule_SetName(capsule, Managed::kUsedName);
  BorrowOptions options;
  options.owner = std::shared_ptr<Managed>(managed, [](Managed* done) {
    if (done->deleter != nullptr) release_in_turn([done] { done->deleter(done); });
  });
  if constexpr (std::is_same_v<Managed, Versioned>) {
    if (managed->major != dl::major_version)
      refuse("from_dlpack: DLPack ", managed->major, " is not supported");
    options.read_only = (managed->flags & Versioned::kReadOnly) != 0;
  }
  const dl::dltensor& given = managed->tensor;
  options.device = device_from(given.device);
  const Shape shape(given.shape, given.shape + given.ndim);
  element_count(shape);  // Refuses a shape whose strides would overflow.
  const Strides strides = given.strides != nullptr
                              ? Strides(given.strides, given.strides + given.ndim)
                              : contiguous_strides(shape);
  return Tensor::borrow(static_cast<char*>(given.data) + given.byte_offset,
                        dtype_of_dlpack(given.dtype, dtypes), shape, strides, std::move(options));
}

// The consumer's tensor holds a Tensor, and no Python object, so any thread may release it.
template <class Managed>
nb::object produce(const Tensor& x, Managed header, const std::optional<Stream>& consumer) {
  const std::optional<dl::dtype> dtype = describe(x.dtype());
  if (!dtype) refuse("DLPack has no code for ", x.dtype());
  struct Export {
    Managed managed;
    Tensor source;
    std::optional<Stream> consumer;
  };
  auto* held = new Export{header, x, consumer};
  const int type = x.device().is_cuda() ? nb::device::cuda::value : nb::device::cpu::value;
  held->managed.tensor = {x.data(),
                          {type, x.device().index},
                          static_cast<int32_t>(x.ndim()),
                          *dtype,
                          const_cast<int64_t*>(held->source.shape().data()),
                          const_cast<int64_t*>(held->source.strides().data()),
                          0};
  held->managed.context = held;
  held->managed.deleter = [](Managed* done) {
    const std::unique_ptr<Export> given(static_cast<Export*>(done->context));
    if constexpr (OPFORGE_WITH_CUDA) {
      // The consumer lets go once it has queued its work, which may be long before that has run.
      if (given->consumer) hold_until_done(given->source.shared_storage(), *given->consumer);
    }
  };
  return nb::steal(PyCapsule_New(&held->managed, Managed::kName, [](PyObject* capsule) {
    if (PyCapsule_IsValid(capsule, Managed::kName) == 0) return;  // A consumer has renamed it.
    auto* unused = static_cast<Managed*>(PyCapsule_GetPointer(capsule, Managed::kName));
    unused->deleter(unused);
  }));
}

nb::object to_capsule(const Tensor& x, bool is_versioned, bool is_copied,
                      const std::optional<Stream>& consumer) {
  watch_aliases(x);
  if (!is_versioned) return produce(x, Unversioned(), consumer);
  Versioned header;
  header.flags =
      (x.is_read_only() ? Versioned::kReadOnly : 0) | (is_copied ? Versioned::kIsCopied : 0);
  return produce(x, header, consumer);
}

Tensor import_capsule(nb::handle capsule) {
  Tensor x = from_capsule(capsule, {known_dtypes()});
  if constexpr (OPFORGE_WITH_CUDA) {
    if (x.device().is_cuda()) x = held_for_queued_work(x);
  }
  watch_aliases(x);
  return x;
}

}  // namespace

Tensor from_capsule(nb::handle capsule, DTypeLists dtypes) {
  if (PyCapsule_IsValid(capsule.ptr(), Versioned::kName) != 0)
    return consume<Versioned>(capsule.ptr(), dtypes);
  if (PyCapsule_IsValid(capsule.ptr(), Unversioned::kName) != 0)
    return consume<Unversioned>(capsule.ptr(), dtypes);
  refuse("from_dlpack: ", nb::repr(capsule).c_str(), " is no DLPack capsule, or has been used");
}

void bind_dlpack(nb::module_& module) {
  module.def("from_capsule", import_capsule);
  module.def("to_capsule", to_capsule, nb::arg(), nb::arg(), nb::arg(), nb::arg().none());
}

}  // namespace opforge::python
