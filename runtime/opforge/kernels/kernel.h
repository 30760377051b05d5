// The compiled forms of one region of a schedule, and the operands of one run.
#pragma once

#include <atomic>
#include <span>

#include "opforge/core/error.h"
#include "opforge/core/tensor.h"
#include "opforge/device/isa.h"
#include "opforge/kernels/row.h"

// Names the tables `name` of all instruction sets, and the CUDA one where there is one.
#define OPFORGE_BASELINE_FOR_EACH_ISA(name) baseline::name, baseline::name, baseline::name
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
#define OPFORGE_FOR_EACH_ISA OPFORGE_BASELINE_FOR_EACH_ISA
#endif

#if OPFORGE_WITH_CUDA
#define OPFORGE_IF_CUDA(pointer) pointer
#else
#define OPFORGE_IF_CUDA(pointer) nullptr
#endif

namespace opforge {

namespace cuda {
struct Launcher;
}
namespace compile {
struct GpuCode;
struct Instance;
}  // namespace compile

// A functor, a row program or some loop nests, for one choice of compute types.
struct Variant {
  uint64_t key;  // The compute types of the type variables that matter, as made by variant_key.
  Repr types[2 * kMaxOperands];  // Of its inputs, its outputs, and then a row program's totals.
  // C++ that defines it as `Compiled`, for the forms that are compiled at their first use.
  const char* text = nullptr;
};

constexpr uint64_t variant_key(std::initializer_list<Repr> compute_types) {
  uint64_t key = 0;
  for (const Repr type : compute_types) key = key << 4 | static_cast<uint64_t>(type);
  return key;
}

// What the drivers know of a row program.
struct RowSteps {
  struct Total {
    Combiner combiner;
    uint8_t step;
  };

  int count;   // The last step takes no totals, and writes the outputs that have one value a row.
  int stores;  // The step that writes the other outputs, or -1.
  int keeps;
  uint32_t per_row;  // A bit for each operand that has one value for each row.
  uint32_t may_add;  // A bit for each operand that the CPU's loop can add to, as well as write.
  std::span<const uint32_t> reads;  // For each input, a bit for each step that loops over it.
  std::span<const Total> totals;
  bool checks_indices = false;
};

struct Kernel;

// Of a catalogue that was loaded while the program runs.
class Loader {
 public:
  // Compiles what Kernel::loops would hold.
  virtual void* loop(const Kernel& kernel, Isa isa, size_t index) const = 0;
  virtual bool allows_cuda() const = 0;
  // The machine code of a CUDA kernel, for a GPU of that compute capability.
  virtual compile::GpuCode gpu_code(const std::string& source, int capability) const = 0;

 protected:
  ~Loader() = default;
};

struct Kernel {
  std::span<const Variant> variants;
  std::span<const Variant> direct;  // CPU loops that convert 16-bit floats themselves.
  // By instruction set, an array with the variants' loops, then the direct ones.
  const void* loops[3];
  const cuda::Launcher* launchers;
  uint8_t inputs;
  uint8_t outputs;
  uint16_t value_count = 0;  // The sizes of its Constants' arrays.
  uint8_t format_count = 0;
  bool is_costly = false;          // It calls a math function, so fewer elements repay a thread.
  bool has_nests = false;          // All of its operands count as inputs.
  const RowSteps* rows = nullptr;  // Null but for a row program.
  const Loader* loader = nullptr;  // If there is one, nothing was compiled ahead.
  mutable std::atomic<const compile::Instance*> compiled = nullptr;

  template <class Loop>
  Loop loop(Isa isa, size_t index) const {
    if (loader != nullptr) return reinterpret_cast<Loop>(loader->loop(*this, isa, index));
    return static_cast<const Loop*>(loops[static_cast<int>(isa)])[index];
  }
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

// Stands for an input that a call lacks, or does not need. It is a zero that no GPU has to load.
Tensor absent(DType dtype, Device device);

using Sources = std::span<const Source>;

// The outputs of a kernel. A null one is computed and dropped.
using Sinks = std::span<const Tensor* const>;

}  // namespace opforge
