// Launchers of the runtime's own maps. A copy's variant is its source's compute type.
#include "opforge/kernels/cuda/map.cuh"

namespace opforge::cuda {
namespace {

template <class T>
constexpr Launcher general_copy() {
  return general_map<Identity<T>>(static_cast<int>(repr_of<T>()));
}

template <class T, class From, class To>
constexpr Launcher packed_copy() {
  return packed_map<Identity<T>, Types<From>, Types<To>>(static_cast<int>(repr_of<T>()));
}

}  // namespace

extern const Launcher kCopyLaunchers[] = {
    packed_copy<uint8_t, uint8_t, uint8_t>(),
    packed_copy<uint16_t, uint16_t, uint16_t>(),
    packed_copy<uint32_t, uint32_t, uint32_t>(),
    packed_copy<uint64_t, uint64_t, uint64_t>(),
    packed_copy<float, Float16, float>(),
    packed_copy<float, Bfloat16, float>(),
    packed_copy<float, float, Float16>(),
    packed_copy<float, float, Bfloat16>(),
    general_copy<bool>(),
    general_copy<int8_t>(),
    general_copy<int16_t>(),
    general_copy<int32_t>(),
    general_copy<int64_t>(),
    general_copy<uint8_t>(),
    general_copy<uint16_t>(),
    general_copy<uint32_t>(),
    general_copy<uint64_t>(),
    general_copy<float>(),
    general_copy<double>(),
};

extern const Launcher kAccumulateLaunchers[] = {
    general_map<Accumulate<float>>(0),
    general_map<Accumulate<double>>(1),
};

}  // namespace opforge::cuda
