// Compiles a CUDA kernel while the program runs. Only a CUDA build defines this.
#pragma once

#include <span>
#include <string>

namespace opforge::compile {

struct Header {
  const char* name;
  const char* text;
};

// All that a kernel may include. The generator writes it, so no file is needed at run time.
extern const std::span<const Header> kDeviceHeaders;

struct GpuCode {
  std::string image;  // Machine code, or PTX for a GPU that is newer than NVRTC.
  std::string symbol;
};

// `source` defines the kernel's type, opforge::generated::Instance. The capability 9.0 is 90. With
// `as_ptx`, later GPUs can run the result too.
GpuCode for_gpu(const std::string& source, int capability, bool as_ptx = false);

// Loads NVRTC, or throws a CompilerError that says what to install.
void require_nvrtc();

}  // namespace opforge::compile
