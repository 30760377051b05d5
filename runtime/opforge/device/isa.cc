#include "opforge/device/isa.h"

#include <atomic>
#include <cstdlib>

#include "opforge/core/error.h"

namespace opforge {
namespace {

constexpr int kNotChosen = -1;
std::atomic<int> chosen_isa = kNotChosen;

Isa processor_isa() {
#if defined(__x86_64__) && !defined(OPFORGE_ONE_ISA)
  __builtin_cpu_init();
  if (!(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
        __builtin_cpu_supports("bmi2"))) {
    return Isa::kBaseline;
  }
  const bool avx512 = __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512bw") &&
                      __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512cd");
  return avx512 ? Isa::kAvx512 : Isa::kAvx2;
#else
  return Isa::kBaseline;
#endif
}

Isa environment_cap() {
  const char* name = std::getenv("OPFORGE_ISA");
  if (name == nullptr || *name == '\0') return Isa::kAvx512;
  for (const Isa isa : kAllIsas) {
    if (to_string(isa) == name) return isa;
  }
  fail<ValueError>("OPFORGE_ISA is '", name, "'; it must be baseline, avx2 or avx512");
}

}  // namespace

std::string to_string(Isa isa) {
  constexpr const char* kNames[] = {"baseline", "avx2", "avx512"};
  return kNames[static_cast<int>(isa)];
}

__attribute__((noinline)) Isa best_isa() {
  static const Isa best = std::min(processor_isa(), environment_cap());
  return best;
}

Isa current_isa() {
  int chosen = chosen_isa.load(std::memory_order_relaxed);
  if (chosen == kNotChosen) [[unlikely]] {
    chosen_isa.compare_exchange_strong(chosen, static_cast<int>(best_isa()));
    chosen = chosen_isa;
  }
  return static_cast<Isa>(chosen);
}

void set_isa(Isa isa) {
  if (isa > best_isa()) {
    fail<ValueError>("set_isa: ", isa, " is not available; the best here is ", best_isa());
  }
  chosen_isa = static_cast<int>(isa);
}

}  // namespace opforge
