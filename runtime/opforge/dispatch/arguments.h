#pragma once

#include "opforge/dispatch/op.h"

namespace opforge {

// Checks the inputs and attributes against the descriptor, and sets the call's device and types.
void bind_arguments(Call& call, bool needs_data);

}  // namespace opforge
