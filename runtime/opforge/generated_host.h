// All that generated host code includes.
#pragma once

// IWYU pragma: begin_exports
#include <array>
#include <tuple>

#include "opforge/autograd/composition.h"
#include "opforge/autograd/expansion.h"
#include "opforge/autograd/fused.h"
#include "opforge/dispatch/bodies.h"
#include "opforge/dispatch/move_plan.h"
#include "opforge/dispatch/subscripts.h"
#include "opforge/kernels/cpu/nest_tasks.h"
#include "opforge/kernels/cpu/row_tile.h"
#include "opforge/kernels/cuda/launcher.h"
#include "opforge/kernels/math.h"
#include "opforge/native/native.h"
// IWYU pragma: end_exports
