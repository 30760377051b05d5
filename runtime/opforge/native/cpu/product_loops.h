// The inner loops of a contraction. product_loops.cc is compiled once per instruction set.
//
// An operand's element lies at the sum of some offsets, one for each group of axes. The loops take
// those from tables, so they read a window or any strided view as they would a matrix.
#pragma once

#include <cstdint>

namespace opforge::native {

inline constexpr int kTileRows = 6;     // Of the sums that `tiles` keeps in registers.
inline constexpr int kTileTerms = 256;  // The most that it adds in a row.
inline constexpr int kStreamRows = 4;   // The most that `sweep` and `dots` take.

struct Offsets {
  const int64_t* first;
  int count;
};

// Neighbouring points of a group of axes, which lie evenly spaced in two operands.
struct Run {
  int64_t offset;
  int64_t other;  // The offset in the second operand.
  int place;      // Of its first point, among those of the block.
  int count;
};

struct Runs {
  const Run* first;
  int count;
  int64_t step;  // From one point to the next.
  int64_t other_step;
};

// For `pack` and `pack_across`. No run is longer than a vector, or crosses the end of one.
struct Packing {
  void* to;
  int64_t pitch;
  const void* from;
  Offsets offsets;
  Runs runs;
};

// Some rows of the left operand, times the right one as `pack` has laid it out in panels.
struct Tiles {
  void* sums;  // It has room for kTileRows rows of whole panels.
  int64_t pitch;
  bool adds;
  const void* left;
  Offsets rows;
  Offsets terms;
  const void* panels;
  int columns;
  int64_t ahead;  // From a row to the one that the next call will read in its place.
};

// Reads the right operand once, where it lies. A row is a further offset into the left operand,
// which has the type of the sums. Several rows need the step 1. The runs have the right operand
// first.
struct Stream {
  void* sums;  // It has room for kStreamRows rows.
  int64_t pitch;
  bool adds;
  const void* left;
  const void* right;
  Offsets rows;
  Runs runs;             // Columns for `sweep`, and terms for `dots`.
  Offsets offsets;       // Terms for `sweep`, and columns for `dots`.
  const int64_t* other;  // The same in the left operand.
};

// Writes sums to the result. The runs have the result first, and then the addend.
struct Storing {
  const void* sums;
  int64_t pitch;
  void* result;
  const void* addend;  // Null if there is none, as with `adds`.
  Offsets rows;
  const int64_t* addend_rows;
  Runs runs;
  bool adds;
};

// For one dtype in memory.
struct ProductLoops {
  int lanes;
  int panel;  // The columns of a tile.
  // to[k * pitch + place] = from[offsets[k] + that place's offset]
  void (*pack)(const Packing&);
  // to[place * pitch + k], for runs whose step is 1.
  void (*pack_across)(const Packing&);
  void (*tiles)(const Tiles&);
  void (*sweep)(const Stream&);  // Vectors lie along columns. The left step is 0, or both are 1.
  void (*dots)(const Stream&);   // Vectors lie along terms. The left step is 1.
  void (*store)(const Storing&);
};

}  // namespace opforge::native
