// Where a loaded catalogue's machine code comes from: a compiler, or the files of a wheel.
#pragma once

#include <string>
#include <variant>

#include "objects.h"
#include "opforge/compile/nvrtc.h"
#include "opforge/device/isa.h"

namespace opforge::python {

struct HostTarget {};

struct GpuTarget {
  int capability;  // 9.0 is 90.
  bool is_ptx;     // Later GPUs can run it too.
};

// What is compiled at once: an op's host code, one CPU loop, or one CUDA kernel.
struct Piece {
  std::string label;  // For the progress.
  std::string source;
  std::variant<HostTarget, Isa, GpuTarget> target;

  std::string file_name() const;
};

// It needs no GIL.
class CodeSource {
 public:
  CodeSource() = default;
  CodeSource(const CodeSource&) = delete;
  CodeSource& operator=(const CodeSource&) = delete;
  virtual ~CodeSource() = default;

  // A shared library. For a GPU it is the kernel's symbol, a newline and its code.
  virtual std::string image(const Piece& piece) const = 0;
  virtual compile::GpuCode gpu_code(const std::string& source, int capability) const = 0;
  virtual bool has_cuda() const = 0;
};

void bind_machine_code(nb::module_& module);

}  // namespace opforge::python
