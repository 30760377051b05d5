// A functor's compiled forms, and the operands of one run.
#pragma once

#include <span>

#include "opforge/core/error.h"
#include "opforge/core/tensor.h"
#include "opforge/kernels/functor.h"

// Names the tables `name` of all instruction sets, and the CUDA one where there is one.
#if defined(__x86_64__) && !defined(OPFORGE_ONE_ISA)
#define OPFORGE_DECLARE_FOR_EACH_ISA(declaration) \
  namespace baseline {                            \
  extern const declaration;                       \
  }                                               \
  namespace avx2 {                                \
  extern const declaration;                       \
  }                                               \
  namespace avx512 {                              \
  extern const declaration;                       \
  }
#define OPFORGE_FOR_EACH_ISA(name) baseline::name, avx2::name, avx512::name
#else
#define OPFORGE_DECLARE_FOR_EACH_ISA(declaration) \
  namespace baseline {                            \
  extern const declaration;                       \
  }
#define OPFORGE_FOR_EACH_ISA(name) baseline::name, baseline::name, baseline::name
#endif

#if OPFORGE_WITH_CUDA
#define OPFORGE_IF_CUDA(table) table
#else
#define OPFORGE_IF_CUDA(table) nullptr
#endif

namespace opforge {

namespace cuda {
struct Launcher;
}

// A functor for one choice of compute types.
struct Variant {
  uint64_t key;  // The compute types of the type variables that matter, as made by variant_key.
  Repr types[kMaxOperands];  // Of the functor's inputs, then its outputs.
};

constexpr uint64_t variant_key(std::initializer_list<Repr> compute_types) {
  uint64_t key = 0;
  for (const Repr type : compute_types) key = key << 4 | static_cast<uint64_t>(type);
  return key;
}

struct Kernel {
  std::span<const Variant> variants;
  std::span<const Variant> direct;  // CPU loops that convert 16-bit floats themselves.
  const cpu::Loop* loops[3];        // By instruction set: the variants', then the direct ones.
  const cuda::Launcher* launchers;
  uint16_t value_count = 0;  // The sizes of its Constants' arrays.
  uint8_t type_count = 0;
  bool is_costly = false;  // It calls a math function, so fewer elements repay a thread.
};

// A kernel, with the variant and the constants of one call.
struct BoundKernel {
  BoundKernel(const Kernel& table, std::initializer_list<DType> key_types, Constants values = {})
      : kernel(table), constants(values) {
    uint64_t key = 0;
    for (const DType type : key_types) key = key << 4 | variant_key({type.info()->compute});
    while (table.variants[variant].key != key) {
      if (++variant == std::ssize(table.variants)) {
        fail<TypeError>("this build has no kernel for ", comma_separated(key_types));
      }
    }
  }

  const Repr* types() const { return kernel.variants[variant].types; }

  const Kernel& kernel;
  int variant = 0;
  Constants constants;
};

// An input of a kernel. Its values are cast to `as` before they take the functor's type.
struct Source {
  const Tensor* tensor = nullptr;
  DType as;
  // The tensor has no memory, and each element's value is its offset: so strides give coordinates.
  bool is_position = false;

  // Whether that cast can change a value.
  bool rounds() const { return tensor->dtype() != as && !holds(as, tensor->dtype()); }
  // Whether a kernel can use the stored values as they are.
  bool is_as_stored() const { return !is_position && !rounds(); }
};

inline Source source(const Tensor& tensor) { return {&tensor, tensor.dtype()}; }

using Sources = std::span<const Source>;

// The outputs of a map. A null one is computed and dropped.
using Sinks = std::span<const Tensor* const>;

}  // namespace opforge
