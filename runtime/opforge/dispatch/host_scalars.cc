#include "opforge/dispatch/host_scalars.h"

#include "opforge/dispatch/transfer.h"

namespace opforge {
namespace {

// An input that the op updates stays where it is, or the write would go to a copy.
bool is_sent(const Op& op, size_t input, const Tensor& x) {
  const auto updates_it = [&](const TensorSpec& y) { return y.updates == static_cast<int>(input); };
  return is_host_scalar(x) && op.inputs[input].updates < 0 &&
         std::none_of(op.outputs.begin(), op.outputs.end(), updates_it);
}

std::optional<Device> first_gpu(std::span<const Input> inputs, std::span<const Attr> attrs) {
  for (const Input& input : inputs) {
    for (const Tensor& x : input) {
      if (x.device().is_cuda()) return x.device();
    }
  }
  const Device* asked = attrs.empty() ? nullptr : std::get_if<Device>(&attrs.back());
  return asked != nullptr && asked->is_cuda() ? std::optional(*asked) : std::nullopt;
}

Tensor described(const Tensor& x, Device gpu) { return Tensor::shape_only({}, x.dtype(), gpu); }

Tensor sent(const Tensor& x, Device gpu) {
  return x.storage() != nullptr ? send_scalar(x, gpu) : described(x, gpu);
}

Results replace_scalars(const Op& op, std::span<const Input> inputs, Device gpu,
                        Tensor (*replace)(const Tensor&, Device)) {
  Results results(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    for (const Tensor& x : inputs[i]) results[i].push_back(is_sent(op, i, x) ? replace(x, gpu) : x);
  }
  return results;
}

}  // namespace

std::optional<Device> gpu_for_host_scalars(const Op& op, std::span<const Input> inputs,
                                           std::span<const Attr> attrs) {
  const std::optional<Device> gpu = first_gpu(inputs, attrs);
  for (size_t i = 0; gpu && i < inputs.size(); ++i) {
    for (const Tensor& x : inputs[i]) {
      if (is_sent(op, i, x)) return gpu;
    }
  }
  return std::nullopt;
}

Results send_host_scalars(const Op& op, std::span<const Input> inputs, Device gpu) {
  return replace_scalars(op, inputs, gpu, sent);
}

Results describe_host_scalars(const Op& op, std::span<const Input> inputs, Device gpu) {
  return replace_scalars(op, inputs, gpu, described);
}

}  // namespace opforge
