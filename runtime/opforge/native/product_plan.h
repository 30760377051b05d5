// How the CPU runs a contraction: which loop, and which axes lie along its vectors.
#pragma once

#include "opforge/native/paths.h"

namespace opforge::native {

const ProductLoops& product_loops(DType dtype);

inline constexpr int kPackedPanels = 8;  // With kTileTerms, they fill half of a usual L2 cache.
inline constexpr int kBlockRows = 768;   // That share one packing.

struct ProductPlan {
  enum class Form : uint8_t { kTiles, kSweep, kDots };
  enum class Copy : uint8_t { kNone, kAlong, kAcross };

  Form form = Form::kTiles;
  bool is_swapped = false;  // The groups have the two factors exchanged.
  Group batch;              // Only tiles have any. The other forms count them as columns.
  Group rows;               // The right factor lacks them.
  Group columns;
  Group terms;  // The result lacks them.
  // For tiles, whether a factor is packed along its own axes or across them, which reads vectors
  // of terms. For the other forms, whether the left one is first copied as a whole.
  Copy left = Copy::kNone;
  Copy right = Copy::kNone;
  double cycles = 0;  // An estimate.
};

// The cheapest by estimates that depend on shapes, strides and the instruction set alone.
ProductPlan plan_product(const Contraction& job);

}  // namespace opforge::native
