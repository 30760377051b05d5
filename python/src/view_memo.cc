#include "view_memo.h"

#include "opforge/dispatch/recorder.h"

namespace opforge::python {
namespace {

using Key = ViewMemo::Key;

struct Entry {
  Key key;
  Shape shape;
  Strides strides;
  int64_t offset = 0;
};

// Each key has one place, and takes it from the key that was there.
Entry& entry_for(const Key& key) {
  constexpr int kPlaceBits = 8;
  static auto* entries = new Entry[1 << kPlaceBits];
  uint64_t hash = 0;
  for (const int64_t word : key) hash = (hash + word) * 0x9E3779B97F4A7C15;
  return entries[hash >> (64 - kPlaceBits)];
}

void add_list(Key& key, const Ints& values) {
  key.push_back(std::ssize(values));
  key.append(values.begin(), values.end());
}

// These two return false for an argument that a key cannot stand for.
bool add_input(Key& key, Input input) {
  if (input.size() != 1) return false;
  const Tensor& x = input[0];
  // A call also checks a recorded tensor's thread, and notes a CUDA tensor's stream.
  if (!x.has_data() || x.id() != 0 || x.device().is_cuda()) return false;
  key.push_back(reinterpret_cast<intptr_t>(x.dtype().info()));
  add_list(key, x.shape());
  key.append(x.strides().begin(), x.strides().end());
  return true;
}

bool add_attr(Key& key, const Attr& attr) {
  key.push_back(static_cast<int64_t>(attr.index()));
  if (const auto* values = std::get_if<Ints>(&attr)) {
    add_list(key, *values);
    return true;
  }
  if (const auto* number = std::get_if<Scalar>(&attr)) {
    key.push_back(static_cast<int64_t>(number->kind()));
    key.push_back(number->as<int64_t>());
    return number->kind() != Kind::kFloat;
  }
  return std::holds_alternative<std::monostate>(attr);
}

}  // namespace

ViewMemo::ViewMemo(const Op& op, std::span<const Input> inputs, std::span<const Attr> attrs) {
  if (inputs.empty() || Recorder::innermost() != nullptr) return;
  key_.push_back(reinterpret_cast<intptr_t>(&op));
  for (size_t i = 0; i < inputs.size(); ++i) {
    const bool may_be_viewed = !op.inputs[i].shape_only;
    if (may_be_viewed != (i == 0) || !add_input(key_, inputs[i])) return;
  }
  for (const Attr& attr : attrs) {
    if (!add_attr(key_, attr)) return;
  }
  viewed_ = inputs[0].data();
}

std::optional<Tensor> ViewMemo::recall() const {
  if (viewed_ == nullptr) return std::nullopt;
  const Entry& entry = entry_for(key_);
  if (entry.key != key_) return std::nullopt;
  return viewed_->as_strided(entry.shape, entry.strides, entry.offset);
}

void ViewMemo::remember(const Tensor& result) const {
  if (viewed_ == nullptr || result.storage() != viewed_->storage()) return;
  const int64_t bytes = static_cast<char*>(result.data()) - static_cast<char*>(viewed_->data());
  entry_for(key_) = {key_, result.shape(), result.strides(), bytes / result.dtype().bytes()};
}

}  // namespace opforge::python
