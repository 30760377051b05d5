#pragma once

#include "opforge/core/index_fault.h"

namespace opforge::cuda {

// An earlier report stays. The host may look at any time, so it must see the name last.
__device__ inline void report(IndexFault& mailbox, const IndexFault& fault) {
  if (mailbox.op != nullptr) return;
  mailbox.index = fault.index;
  mailbox.size = fault.size;
  mailbox.is_signed = fault.is_signed;
  mailbox.site = fault.site;
  __threadfence_system();
  mailbox.op = fault.op;
}

}  // namespace opforge::cuda
