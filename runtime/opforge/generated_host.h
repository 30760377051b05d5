// What all generated host code includes.
#pragma once

// IWYU pragma: begin_exports
#include <array>
#include <tuple>

#include "opforge/autograd/composition.h"
#include "opforge/autograd/expansion.h"
#include "opforge/autograd/fused.h"
#include "opforge/bodies/bodies.h"
#include "opforge/kernels/cpu/row_tile.h"
#include "opforge/kernels/cuda/launcher.h"
#include "opforge/kernels/math.h"
#include "opforge/moves/moves.h"
// IWYU pragma: end_exports
