#include "opforge/core/error.h"
#include "opforge/device/memory.h"
#include "opforge/kernels/families.h"
#include "opforge/kernels/jobs.h"

namespace opforge {

namespace cpu {
OPFORGE_DECLARE_FOR_EACH_ISA(Loop kAccumulateLoops[])
}
namespace cuda {
extern const Launcher kAccumulateLaunchers[];
}

Tensor absent(DType dtype, Device device) {
  static constinit uint64_t zero = 0;
  return {nullptr, device.is_cuda() ? nullptr : &zero, dtype, {}, {}, device};
}

namespace kernels {
namespace {

constexpr Variant kAccumulateVariants[] = {
    {variant_key({Repr::kFloat32}),
     {Repr::kFloat32, Repr::kFloat32, Repr::kFloat32},
     "using Compiled = Accumulate<float>;"},
    {variant_key({Repr::kFloat64}),
     {Repr::kFloat64, Repr::kFloat64, Repr::kFloat64},
     "using Compiled = Accumulate<double>;"},
};

const Kernel& accumulate_kernel() {
  using namespace cpu;  // NOLINT(google-build-using-namespace): for the macro.
  static constinit const Kernel kKernel = {kAccumulateVariants,
                                           {},
                                           {OPFORGE_FOR_EACH_ISA(kAccumulateLoops)},
                                           OPFORGE_IF_CUDA(cuda::kAccumulateLaunchers),
                                           2,
                                           1};
  return kKernel;
}

void run_map(const BoundKernel* kernel, Sources sources, Sinks sinks) {
  const Tensor* leader = nullptr;
  for (const Tensor* sink : sinks) {
    if (sink != nullptr && (leader == nullptr || sink->ndim() > leader->ndim())) leader = sink;
  }
  if (leader == nullptr || leader->size() == 0) return;
  run_on(leader->device(), MapJob{kernel, sources, sinks, *leader});
}

}  // namespace

void map(const BoundKernel& kernel, Sources sources, Sinks sinks) {
  run_map(&kernel, sources, sinks);
}

void copy(const Tensor& to, const Source& from) {
  const Tensor* sinks[] = {&to};
  run_map(nullptr, {&from, 1}, sinks);
}

void copy(const Tensor& to, const Tensor& from) { copy(to, source(from)); }

Tensor dense_copy(const Tensor& from, DType dtype) {
  Tensor result = allocate(from.shape(), dtype, from.device());
  copy(result, from);
  return result;
}

Tensor converted(const Tensor& from, DType dtype) {
  return from.dtype() == dtype ? from : dense_copy(from, dtype);
}

void accumulate(const Tensor& to, const Tensor& from) {
  const Source sources[] = {source(to), source(from)};
  const Tensor* sinks[] = {&to};
  map(BoundKernel(accumulate_kernel(), {result_type(to.dtype(), from.dtype())}), sources, sinks);
}

}  // namespace kernels
}  // namespace opforge
