// Memory-bound calls of the built-in ops, and their timing beside a plain copy.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "opforge/opforge.h"

namespace opforge::bench {

// A call of an op that is found by its name.
struct NamedCall {
  std::string op;
  Results inputs;
  std::vector<Attr> attrs;

  Results run() const;
  void run_into(const Results& outputs) const;
};

struct Workload {
  std::string label;
  bool has_target;  // Whether the speed target applies.
  // From two tensors of one shape, with four axes.
  std::function<NamedCall(const Tensor& x, const Tensor& y)> make;
};

const std::vector<Workload>& workloads();

// Finite values that differ from element to element.
Tensor test_tensor(const Shape& shape, DType dtype, Device device);

// Times a call in turns with a copy of as many bytes, so that both see the same machine.
// The copy is memcpy on one thread, or cudaMemcpyAsync.
class Race {
 public:
  Race(const Workload& workload, const Shape& shape, DType dtype, Device device);

  // Returns the op's seconds.
  double lap();

  // Gigabytes read and written per second, from the median lap.
  double op_speed() const { return speed(op_seconds_); }
  double copy_speed() const { return speed(copy_seconds_); }

 private:
  double seconds(const std::function<void()>& work) const;
  double speed(std::vector<double> laps) const;

  Device device_;
  NamedCall call_;
  Results outputs_;
  int64_t bytes_ = 0;
  Tensor copy_from_;
  Tensor copy_to_;
  std::vector<double> op_seconds_;
  std::vector<double> copy_seconds_;
};

}  // namespace opforge::bench
