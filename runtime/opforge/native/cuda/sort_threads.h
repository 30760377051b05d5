// The kernels around a sort: what one thread does.
#pragma once

#include "opforge/kernels/cuda/launcher.h"
#include "opforge/native/sort_rows.h"

namespace opforge::native {

// Whole rows that are sorted together. A position counts their elements, row after row.
struct RowGroup {
  int64_t first_row;
  int64_t count;
  Divisor length;
};

// One thread for each position. Its step is given the row within the group, and the column.
template <class Step>
struct EachPosition {
  RowGroup group;
  Step step;

  int64_t blocks() const { return ceil_div(group.count, cuda::kMapThreads); }

  OPFORGE_INLINE void run(int64_t block, int thread) const {
    const int64_t position = block * cuda::kMapThreads + thread;
    if (position >= group.count) return;
    int64_t row = position;
    const int64_t column = group.length.split(row);
    step(group, position, row, column);
  }
};

// The whole sort, for short rows.
template <class Code>
struct PlaceByCounting {
  Rows<const Code> x;
  Rows<int64_t> order;
  SortKey<Code> key;

  OPFORGE_INLINE void operator()(const RowGroup& group, int64_t /*position*/, int64_t row,
                                 int64_t column) const {
    const auto values = x[group.first_row + row];
    const int place = place_of(static_cast<int>(column), static_cast<int>(group.length.value),
                               [&](int i) { return key(values[i]); });
    order[group.first_row + row][place] = column;
  }
};

// Where a Key has room, the row goes above the element's key, and one sort orders all rows.
template <class Code, class Key>
struct WriteKeys {
  Rows<const Code> x;
  SortKey<Code> key;
  Key* keys;
  uint32_t* positions;

  OPFORGE_INLINE void operator()(const RowGroup& group, int64_t position, int64_t row,
                                 int64_t column) const {
    Key whole = key(x[group.first_row + row][column]);
    if constexpr (sizeof(Key) > sizeof(Code)) whole |= static_cast<Key>(row) << 8 * sizeof(Code);
    keys[position] = whole;
    positions[position] = static_cast<uint32_t>(position);
  }
};

// Otherwise a second sort, by these keys, gathers each row again.
struct WriteRowKeys {
  const uint32_t* positions;
  uint32_t* keys;

  OPFORGE_INLINE void operator()(const RowGroup& group, int64_t position, int64_t /*row*/,
                                 int64_t /*column*/) const {
    int64_t source = positions[position];
    group.length.split(source);
    keys[position] = static_cast<uint32_t>(source);
  }
};

struct WriteOrder {
  const uint32_t* positions;
  Rows<int64_t> order;

  OPFORGE_INLINE void operator()(const RowGroup& group, int64_t position, int64_t row,
                                 int64_t column) const {
    order[group.first_row + row][column] = positions[position] - row * group.length.value;
  }
};

}  // namespace opforge::native
