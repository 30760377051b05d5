// What the package's Python half asks about tensors that share memory.
#include "aliases.h"
#include "opforge/bodies/bodies.h"
#include "opforge/dispatch/outputs.h"
#include "parts.h"

namespace opforge::python {
namespace {

// Whether no other tensor, but those saved for a gradient, would see a write to it.
bool is_sole_view(const Tensor& x) {
  const std::shared_ptr<Storage>& storage = x.shared_storage();
  return storage && !storage->is_borrowed() && !x.is_read_only() &&
         storage.use_count() - storage->pins() == 1;
}

Tensor with_storage_of(const Tensor& x, const Tensor& owner) {
  const Tensor view(owner.shared_storage(), x.data(), x.dtype(), x.shape(), x.strides(),
                    x.device());
  return x.is_read_only() ? view.as_read_only() : view;
}

constexpr TensorSpec kViewInputs[] = {{"x", 0, false, false, -1}, {"view", 0, false, false, -1}};
constexpr TypeVariable kViewTypes[] = {{"T", ~0U, {}, 0, "any dtype", nullptr}};

// An op, so that a graph holds it, and checks the strides of each replay.
constinit const Op kRequireView = {
    .name = "copy=False",
    .doc = "Refuses a copy of x, where a view that starts at its first element was asked for.",
    .family = Family::kNative,
    .keeps_shape = false,
    .inputs = kViewInputs,
    .attrs = {},
    .outputs = {},
    .types = kViewTypes,
    .rule = [](const Call& /*call*/, OutputShapes& /*shapes*/) {},
    .run =
        [](const Call& call) {
          const Tensor& x = call.input(0);
          if (x.size() == 0 || x.data() == call.input(1).data()) return;
          fail<ValueError>("the shape ", x.shape(), " with the strides ", x.strides(),
                           " cannot be viewed as ", call.input(1).shape());
        },
    .backward = nullptr,
};

}  // namespace

void bind_sharing(nb::module_& module) {
  module.def("is_sole_view", is_sole_view);
  module.def("share_storage",
             [](const Tensor& a, const Tensor& b) { return a.storage() == b.storage(); });
  module.def("with_storage_of", with_storage_of);
  module.def("lend_address", [](const Tensor& x) {
    watch_aliases(x);
    return reinterpret_cast<uintptr_t>(x.data());
  });
  module.def("prepare_write", [](const Tensor& x, const char* name) {
    check_writable(x, name);
    x.storage()->mark_written();
  });
  module.def("require_view", [](const Tensor& x, const Tensor& view) {
    const Input inputs[] = {one(x), one(view)};
    call(kRequireView, inputs, {});
  });
}

}  // namespace opforge::python
