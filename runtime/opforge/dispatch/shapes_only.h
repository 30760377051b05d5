// A recorder for running a body on shapes alone.
#pragma once

#include "opforge/dispatch/call.h"
#include "opforge/dispatch/recorder.h"

namespace opforge {

// Gives each call the shapes of its results, and runs none.
class ShapesOnly final : public Recorder {
 public:
  void take(const Op& op, std::span<const Input> inputs, std::span<const Attr> attrs,
            std::span<const Output> outputs) override {
    Results results = infer(op, inputs, attrs);
    for (size_t k = 0; k < outputs.size(); ++k) outputs[k].take(results[k]);
  }

 private:
  bool traces() const override { return true; }
  bool follows(const Tensor& /*x*/) const override { return false; }
  void add_alias(uint64_t /*id*/, const Tensor& /*x*/) override {}
};

}  // namespace opforge
