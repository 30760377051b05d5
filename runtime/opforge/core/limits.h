// The library's fixed limits. codegen/limits.py checks catalogues against the same numbers.
#pragma once

namespace opforge {

inline constexpr int kMaxRank = 12;
inline constexpr int kMaxOperands = 16;  // Inputs plus outputs of one kernel.
inline constexpr int kMaxTypeVariables = 12;

}  // namespace opforge
