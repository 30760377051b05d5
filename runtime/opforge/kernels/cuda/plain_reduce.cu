// The runtime's own reductions that are compiled ahead. The variant is the accumulator's Repr.
#include "opforge/kernels/cuda/prebuilt.cuh"

namespace opforge::cuda {
namespace {

template <Path P, Combiner C, class X>
constexpr Launcher plain() {
  return prebuilt<P, Identity<float>, C>(static_cast<int>(Repr::kFloat32), Types<X>(), Types<>());
}

template <class... Y>
constexpr Launcher add_partials() {
  using Program = AddPartials<float, sizeof...(Y)>;
  return prebuilt<Path::kRowProgram, Program>(0, typename Program::Inputs(), Types<Y...>());
}

}  // namespace

#define OPFORGE_FOR_EACH_FORM(path, combiner)           \
  plain<Path::path, Combiner::combiner, float>(),       \
      plain<Path::path, Combiner::combiner, Float16>(), \
      plain<Path::path, Combiner::combiner, Bfloat16>()
#define OPFORGE_FOR_EACH_PATH(combiner)                                                   \
  OPFORGE_FOR_EACH_FORM(kStrided, combiner), OPFORGE_FOR_EACH_FORM(kDenseRows, combiner), \
      OPFORGE_FOR_EACH_FORM(kDenseColumns, combiner)

extern const Launcher kPlainReduceLaunchers[] = {
    OPFORGE_FOR_EACH_PATH(kSum),
    OPFORGE_FOR_EACH_PATH(kProd),
    OPFORGE_FOR_EACH_PATH(kMax),
    OPFORGE_FOR_EACH_PATH(kMin),
    {},
};

extern const Launcher kAddOnePartialLaunchers[] = {
    add_partials<float>(), add_partials<Float16>(), add_partials<Bfloat16>(), {}};

extern const Launcher kAddTwoPartialsLaunchers[] = {add_partials<float, float>(),
                                                    add_partials<Float16, Float16>(),
                                                    add_partials<Bfloat16, Bfloat16>(),
                                                    {}};

}  // namespace opforge::cuda
