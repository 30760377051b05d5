#include "opforge/kernels/kernel.h"

#include "opforge/core/error.h"

namespace opforge {

BoundKernel::BoundKernel(const Kernel& table, std::initializer_list<DType> key_types,
                         Constants values)
    : kernel(table), constants(values) {
  uint64_t key = 0;
  for (const DType type : key_types) key = key << 4 | variant_key({type.info()->compute});
  for (const Variant& candidate : table.variants) {
    if (candidate.key == key) return;
    ++variant;
  }
  fail<TypeError>("there is no kernel for ", comma_separated(key_types));
}

}  // namespace opforge
