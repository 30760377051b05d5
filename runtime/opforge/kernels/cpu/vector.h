// The widest vectors of the instruction set that is being compiled for.
#pragma once

#include <cstdint>

namespace opforge::cpu {
namespace {  // NOLINT(google-build-namespaces): each instruction set keeps its own copy.

#if defined(__AVX512F__)
inline constexpr int64_t kVectorBytes = 64;
#elif defined(__AVX2__)
inline constexpr int64_t kVectorBytes = 32;
#else
inline constexpr int64_t kVectorBytes = 16;
#endif

template <class Word, int64_t Lanes>
using Vector [[gnu::vector_size(Lanes * sizeof(Word))]] = Word;

}  // namespace
}  // namespace opforge::cpu
