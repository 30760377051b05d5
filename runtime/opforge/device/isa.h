// The instruction set that CPU kernels use, chosen when the program runs.
#pragma once

#include <cstdint>
#include <string>

namespace opforge {

// kBaseline is SSE2 on x86-64, and the only one elsewhere. The others are x86-64-v3 and -v4.
enum class Isa : uint8_t { kBaseline, kAvx2, kAvx512 };
inline constexpr Isa kAllIsas[] = {Isa::kBaseline, Isa::kAvx2, Isa::kAvx512};

// "baseline", "avx2" or "avx512".
std::string to_string(Isa isa);

// The best that the processor has, capped by the environment variable OPFORGE_ISA.
Isa best_isa();

Isa current_isa();

// For all threads. Throws ValueError for one above best_isa().
void set_isa(Isa isa);

}  // namespace opforge
