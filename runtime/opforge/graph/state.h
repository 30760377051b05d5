// A replay runs none of a function's own code, so it cannot follow what that code keeps between
// calls. This finds such state, where a replay would otherwise differ from an eager call.
#pragma once

#include "opforge/graph/recording.h"

namespace opforge::graphs {

// If the recording gives reason to, this traces the function a second time. It throws a ValueError
// if that call uses a value of the first, or writes to a buffer that each call makes anew.
void check_state(Recording& recording, FlatFunction function, std::span<const Tensor> specs);

}  // namespace opforge::graphs
