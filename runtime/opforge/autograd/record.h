// What a tape keeps of a function's calls.
#pragma once

#include "opforge/dispatch/call.h"

namespace opforge::autograd {

// Values are numbered in the order in which the tape meets them.
inline constexpr int kConstant = -1;

// A tensor of a recorded call. If the gradient reads it, it is saved, and no op may write to its
// storage meanwhile. Otherwise only its shape is kept.
class Kept {
 public:
  Kept(const Tensor& tensor, int value, bool is_read);
  Kept(Kept&& other) noexcept;
  Kept& operator=(Kept&&) = delete;
  ~Kept() { unpin(); }

  int value() const { return value_; }
  const Tensor& tensor() const { return tensor_; }

  // Lets it be written again. `check_unchanged` then tells whether it was.
  void unpin();
  void check_unchanged(const char* name) const;

 private:
  Tensor tensor_;
  int value_;
  uint64_t version_ = 0;
  std::atomic<bool> is_pinned_ = false;
};

using KeptLists = std::vector<std::vector<Kept>>;

// What a call leaves for its op's `from_saved`.
class Saved {
 public:
  Saved() = default;
  Saved(const Op& op, std::vector<Tensor> values, const Tensor& output);

  // Adds the inputs that `from_saved` has more than the plain backward op.
  void add_inputs(const Op& op, Results& inputs) const;
  // The gradient then computes the output again, as it does if that has been written.
  void forget_output_in(const Storage* storage);

 private:
  std::vector<Tensor> values_;
  Tensor output_;  // Ops may still write to it.
  uint64_t version_ = 0;
};

struct Entry {
  const Op* op;
  std::vector<Attr> attrs;
  KeptLists inputs;
  KeptLists outputs;
  Saved saved;
};

struct Record {
  int values = 0;
  std::vector<Entry> entries;
  std::vector<Kept> arguments;
  std::vector<Kept> results;
};

// Whether `op` is a move's backward op, and this input holds the indices that the move goes by.
bool is_index(const Op& op, size_t input);

// The input of `op.backward` that takes the output `index` of `op`, or -1.
int saved_position(const Op& op, size_t index);

}  // namespace opforge::autograd
