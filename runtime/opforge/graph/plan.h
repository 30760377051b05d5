// A graph made ready for arguments of one set of shapes and strides. Its calls are checked and
// bound already, so a replay only sets their addresses and runs their bodies. One thread uses it at
// a time.
#pragma once

#include <deque>

#include "opforge/graph/gpu_graphs.h"
#include "opforge/graph/layout.h"

namespace opforge::graphs {

class Plan {
 public:
  Plan(const Recording& recording, Layout layout);
  Plan(const Plan&) = delete;
  Plan& operator=(const Plan&) = delete;

  bool suits(std::span<const Tensor> arguments) const;
  std::vector<Tensor> run(std::span<const Tensor> arguments);

  // What a replay allocates, results included.
  int64_t bytes() const;

 private:
  struct Step {
    Step(const Node& of, Results input_tensors);

    const Node& node;
    Results inputs;
    Results outputs;
    std::vector<Input> input_lists;
    std::vector<std::span<Tensor>> output_lists;
    std::vector<Tensor*> views;  // Outputs that need no writing, beside others that do.
    Call call;
    const Fusion* opens = nullptr;
    bool closes_fusion = false;
    bool uses_host = false;  // Its inputs are on the CPU, so no CUDA graph can hold it.
  };

  // A tensor of a step, whose address differs from replay to replay.
  struct Operand {
    Tensor* tensor;
    Place place;
  };

  void add_step(const Node& node);
  void add_operand(Tensor& tensor, int value);
  void run_steps();
  static void run(Step& step);
  Tensor result(int value, std::span<const Tensor> arguments,
                std::span<const Tensor> allocated) const;
  const Tensor& external(size_t index, std::span<const Tensor> arguments) const;

  const Recording& recording_;
  Layout layout_;
  std::shared_ptr<GpuGraphs> gpu_graphs_;  // Before the steps, which it must outlive.
  std::deque<Step> steps_;
  std::vector<Operand> operands_;
  std::vector<char*> addresses_;  // By block.
  int64_t elements_ = 0;          // A measure of the work.
};

}  // namespace opforge::graphs
