// A unit is the host code of one op of a loaded catalogue, as a shared library of its own.
#pragma once

#include "opforge/core/op.h"
#include "opforge/kernels/kernel.h"

namespace opforge::compile {

// What it exports, as `opforge_entry`.
struct Unit {
  const Op* op;
  const Kernel* const* kernels;  // The last is null.
};

// Gives a unit the other ops and the dtypes of its catalogue, and its kernels. They are no part of
// its text, so an edit of theirs leaves it valid, and two versions of a catalogue can share it.
class Linker : public Loader {
 public:
  virtual const Op& op(std::string_view name) const = 0;
  virtual DType dtype(std::string_view name) const = 0;
  virtual const char* text(int kernel) const = 0;   // For a Variant.
  virtual void expand(const Call& call) const = 0;  // Compiles and runs the backward op's.
  // Of a kernel with subscripts: the op that differentiates its backward op.
  virtual const Op& next_derivative() const = 0;

 protected:
  ~Linker() = default;
};

// That of the unit which this thread is loading, for its initializers.
const Linker& linker();

// Loads a private copy of a shared library, for good, and gives the address of its `opforge_entry`.
void* load_library(const std::string& image, const Linker& linker);

// Compiles `source` to a shared library. `command` has the compiler and its options, and
// `libraries` the options that follow the source. Throws CompilerError.
std::string build_library(const std::string& source, std::span<const std::string> command,
                          std::span<const std::string> libraries);

// The source of a library whose entry points to what `kernel.loops` would hold at `index`.
std::string loop_source(const Kernel& kernel, size_t index);

}  // namespace opforge::compile
