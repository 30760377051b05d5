// All of opforge: the runtime, and the dtypes and ops of the built-in catalogue.
#pragma once

// IWYU pragma: begin_exports
#include "opforge/ops.h"
#include "opforge/runtime.h"
// IWYU pragma: end_exports
