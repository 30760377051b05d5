// A view's layout follows from its inputs' layouts and the attributes, and programs ask for the
// same few again and again. Planning one costs several times the rest of its call, so it is
// remembered.
#pragma once

#include <optional>

#include "opforge/dispatch/op.h"

namespace opforge::python {

// For one call of an op that returns views, and has one result. It needs the GIL.
class ViewMemo {
 public:
  ViewMemo(const Op& op, std::span<const Input> inputs, std::span<const Attr> attrs);

  // The result, if a call with the same layouts and attributes gave a view not long ago.
  std::optional<Tensor> recall() const;
  void remember(const Tensor& result) const;

  using Key = SmallVector<int64_t, 32>;

 private:
  const Tensor* viewed_ = nullptr;  // Null for a call that must take the usual way.
  Key key_;
};

}  // namespace opforge::python
