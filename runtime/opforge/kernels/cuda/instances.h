// Finds the compiled kernel for a call's forms, or has it compiled, and launches it.
#pragma once

#include <string>
#include <vector>

#include "opforge/kernels/cuda/launcher.h"
#include "opforge/kernels/kernel.h"

namespace opforge::cuda {

struct Selection {
  const BoundKernel& kernel;
  Path path;
  Combiner combiner = Combiner::kSum;
  SmallVector<Form, kMaxOperands> forms = {};
  const Launcher* launcher = nullptr;
};

// Settles the forms: on those of a row of the kernel's table, if one suits. `wide` has a bit for
// each input that is one float32, and so may stand for a 16-bit one. The result has the bits of
// those that do.
uint32_t settle(Selection& selection, uint32_t wide = 0);

// The runtime's functor that passes a value of that machine type on: for copies, or for reductions.
BoundKernel identity_kernel(DType type, bool reduces);

template <class Plan>
std::span<const std::byte> bytes_of(const Plan& plan) {
  static_assert(sizeof plan % alignof(Scalar) == 0);
  return std::as_bytes(std::span(&plan, 1));
}

// The bytes of a KernelArguments.
std::vector<std::byte> arguments_of(std::span<const std::byte> plan,
                                    std::span<const std::byte> operands, const BoundKernel& kernel);

template <class Described>
std::vector<std::byte> arguments_of(std::span<const std::byte> plan,
                                    const std::vector<Described>& operands,
                                    const BoundKernel& kernel) {
  const Described none = {};
  return arguments_of(plan, operands.empty() ? bytes_of(none) : std::as_bytes(std::span(operands)),
                      kernel);
}

// On the calling thread's stream. The selection must be settled.
void launch(const Selection& selection, const LaunchShape& shape,
            const std::vector<std::byte>& arguments, Device device);

// The text that is compiled for a row of the kernel's table.
std::string source_of(const Kernel& kernel, const Launcher& row);

}  // namespace opforge::cuda
