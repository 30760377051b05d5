// Reverse-mode gradients of a function of a flat list of tensors. autograd.h builds on this.
#pragma once

#include "opforge/core/tree.h"

namespace opforge::autograd {

struct Record;

// Copies share what is saved, and any number of threads may pull at once.
class Pullback {
 public:
  // Runs `function` and gives its results. Until the first pull, ops refuse to write to a tensor
  // that is saved for the gradient. If one is written after that, pulling again is an error.
  Pullback(FlatFunction function, std::span<const Tensor> arguments, std::vector<Tensor>& results);

  // From the gradient at each result to that at each argument. An undefined one stands for zeros
  // at a result, and is what an argument gets that is no float.
  std::vector<Tensor> operator()(std::span<const Tensor> arriving) const;

  // For results that go to C++ code, which may write to them through data(), unseen. The gradient
  // then does not read them.
  void hand_out(std::span<const Tensor> results);

  // The gradients of the first result, which must be one float. It frees each saved tensor as soon
  // as it can, so it is the last use of this object.
  std::vector<Tensor> gradients_of_first() &&;

 private:
  std::shared_ptr<Record> record_;
};

}  // namespace opforge::autograd
