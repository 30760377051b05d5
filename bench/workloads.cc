#include "workloads.h"

#include <cstring>

namespace opforge::bench {
namespace {

const Op& find_op(const std::string& name) {
  for (const Op* op : catalogue.ops) {
    if (name == op->name) return *op;
    if (op->backward != nullptr && name == op->backward->name) return *op->backward;
  }
  fail<ValueError>("there is no op named ", name);
}

Workload unary(const std::string& op, const std::vector<Attr>& attrs = {},
               const std::string& detail = "", bool has_target = true) {
  return {op + detail, has_target, [=](const Tensor& x, const Tensor&) {
            return NamedCall{op, {{x}}, attrs};
          }};
}

Workload binary(const std::string& op, const std::vector<Attr>& attrs, bool has_target) {
  return {op, has_target, [=](const Tensor& x, const Tensor& y) {
            return NamedCall{op, {{x}, {y}}, attrs};
          }};
}

Workload padded(std::string_view mode) {
  return unary("pad", {Pairs{{0, 0}, {0, 0}, {1, 1}, {1, 1}}, mode, Scalar(0)}, text(" ", mode));
}

Workload stacked(int64_t axis) {
  return {text("stack axis ", axis), true, [=](const Tensor& x, const Tensor& y) {
            return NamedCall{"stack", {{x, y}}, {Scalar(axis)}};
          }};
}

Workload summed(const Attr& axes, const std::string& detail) {
  return unary("sum", {axes, Attr(), Scalar(false)}, detail, false);
}

}  // namespace

Results NamedCall::run() const {
  return call(find_op(op), std::vector<Input>(inputs.begin(), inputs.end()), attrs);
}

void NamedCall::run_into(const Results& outputs) const {
  std::vector<Output> targets;
  for (const std::vector<Tensor>& output : outputs) targets.push_back(Output::into(output));
  call(find_op(op), std::vector<Input>(inputs.begin(), inputs.end()), attrs, targets);
}

const std::vector<Workload>& workloads() {
  static const std::vector<Workload> all = {
      binary("dropout_grad", {Scalar(0.9)}, true),
      unary("ones_like", {Attr()}),
      padded("constant"),
      padded("reflect"),
      stacked(0),
      stacked(3),
      stacked(-1),
      unary("float_status"),
      unary("isnan"),
      unary("isinf"),
      unary("isfinite"),
      binary("add", {}, false),
      binary("swiglu", {}, false),
      summed(Attr(), " all"),
      summed(Ints{0}, " axis 0"),
      summed(Ints{-1}, " axis -1"),
  };
  return all;
}

Tensor test_tensor(const Shape& shape, DType dtype, Device device) {
  const Shape plane = {shape[2], shape[3]};
  std::vector<float> values(element_count(plane));
  for (size_t i = 0; i < values.size(); ++i) values[i] = static_cast<float>(i * 37 % 101) / 25 - 2;
  Tensor tensor = allocate(shape, dtype, device);
  copy_into(tensor, from_values(values, plane, dtype));
  return tensor;
}

Race::Race(const Workload& workload, const Shape& shape, DType dtype, Device device)
    : device_(device),
      call_(workload.make(test_tensor(shape, dtype, device), test_tensor(shape, dtype, device))),
      outputs_(call_.run()) {
  const Op& op = find_op(call_.op);
  for (size_t i = 0; i < op.inputs.size(); ++i) {
    for (const Tensor& input : call_.inputs[i]) {
      bytes_ += op.inputs[i].shape_only ? 0 : input.nbytes();
    }
  }
  for (const std::vector<Tensor>& output : outputs_) bytes_ += output[0].nbytes();
  const Tensor size = Tensor::shape_only({bytes_ / 2}, uint8, device);
  copy_from_ = ones_like(size);
  copy_to_ = ones_like(size);
}

double Race::seconds(const std::function<void()>& work) const {
  const Stream stream = Stream::current(device_);
  const int repeats = device_.is_cuda() ? 8 : 1;
  if (device_.is_cuda()) work();  // Keeps the GPU busy while the timed calls are queued.
  const Event start(stream);
  for (int i = 0; i < repeats; ++i) work();
  return Event(stream).seconds_since(start) / repeats;
}

double Race::lap() {
  copy_seconds_.push_back(seconds([&] {
    if (device_.is_cuda()) {
      Gpu::get(device_.index)
          .copy(copy_to_.data(), copy_from_.data(), copy_to_.nbytes(),
                Stream::current(device_).handle());
    } else {
      std::memcpy(copy_to_.data(), copy_from_.data(), copy_to_.nbytes());
    }
  }));
  op_seconds_.push_back(seconds([&] { call_.run_into(outputs_); }));
  return op_seconds_.back();
}

double Race::speed(std::vector<double> laps) const {
  std::sort(laps.begin(), laps.end());
  return static_cast<double>(bytes_) / laps[laps.size() / 2] / 1e9;
}

}  // namespace opforge::bench
