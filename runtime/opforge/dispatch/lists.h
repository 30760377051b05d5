// An element-wise op over lists of tensors, such as an optimizer's step over a model's parameters.
#pragma once

#include "opforge/dispatch/call.h"

namespace opforge {

// Makes `count` calls, in one parallel loop or one launch. Each input has a tensor for each call,
// or one that all share. `into` is empty, or has a list of that many tensors for each output.
// It gives a list for each output. If a check fails, no call has run.
Results call_each(const Op& op, size_t count, std::span<const Input> inputs,
                  std::span<const Attr> attrs, std::span<const Input> into = {});

}  // namespace opforge
