#include "opforge/device/isa.h"
#include "opforge/kernels/kernel.h"
#include "opforge/native/cpu/flags.h"

namespace opforge::native {

OPFORGE_DECLARE_FOR_EACH_ISA(FlagLoops kFlagLoops[])

const FlagLoops& flag_loops() {
  static constexpr const FlagLoops* kByIsa[] = {OPFORGE_FOR_EACH_ISA(kFlagLoops)};
  return *kByIsa[static_cast<int>(current_isa())];
}

}  // namespace opforge::native
