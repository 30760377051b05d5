#include "matrix/checks.h"

#include <deque>

#include "matrix/compare.h"
#include "matrix/layouts.h"
#include "opforge/runtime.h"

namespace opforge::matrix {
namespace {

bool is_updated(const Op& op, size_t input) {
  return std::any_of(op.outputs.begin(), op.outputs.end(), [&](const TensorSpec& output) {
    return output.updates == static_cast<int>(input);
  });
}

// An op that takes a device runs on the row's.
std::vector<Attr> attrs_on(const Op& op, const Case& test, Device device) {
  std::vector<Attr> attrs(test.attrs.begin(), test.attrs.end());
  if (!attrs.empty() && op.attrs.back().type == AttrType::kDevice) attrs.back() = device;
  return attrs;
}

// Row-major, from the start of `memory`. With a `direction` of -1, it ends there instead.
Tensor dense_view(const Tensor& memory, const Shape& shape, int64_t direction) {
  Strides strides(shape.size(), 0);
  int64_t count = 1;
  for (size_t axis = shape.size(); axis-- > 0; count *= shape[axis]) {
    strides[axis] = direction * count;
  }
  return memory.as_strided(shape, strides, direction < 0 ? count - 1 : 0);
}

// Null if no output is asked for.
const OutputData* first_output(const Case& test) {
  for (const auto& list : test.outputs) {
    if (list && !list->empty()) return list->data();
  }
  return nullptr;
}

// One call's tensors in memory.
class Operands {
 public:
  Operands(const Op& op, const Case& test, std::string layout, Device device)
      : layout_(std::move(layout)),
        device_(device),
        overlapping_(layout_ == "overlapping" ? first_output(test) : nullptr) {
    for (size_t i = 0; i < test.inputs.size(); ++i) {
      auto& list = inputs_.emplace_back();
      for (const InputData& in : test.inputs[i]) {
        const bool is_overwritten = layout_ == "fresh" && is_updated(op, i);
        const bool shape_only = layout_ == "fresh" && op.inputs[i].shape_only && !is_overwritten;
        list.push_back(shape_only ? Tensor::shape_only(in.shape, in.dtype, device)
                                  : place_input(in));
        if (is_overwritten || op.inputs[i].updates >= 0) read_only_.pop_back();
      }
      if (op.inputs[i].optional) list.resize(1);
    }
  }

  std::vector<Input> inputs() const { return as_inputs(inputs_); }

  // Undefined, unless this is the output that shares an input's memory.
  Tensor overlapping_output(const OutputData& out) const {
    return &out == overlapping_ ? dense_view(shared_, out.shape, -1) : Tensor();
  }

  const Placed& place_output(const OutputData& out) {
    const auto fits = [&](const Placed* input) {
      return input->tensor().dtype() == out.dtype && input->tensor().shape() == out.shape;
    };
    const auto reused = std::find_if(read_only_.begin(), read_only_.end(), fits);
    if (layout_ != "in_place" || reused == read_only_.end()) {
      return placed_.emplace_back(out.dtype, out.shape, out.shape, nullptr, layout_, 0, device_);
    }
    const Placed& input = **reused;
    read_only_.erase(reused);
    return input;
  }

  bool inputs_unchanged() const {
    return std::all_of(read_only_.begin(), read_only_.end(),
                       [](const Placed* input) { return input->unchanged(); });
  }

 private:
  // With room for the output too.
  Tensor place_shared(const InputData& in) {
    const int64_t count = element_count(in.shape);
    const Shape room = {std::max(count, element_count(overlapping_->shape))};
    std::string bytes(in.bytes, count * in.dtype.bytes());
    bytes.resize(room[0] * in.dtype.bytes());
    shared_ =
        placed_.emplace_back(in.dtype, room, room, bytes.data(), layout_, 1, device_).tensor();
    return dense_view(shared_, in.shape, 1);
  }

  Tensor place_input(const InputData& in) {
    if (overlapping_ != nullptr && !shared_.defined() && in.dtype == overlapping_->dtype &&
        element_count(in.shape) > 1) {
      return place_shared(in);
    }
    const int ordinal = static_cast<int>(placed_.size()) + 1;
    read_only_.push_back(&placed_.emplace_back(in.dtype, in.shape, in.distinct, in.bytes, layout_,
                                               ordinal, device_));
    return placed_.back().tensor();
  }

  std::string layout_;
  Device device_;
  const OutputData* overlapping_;
  Tensor shared_;
  std::deque<Placed> placed_;
  std::vector<const Placed*> read_only_;
  Results inputs_;
};

// With `may_be_unknown`, a dimension may be unknown in place of the right size.
std::string check_specs(const Op& op, const Case& test, const Results& results,
                        bool may_be_unknown) {
  for (size_t k = 0; k < results.size(); ++k) {
    if (!test.outputs[k]) continue;
    const std::vector<OutputData>& expected = *test.outputs[k];
    if (results[k].size() != expected.size()) {
      return text(op.outputs[k].name, " has ", results[k].size(), " tensors; expected ",
                  expected.size());
    }
    for (size_t item = 0; item < expected.size(); ++item) {
      const Tensor& got = results[k][item];
      const Shape& shape = expected[item].shape;
      const auto agree = [&](int64_t a, int64_t b) {
        return a == b || (may_be_unknown && a == kUnknown);
      };
      if (got.dtype() != expected[item].dtype ||
          !std::equal(got.shape().begin(), got.shape().end(), shape.begin(), shape.end(), agree)) {
        return text(op.outputs[k].name, " is ", got, "; expected ", expected[item].dtype, shape);
      }
    }
  }
  return {};
}

std::string check_output(const TensorSpec& spec, size_t item, const Tensor& got,
                         const Placed* placed, const OutputData& expected) {
  bool guards_intact = true;
  const std::string bytes = placed != nullptr ? placed->read(guards_intact) : row_major_bytes(got);
  const std::string fault =
      guards_intact ? first_wrong_element(bytes, expected) : "memory outside it was written";
  return fault.empty() ? fault
                       : text(spec.name, spec.list ? text("[", item, "]") : "", ": ", fault);
}

const char* error_name(const Error& error) {
  if (dynamic_cast<const ValueError*>(&error) != nullptr) return "ValueError";
  if (dynamic_cast<const TypeError*>(&error) != nullptr) return "TypeError";
  if (dynamic_cast<const IndexError*>(&error) != nullptr) return "IndexError";
  return dynamic_cast<const MemoryError*>(&error) != nullptr ? "MemoryError" : "DeviceError";
}

// Hides one axis of the first input, or with `everywhere` of all inputs.
Results specs_of(const Op& op, const Case& test, Device device, size_t hidden_axis,
                 bool everywhere) {
  Results specs;
  for (const std::vector<InputData>& list : test.inputs) {
    specs.emplace_back();
    for (const InputData& in : list) {
      Shape shape = in.shape;
      const bool is_first = specs.size() == 1 && specs[0].empty();
      if (hidden_axis < shape.size() && (everywhere || is_first)) shape[hidden_axis] = kUnknown;
      specs.back().push_back(Tensor::shape_only(shape, in.dtype, device));
    }
    if (op.inputs[specs.size() - 1].optional) specs.back().resize(1);
  }
  return specs;
}

// Gives every output that the case asks for, and puts spoil(tensor) in place of the last.
std::string check_spoilt(const Op& op, const Case& test, Device device,
                         Tensor (*spoil)(const Tensor&)) {
  Operands operands(op, test, "contiguous", device);
  Results results(op.outputs.size());
  std::vector<const Placed*> placed;
  std::vector<Output> outputs;
  Tensor* last = nullptr;
  for (size_t k = 0; k < results.size(); ++k) {
    for (const OutputData& out : test.outputs[k].value_or(std::vector<OutputData>())) {
      placed.push_back(&operands.place_output(out));
      last = &results[k].emplace_back(placed.back()->tensor());
    }
    outputs.push_back(test.outputs[k] ? Output::into(results[k]) : Output::skip());
  }
  if (last == nullptr) return "it has no output";
  *last = spoil(*last);
  try {
    call(op, operands.inputs(), attrs_on(op, test, device), outputs);
  } catch (const ValueError& error) {
    if (!std::string(error.what()).starts_with(text(op.name, ": "))) throw;
    const bool intact = operands.inputs_unchanged() &&
                        std::all_of(placed.begin(), placed.end(),
                                    [](const Placed* output) { return output->unchanged(); });
    return intact ? "" : "a refused call wrote to memory";
  }
  return text("an unwritable output with the strides ", last->strides(), " was not refused");
}

Tensor read_only(const Tensor& tensor) { return tensor.as_read_only(); }

// A single element shares memory with no other.
Tensor without_strides(const Tensor& tensor) {
  if (tensor.size() == 1) return read_only(tensor);
  return tensor.as_strided(tensor.shape(), Strides(tensor.ndim(), 0), 0);
}

std::string bits_on(int threads, const Op& op, const Case& test, Device device) {
  const Operands operands(op, test, "contiguous", device);  // Anew, as the op may update them.
  const int before = num_threads();
  set_num_threads(threads);
  const Results results = call(op, operands.inputs(), attrs_on(op, test, device));
  set_num_threads(before);
  std::string bits;
  for (const Tensor& result : flattened(results)) {
    if (result.defined()) bits += row_major_bytes(result);
  }
  return bits;
}

}  // namespace

std::string check_unwritable(const Op& op, const Case& test, Device device) {
  const std::string fault = check_spoilt(op, test, device, read_only);
  return fault.empty() ? check_spoilt(op, test, device, without_strides) : fault;
}

std::string check_threads(const Op& op, const Case& test, Device device) {
  const bool same = bits_on(1, op, test, device) == bits_on(3, op, test, device);
  return same ? "" : "one thread and three give different bits";
}

std::string check_values(const Op& op, const Case& test, const std::string& layout, Device device) {
  Operands operands(op, test, layout, device);
  Results results(op.outputs.size());
  std::vector<std::vector<const Placed*>> placed(op.outputs.size());
  std::vector<Output> outputs;
  for (size_t k = 0; k < op.outputs.size(); ++k) {
    if (!test.outputs[k] || layout == "fresh") {
      outputs.push_back(test.outputs[k] ? Output::fresh(results[k]) : Output::skip());
      continue;
    }
    for (const OutputData& out : *test.outputs[k]) {
      const Tensor shared = operands.overlapping_output(out);
      placed[k].push_back(shared.defined() ? nullptr : &operands.place_output(out));
      results[k].push_back(shared.defined() ? shared : placed[k].back()->tensor());
    }
    outputs.push_back(Output::into(results[k]));
  }
  call(op, operands.inputs(), attrs_on(op, test, device), outputs);
  std::string fault = check_specs(op, test, results, /*may_be_unknown=*/false);
  for (size_t k = 0; k < results.size(); ++k) {
    for (size_t item = 0; item < results[k].size() && fault.empty(); ++item) {
      const Placed* place = placed[k].empty() ? nullptr : placed[k][item];
      // Without a given output, an update must show in its input.
      const int updated = layout == "fresh" ? op.outputs[k].updates : -1;
      const Tensor& got = updated >= 0 ? operands.inputs()[updated][0] : results[k][item];
      fault = check_output(op.outputs[k], item, got, place, (*test.outputs[k])[item]);
    }
  }
  return fault.empty() && !operands.inputs_unchanged() ? "an input was written" : fault;
}

std::string check_refusal(const Op& op, const Case& test, Device device) {
  try {
    call(op, Operands(op, test, "contiguous", device).inputs(), attrs_on(op, test, device));
    synchronize(device);
  } catch (const Error& error) {
    const std::string message = error.what();
    const bool right = error_name(error) == test.raises &&
                       message.starts_with(text(op.name, ": ")) &&
                       message.find(test.message) != std::string::npos;
    return right ? ""
                 : text("expected ", test.raises, " ", test.message, ", but got ",
                        error_name(error), ": ", message);
  }
  return text("expected ", test.raises, ", but nothing was thrown");
}

std::string check_inference(const Op& op, const Case& test, Device device) {
  const auto check = [&](size_t hidden_axis, bool everywhere) {
    const Results specs = specs_of(op, test, device, hidden_axis, everywhere);
    return check_specs(op, test, infer(op, as_inputs(specs), attrs_on(op, test, device)),
                       hidden_axis < kMaxRank || op.data_dependent);
  };
  std::string fault = check(kMaxRank, false);
  for (size_t axis = 0; axis < 4 && fault.empty(); ++axis) {
    for (const bool everywhere : {false, true}) {
      try {
        if (fault.empty()) fault = check(axis, everywhere);
      } catch (const ValueError& error) {
        // A list's length cannot be unknown, so saying that is right too.
        if (std::string(error.what()).find("depends on an unknown") == std::string::npos) throw;
      }
    }
  }
  return fault;
}

}  // namespace opforge::matrix
