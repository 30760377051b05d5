// The runtime's own maps that are compiled ahead. A copy's variant is its source's compute type.
#include "opforge/kernels/cuda/prebuilt.cuh"

namespace opforge::cuda {
namespace {

template <class T, class From = T, class To = T>
constexpr Launcher copy() {
  return prebuilt<Path::kMap, Identity<T>>(static_cast<int>(repr_of<T>()), Types<From>(),
                                           Types<To>());
}

}  // namespace

extern const Launcher kCopyLaunchers[] = {
    copy<uint8_t>(),
    copy<uint16_t>(),
    copy<uint32_t>(),
    copy<uint64_t>(),
    copy<float, Float16, float>(),
    copy<float, Bfloat16, float>(),
    copy<float, float, Float16>(),
    copy<float, float, Bfloat16>(),
    {},
};

extern const Launcher kAccumulateLaunchers[] = {
    prebuilt<Path::kMap, Accumulate<float>>(0, Types<float, float>(), Types<float>()),
    {},
};

}  // namespace opforge::cuda
