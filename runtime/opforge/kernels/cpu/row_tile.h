// What the CPU's driver hands to a row program for one run.
#pragma once

#include "opforge/core/index_fault.h"
#include "opforge/core/limits.h"
#include "opforge/kernels/row.h"

namespace opforge::cpu {

// Operands are contiguous granules of the program's own types. A granule is either the next
// elements of one row, or one element each of many rows that lie side by side.
struct RowTile {
  static constexpr int kStreams = 4;

  struct Ahead {
    const char* address = "";
    int64_t width = 0;  // Of an element.
  };

  // The pace of an operand that has one granule for every `stretch` elements of the row.
  static constexpr uint32_t pace(int64_t stretch) {
    return (uint64_t{UINT32_MAX} + stretch) / stretch;
  }

  void* operands[kMaxOperands];
  uint32_t paces[kMaxOperands] = {};  // 0 for one granule that is used again and again.
  uint32_t adds = 0;                  // A bit for each output that is added to.
  uint32_t steps = ~0U;               // A bit for each that is active.
  size_t count = 0;                   // Elements. Operands have room up to a whole granule.
  size_t rows = 0;                    // How many lie side by side, or 0.
  int64_t length = 0;                 // Of a whole row.
  char* kept = nullptr;
  size_t kept_bytes = 0;  // For each kept value.
  // If a row has several tiles, a granule for each total. Active steps write it, and the others
  // read it.
  uint64_t (*totals)[kGranule] = nullptr;
  Ahead ahead[kStreams];  // The memory that the next run will need.
  int streams = 0;
  bool has_fault = false;
  IndexFault fault = {};
};

using RowLoop = void (*)(RowTile& tile, const Constants& constants);

}  // namespace opforge::cpu
