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

// `entry` names an instance of a kernel template in `source`. The capability 9.0 is 90.
GpuCode for_gpu(const std::string& source, const char* entry, int capability);

// Loads NVRTC, or throws a CompilerError that says what to install.
void require_nvrtc();

}  // namespace opforge::compile
