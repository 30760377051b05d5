// The library's fixed limits. codegen/limits.py checks catalogues against the same numbers.
#pragma once

namespace opforge {

inline constexpr int kMaxRank = 12;
inline constexpr int kMaxOperands = 16;  // Inputs plus outputs of one kernel.
inline constexpr int kMaxTypeVariables = 12;
// These three are for one launch of a kernel with subscripts.
inline constexpr int kMaxNestOperands = 32;
inline constexpr int kMaxNests = 8;
inline constexpr int kMaxTaskAxes = 32;

}  // namespace opforge
