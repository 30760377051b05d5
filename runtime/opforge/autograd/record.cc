#include "opforge/autograd/record.h"

#include "opforge/core/error.h"

namespace opforge::autograd {

Kept::Kept(const Tensor& tensor, int value, bool is_read)
    : tensor_(is_read ? tensor : tensor.without_data()), value_(value) {
  if (Storage* storage = tensor_.storage()) {
    version_ = storage->version();
    storage->add_pins(1);
    is_pinned_ = true;
  }
}

Kept::Kept(Kept&& other) noexcept
    : tensor_(std::move(other.tensor_)),
      value_(other.value_),
      version_(other.version_),
      is_pinned_(other.is_pinned_.exchange(false)) {}

void Kept::unpin() {
  if (is_pinned_.exchange(false)) tensor_.storage()->add_pins(-1);
}

void Kept::check_unchanged(const char* name) const {
  if (tensor_.storage() != nullptr && tensor_.storage()->version() != version_) {
    fail<ValueError>(name, ", ", tensor_, ", was saved for a gradient and has been written since");
  }
}

namespace {

std::span<const TensorSpec> saved_inputs(const Op& op) {
  const std::span<const TensorSpec> inputs = op.from_saved->inputs;
  return inputs.subspan(op.inputs.size(), inputs.size() - op.backward->inputs.size());
}

}  // namespace

// A narrow output has lost digits that the gradient needs.
Saved::Saved(const Op& op, std::vector<Tensor> values, const Tensor& output)
    : values_(std::move(values)) {
  if (saved_inputs(op)[0].list || output.dtype().is_narrow() || output.storage() == nullptr) return;
  output_ = output;
  version_ = output.storage()->version();
}

// Another library may have written to memory that it shares, and that changes no version.
void Saved::add_inputs(const Op& op, Results& inputs) const {
  const Storage* storage = output_.storage();
  const bool is_intact =
      storage != nullptr && storage->version() == version_ && storage->aliases() == nullptr;
  for (const TensorSpec& spec : saved_inputs(op)) {
    inputs.push_back(spec.list ? values_ : std::vector{is_intact ? output_ : Tensor()});
  }
}

void Saved::forget_output_in(const Storage* storage) {
  if (output_.storage() == storage) output_ = Tensor();
}

bool is_index(const Op& op, size_t input) {
  const Op* move = op.transpose;
  return move != nullptr && input < move->inputs.size() && !move->inputs[input].shape_only &&
         move->inputs[input].type != move->outputs[0].type;
}

int saved_position(const Op& op, size_t index) {
  if (op.backward == nullptr) return -1;
  const std::span<const TensorSpec> inputs = op.backward->inputs;
  for (size_t i = op.inputs.size(); i < inputs.size() - op.outputs.size(); ++i) {
    if (std::string_view(inputs[i].name) == op.outputs[index].name) return static_cast<int>(i);
  }
  return -1;
}

}  // namespace opforge::autograd
