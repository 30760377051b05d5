// An op's inputs where some may be bare numbers, as in Python and in gradient expressions.
#pragma once

#include "opforge/core/error.h"
#include "opforge/core/op.h"

namespace opforge {

class Operands {
 public:
  // What to do with an integer outside the range of the dtype that it would take.
  enum Excess : uint8_t { kRefuse, kWiden };

  // `device` is for a call whose inputs are all numbers.
  explicit Operands(const Op& op, Device device = Device::cpu()) : op_(op), device_(device) {}

  void set_device(Device device) { device_ = device; }

  // In the order of the op's inputs. The tensors must outlive this object.
  void add(Input tensors) { inputs_.push_back(tensors); }
  void add(Scalar number) {
    numbers_.push_back({inputs_.size(), number, {}});
    inputs_.emplace_back();
  }

  // Makes each number a tensor, weak beside the tensors that share its type variable, or else those
  // whose dtype its variable may take. With neither it has its natural dtype, if that is allowed.
  std::span<const Input> finish(Excess excess) {
    if (!numbers_.empty()) make_tensors(excess);
    return inputs_;
  }

 private:
  struct Number {
    size_t position;
    Scalar value;
    Tensor tensor;
  };

  void make_tensors(Excess excess);
  Device device_of_numbers() const;
  DType promoted(uint32_t variables) const;
  DType dtype_for(const Number& number) const;

  const Op& op_;
  Device device_;
  SmallVector<Input, 4> inputs_;
  SmallVector<Number, 2> numbers_;
};

}  // namespace opforge
