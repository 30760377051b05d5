// What a tracer keeps of a function's calls. It holds no size but those that the specs fix.
#pragma once

#include "opforge/core/tree.h"
#include "opforge/dispatch/call.h"

namespace opforge::graphs {

// Values are numbered, the arguments first. This one stands for an undefined tensor.
inline constexpr int kNoValue = -1;

using Values = std::vector<int>;

struct Node {
  struct Input {
    Values values;
    bool is_needed;  // Its elements are read or overwritten, or its strides count.
    bool is_shape;   // The caller passed only its shape.
  };

  struct Output {
    Values values;         // Empty if it was not asked for.
    bool is_written;       // The values exist already, and the op overwrites them.
    bool is_used = false;  // By a live node, or as a result.
  };

  const Op* op;
  std::vector<Attr> attrs;
  std::vector<Input> inputs;
  std::vector<Output> outputs;
  bool writes = false;
  bool is_live = false;

  // Calls visit(value) for each value that must be there when the op runs.
  template <class Visit>
  void for_each_needed(Visit visit) const {
    for (const Input& input : inputs) {
      if (input.is_needed) std::for_each(input.values.begin(), input.values.end(), visit);
    }
    for (const Output& output : outputs) {
      if (output.is_written) std::for_each(output.values.begin(), output.values.end(), visit);
    }
  }
};

// A write to memory from outside the graph.
struct ExternalWrite {
  const Op* op;
  size_t external;
  std::vector<size_t> saved;  // The externals that were saved for a gradient at that moment.
};

struct Recording {
  std::vector<Tensor> specs;
  std::vector<Tensor> captured;  // The tensors that the function closes over, and its constants.
  Values externals;              // The value of each argument, then of each captured tensor.
  int values = 0;
  std::vector<Node> nodes;
  Values results;
  std::vector<Tensor> result_specs;
  std::vector<ExternalWrite> external_writes;
  std::vector<size_t> last_need;  // For each value a live node; beyond the last for a result.
  bool is_reusable = true;
  // By value, the storage that the tracer gave it, or that it views.
  std::vector<std::weak_ptr<Storage>> storages;
};

// Runs `function` on symbolic tensors. A size that depends on data is unknown if `only_shapes` are
// wanted, and otherwise an error.
Recording trace_calls(FlatFunction function, std::span<const Tensor> specs, bool only_shapes);

}  // namespace opforge::graphs
