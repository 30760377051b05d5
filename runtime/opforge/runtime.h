// The runtime's public interface, without any catalogue.
#pragma once

// IWYU pragma: begin_exports
#include "opforge/autograd/autograd.h"
#include "opforge/core/error.h"
#include "opforge/core/tensor.h"
#include "opforge/core/views.h"
#include "opforge/device/cpu_cache.h"
#include "opforge/device/gpu.h"
#include "opforge/device/isa.h"
#include "opforge/device/memory.h"
#include "opforge/device/stream.h"
#include "opforge/device/threads.h"
#include "opforge/dispatch/call.h"
#include "opforge/dispatch/lists.h"
#include "opforge/dispatch/transfer.h"
#include "opforge/graph/graph.h"
// IWYU pragma: end_exports
