// The forms of a kernel that this process has compiled or loaded. They stay until it ends.
#pragma once

#include <array>

#include "opforge/core/function_ref.h"
#include "opforge/kernels/kernel.h"

namespace opforge::compile {

// It starts with an Isa, or with kFirstGpu plus a GPU's index.
using Key = std::array<uint16_t, 4 + kMaxOperands>;
inline constexpr int kFirstGpu = std::size(kAllIsas);

struct Instance {
  Key key;
  void* code;
  const Instance* next;
};

// It takes no lock. Two threads may both call `make`, of which the cache lets one compile.
inline void* instance(const Kernel& kernel, const Key& key, FunctionRef<void*()> make) {
  for (const Instance* known = kernel.compiled; known != nullptr; known = known->next) {
    if (known->key == key) return known->code;
  }
  void* code = make();
  auto* added = new Instance{key, code, kernel.compiled};
  while (!kernel.compiled.compare_exchange_weak(added->next, added)) {
  }
  return code;
}

// How generated code spells a machine type, Float16 or Bfloat16.
inline const char* type_name(Repr repr) {
  constexpr const char* kNames[] = {"bool",    "int8_t",   "int16_t",  "int32_t",  "int64_t",
                                    "uint8_t", "uint16_t", "uint32_t", "uint64_t", "float",
                                    "double",  "Float16",  "Bfloat16"};
  return kNames[static_cast<int>(repr)];
}

}  // namespace opforge::compile
