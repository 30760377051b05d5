// ./dev tour: calls some ops by name on every backend that this machine has.
#include <opforge/opforge.h>

#include <cmath>
#include <cstdio>
#include <numeric>

namespace opforge {
namespace {

struct NamedCall {
  std::string op;
  Results inputs;
  std::vector<Attr> attrs;

  Results run() const {
    const auto found = std::find_if(catalogue.ops.begin(), catalogue.ops.end(),
                                    [&](const Op* own) { return own->name == op; });
    return call(**found, as_inputs(inputs), attrs);
  }
};

std::string nested(const std::vector<float>& values, const Shape& shape, size_t axis,
                   size_t& next) {
  if (axis == shape.size()) {
    char digits[16];
    std::snprintf(digits, sizeof digits, "%g", values[next++]);
    return digits;
  }
  std::string result;
  for (int64_t i = 0; i < shape[axis]; ++i) {
    result += text(i > 0 ? " " : "", nested(values, shape, axis + 1, next));
  }
  return text("[", result, "]");
}

std::string show(const Results& tensors) {
  std::vector<std::string> parts;
  for (const std::vector<Tensor>& list : tensors) {
    for (const Tensor& tensor : list) {
      size_t next = 0;
      parts.push_back(nested(to_vector<float>(tensor), tensor.shape(), 0, next));
    }
  }
  return comma_separated(parts);
}

std::vector<NamedCall> small_calls(Device device) {
  const auto tensor = [&](const std::vector<float>& values, const Shape& shape) {
    return from_values(values, shape, float32, device);
  };
  const Tensor with_nan = tensor({1.2F, 2, NAN, 88}, {1, 4});
  const Tensor with_inf = tensor({INFINITY, 1, 88, 0}, {1, 4});
  const Tensor square = tensor({1, 2, 3, 4}, {2, 2});
  std::vector<float> counting(16);
  std::iota(counting.begin(), counting.end(), 0);
  return {
      {"dropout_grad",
       {{tensor({3, 1, 2, 4, 1, 4}, {2, 1, 3})}, {tensor({1, 0, 0, 1, 1, 0}, {2, 1, 3})}},
       {Scalar(0.5)}},
      {"ones_like", {{from_values(std::vector<int32_t>(27), {3, 3, 3}, int32, device)}}, {Attr()}},
      {"pad", {{square}}, {Pairs{{1, 1}, {1, 1}}, std::string_view("constant"), Scalar(0)}},
      {"stack",
       {{tensor(std::vector<float>(16), {2, 2, 2, 2}), tensor(counting, {2, 2, 2, 2})}},
       {Scalar(2)}},
      {"float_status", {{with_nan}}, {}},
      {"float_status", {{tensor({1, 2, 3, 4, 5, 88}, {3, 2})}}, {}},
      {"isnan", {{with_nan}}, {}},
      {"isinf", {{with_inf}}, {}},
      {"isfinite", {{with_inf}}, {}},
  };
}

void tour(const std::string& backend, Device device) {
  std::printf("\n== %s\n", backend.c_str());
  for (const NamedCall& small : small_calls(device)) {
    std::printf("%-13s %s\n%13s %s\n", small.op.c_str(), show(small.inputs).c_str(), "->",
                show(small.run()).c_str());
  }
}

void tour_all() {
  for (const Isa isa : kAllIsas) {
    if (isa > best_isa()) continue;
    set_isa(isa);
    tour(text("cpu: ", isa, isa == best_isa() ? " (the default here)" : "",
              ", threads: ", num_threads()),
         Device::cpu());
  }
  try {
    Gpu::get(0);
  } catch (const DeviceError& absent) {
    std::printf("\n== %s\n", absent.what());
  }
  for (int index = 0; index < cuda_device_count(); ++index) {
    tour(text(Device::cuda(index), ": ", Gpu::get(index).name()), Device::cuda(index));
  }
}

}  // namespace
}  // namespace opforge

int main() try { opforge::tour_all(); } catch (const std::exception& error) {
  std::fprintf(stderr, "%s\n", error.what());
  return 1;
}
