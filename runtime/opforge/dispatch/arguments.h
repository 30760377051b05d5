#pragma once

#include "opforge/dispatch/call.h"

namespace opforge {

// Checks the inputs and attributes against the descriptor, and sets the call's device and types.
void bind_arguments(Call& call, bool needs_data);

// The same for the commonest call, which needs neither its rule nor staging, most of the cost of a
// tiny one: a map on the CPU whose inputs and given output are contiguous and of one shape.
// Returns false for any other call, which must then take the general way.
bool bind_plain_map(Call& call, const Output& output);

}  // namespace opforge
