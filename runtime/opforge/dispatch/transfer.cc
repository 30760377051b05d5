#include "opforge/dispatch/transfer.h"

#include "opforge/core/error.h"
#include "opforge/dispatch/arguments.h"
#include "opforge/dispatch/outputs.h"
#include "opforge/dispatch/recorder.h"
#include "opforge/kernels/families.h"
#include "opforge/rules/rules.h"

namespace opforge {
namespace {

void run_clone(const Call& call) {
  give_memory(call.output(0));
  if constexpr (OPFORGE_WITH_CUDA) {
    // The element travels as a kernel's argument, so nothing waits for the GPU.
    if (call.attr<Scalar>(1).as<bool>()) {
      return kernels::fill(call.output(0), load_scalar(call.input(0).data(), call.types[0]));
    }
  }
  copy_unchecked(call.output(0), call.input(0));
}

Tensor call_clone(const Tensor& x, Device device, bool by_value) {
  return apply(kClone, {x},
               {Ints{static_cast<int64_t>(device.type), device.index}, Scalar(by_value)});
}

constexpr TensorSpec kCloneInputs[] = {{"x", 0, false, false, -1}};
constexpr TensorSpec kCloneOutputs[] = {{"y", 0, false, false, -1}};
constexpr AttrSpec kCloneAttrs[] = {{"device", AttrType::kInts, false, {}},
                                    {"by_value", AttrType::kBool, false, {}}};
constexpr TypeVariable kCloneTypes[] = {{"T", ~0U, {}, 0, "any dtype", nullptr}};

}  // namespace

constinit const Op kClone = {
    .name = "clone",
    .doc = "A copy on any device.",
    .family = Family::kNative,
    .keeps_shape = false,
    .inputs = kCloneInputs,
    .attrs = kCloneAttrs,
    .outputs = kCloneOutputs,
    .types = kCloneTypes,
    .rule = [](const Call& call,
               OutputShapes& shapes) { rule::add_output(shapes, call.input(0).shape()); },
    .run = run_clone,
    .backward = nullptr,  // The tape clones the gradient back.
    .output_device =
        [](const Call& call) {
          const Ints& device = call.attr<Ints>(0);
          return Device{static_cast<DeviceType>(device[0]), static_cast<int>(device[1])};
        },
};

void require_elements(const Tensor& x) {
  if (Recorder::is_tracing()) {
    fail<ValueError>("cannot read the elements of ", x,
                     " while a graph is traced: a graph cannot branch on a traced value, or turn "
                     "one into a constant. Choose with where(), or read it outside the graph");
  }
  if (x.is_symbolic()) refuse_symbolic("the tensor", x);
  if (!x.has_data()) fail<ValueError>("copy: ", x, " has no elements");
}

void copy_into(const Tensor& to, const Tensor& from) {
  require_elements(from);
  require_elements(to);
  if (!broadcasts_to(from.shape(), to.shape())) {
    fail<ValueError>("copy: cannot broadcast ", from.shape(), " to ", to.shape());
  }
  if (Recorder::is_taped(to) || Recorder::is_taped(from)) {
    fail<ValueError>("copy: no gradient can pass through a copy into existing memory");
  }
  check_writable(to, "copy: the target");
  to.storage()->mark_written();
  copy_unchecked(to, from);
}

Tensor clone(const Tensor& x, Device device) { return call_clone(x, device, /*by_value=*/false); }

Tensor send_scalar(const Tensor& x, Device gpu) { return call_clone(x, gpu, /*by_value=*/true); }

Tensor to_device(const Tensor& x, Device device) {
  return x.device() == device ? x : clone(x, device);
}

Tensor to_contiguous(const Tensor& x) { return x.is_contiguous() ? x : clone(x, x.device()); }

Tensor made_anew(Tensor x) {
  return Recorder::is_tracing() ? clone(x.as_read_only(), x.device()) : std::move(x);
}

void detail::to_host(void* values, DType dtype, const Tensor& x) {
  require_elements(x);
  copy_unchecked(Tensor::borrow(values, dtype, x.shape()), x);
}

Tensor detail::from_host(const void* values, size_t count, DType given, const Shape& shape,
                         DType dtype, Device device) {
  if (element_count(shape) != static_cast<int64_t>(count)) {
    fail<ValueError>("from_values: ", count, " values do not fill the shape ", shape);
  }
  Tensor result = allocate(shape, dtype, device);
  copy_unchecked(result, Tensor::borrow(const_cast<void*>(values), given, shape));
  return made_anew(std::move(result));
}

}  // namespace opforge
