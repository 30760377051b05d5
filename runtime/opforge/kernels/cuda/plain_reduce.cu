// Launchers of the reductions that take their input as it is. The variant is the accumulator.
#include "opforge/kernels/cuda/reduce.cuh"

namespace opforge::cuda {
namespace {

template <class T>
constexpr Launcher general() {
  return general_reduce<Identity<T>>(static_cast<int>(repr_of<T>()));
}

template <Path P, Combiner C, class X>
constexpr Launcher direct() {
  return direct_reduce<P, Identity<float>, C, X>(static_cast<int>(Repr::kFloat32));
}

template <Combiner C>
constexpr Launcher kLaunchers[] = {
    direct<Path::kRows, C, float>(),
    direct<Path::kRows, C, Float16>(),
    direct<Path::kRows, C, Bfloat16>(),
    direct<Path::kColumns, C, float>(),
    direct<Path::kColumns, C, Float16>(),
    direct<Path::kColumns, C, Bfloat16>(),
    general<bool>(),
    general<int8_t>(),
    general<int16_t>(),
    general<int32_t>(),
    general<int64_t>(),
    general<uint8_t>(),
    general<uint16_t>(),
    general<uint32_t>(),
    general<uint64_t>(),
    general<float>(),
    general<double>(),
};

}  // namespace

extern const Launcher* const kPlainReduceLaunchers[] = {
    kLaunchers<Combiner::kSum>, kLaunchers<Combiner::kProd>, kLaunchers<Combiner::kMax>,
    kLaunchers<Combiner::kMin>};

}  // namespace opforge::cuda
