// Brings a row program's operands to it as granules, and its results back.
#pragma once

#include "opforge/kernels/cpu/row_tile.h"
#include "opforge/kernels/cpu/staging.h"
#include "opforge/kernels/jobs.h"

namespace opforge::cpu {

// It depends on the length of the rows and on their layout, but not on their number or on the
// threads. So a row gives the same bits in any batch.
struct RowLayout {
  enum Way : uint8_t {
    kAlong,    // A granule is a piece of one row.
    kShort,    // Rows are shorter than a granule, and are transposed to lie side by side.
    kColumns,  // Rows lie side by side in memory.
  };

  explicit RowLayout(const RowJob& job);

  Way way;
  Ints axes;  // The order in which operands are walked.
  int64_t rows;
  int64_t length;
  int64_t inner;  // The rows that lie side by side in memory: 1 but for kColumns.
  int64_t tile;   // The most elements of a row in one run of the program.
  int64_t tiles;
  bool prefetches;
  Traffic traffic;

  // The elements that one operand has in a run.
  int64_t room() const { return way == kAlong ? padded(tile) : tile * kGranule; }
};

// What one run of the program covers.
struct Patch {
  int64_t row;
  int64_t rows;
  int64_t column;
  int64_t columns;
};

// One thread's access to an operand that has a value for each element.
class RowOperand {
 public:
  // Adds the memory of the patch after this one to the tile's streams, if that is worth it.
  void look_ahead(const Patch& patch, RowTile& tile);
  size_t index() const { return index_; }

 protected:
  // `spare` is room for one operand, which all of a thread's operands share.
  RowOperand(const RowLayout& layout, const RowJob& job, size_t index, const Tensor& tensor,
             char* buffer, char* spare);

  // Of an element of the patch's first row.
  int64_t position(const Patch& patch, int64_t column) const;
  // Whether a patch of one row is one run of memory with this stride. It moves the cursor there.
  bool is_run(const Patch& patch, int64_t stride);
  // For a row that the program has used where it lies: the bytes to the next one, if so many rows
  // follow each other in memory.
  std::optional<int64_t> step_in_place(const Patch& patch, int64_t rows);
  // If the patch is whole granules, in stretches that each have one element: their length. Else 0.
  int64_t stretch_of(const Patch& patch);
  // For kColumns: the hardware does not foresee the jump from the position `at` to a later element.
  void prefetch_later(const Patch& patch, int64_t at);

  const RowLayout& layout_;
  size_t index_;
  Cursor cursor_;
  int64_t width_;  // Of the program's type.
  char* buffer_;
  char* spare_;
  bool is_fixed_ = false;  // It is the same for all rows, as a weight is, so it stays in the cache.
};

class RowInput : public RowOperand {
 public:
  RowInput(const RowLayout& layout, const RowJob& job, size_t index, char* buffer, char* spare);

  // Sets the tile's operand.
  void load(const Patch& patch, RowTile& tile);
  // After a run on one row: how far the tile's operand moves for each of the next, up to so many
  // rows in all. Nothing if they need `load`.
  std::optional<int64_t> step(const Patch& patch, int64_t rows, const RowTile& tile);

 private:
  void stage(const Patch& patch);
  void stage_stretches(const Patch& patch, int64_t stretch);

  Reader reader_;
  bool is_direct_;
  bool is_single_;
  const char* readable_end_ = nullptr;  // How far a loop may read past the end of a row.
  Patch staged_ = {-1, 0, 0, 0};
};

class RowOutput : public RowOperand {
 public:
  // With `sums`, the tensor lacks some axes, has the program's type, and is added to.
  RowOutput(const RowLayout& layout, const RowJob& job, size_t index, const Tensor& tensor,
            bool sums, char* buffer, char* spare);

  // Sets the tile's operand. Sums go to the piece's copy of the tensor; the copies follow each
  // other.
  void open(const Patch& patch, int64_t piece, RowTile& tile);
  void close(const Patch& patch);
  // As RowInput::step.
  std::optional<int64_t> step(const Patch& patch, int64_t rows, const RowTile& tile);
  // Adds the sums that the buffer still holds. A piece must end with it.
  void flush();

 private:
  void start_sums(const Patch& patch, RowTile& tile);
  void write(int64_t position, int64_t count, const char* values);
  void add(int64_t position, int64_t count, const char* values);

  Writer writer_;
  const Folds* folds_;  // Null unless it sums.
  bool may_be_direct_;
  bool is_direct_ = false;
  bool adds_;       // The program adds to the buffer itself.
  bool is_shared_;  // All rows add to the same elements.
  int64_t piece_bytes_;
  int64_t offset_ = 0;         // Of the piece's copy, in bytes.
  Patch held_ = {0, 0, 0, 0};  // Whose sums are in the buffer.
  int64_t stretch_ = 0;
};

// Fills floats with -0.
void start_sum(char* to, int64_t count, int64_t width);

// Any number of elements, in blocks.
void read_into(char* to, Reader& reader, int64_t position, int64_t count, int64_t width);

}  // namespace opforge::cpu
