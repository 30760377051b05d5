#include "opforge/compile/nvrtc.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <nvrtc.h>

#include <memory>
#include <vector>

#include "opforge/compile/cache.h"
#include "opforge/device/cuda_libraries.h"
#include "opforge/device/long_work.h"

namespace opforge::compile {
namespace {

constexpr int kMajor = CUDART_VERSION / 1000;
constexpr const char* kEntry = "opforge::cuda::run_kernel<opforge::generated::Instance>";

void* open_nvrtc() {
  void* library = open_cuda_library("cuda_nvrtc", text("libnvrtc.so.", kMajor));
  if (library != nullptr) return library;
  fail<CompilerError>(
      "this kernel is compiled at its first use, which needs NVRTC ", kMajor, ". Run `pip install ",
      kMajor < 13 ? "nvidia-cuda-nvrtc-cu12" : "nvidia-cuda-nvrtc",
      "`, or install the CUDA Toolkit and name its folder in the variable CUDA_HOME (", dlerror(),
      ")");
}

#define OPFORGE_FIND(name) reinterpret_cast<decltype(&(name))>(dlsym(library, #name))

struct Api {
  void* library = open_nvrtc();
  decltype(&nvrtcVersion) version = OPFORGE_FIND(nvrtcVersion);
  decltype(&nvrtcGetNumSupportedArchs) count_archs = OPFORGE_FIND(nvrtcGetNumSupportedArchs);
  decltype(&nvrtcGetSupportedArchs) list_archs = OPFORGE_FIND(nvrtcGetSupportedArchs);
  decltype(&nvrtcGetErrorString) status_text = OPFORGE_FIND(nvrtcGetErrorString);
  decltype(&nvrtcCreateProgram) create = OPFORGE_FIND(nvrtcCreateProgram);
  decltype(&nvrtcDestroyProgram) destroy = OPFORGE_FIND(nvrtcDestroyProgram);
  decltype(&nvrtcAddNameExpression) add_name = OPFORGE_FIND(nvrtcAddNameExpression);
  decltype(&nvrtcCompileProgram) compile = OPFORGE_FIND(nvrtcCompileProgram);
  decltype(&nvrtcGetLoweredName) symbol = OPFORGE_FIND(nvrtcGetLoweredName);
  decltype(&nvrtcGetProgramLogSize) log_size = OPFORGE_FIND(nvrtcGetProgramLogSize);
  decltype(&nvrtcGetProgramLog) log = OPFORGE_FIND(nvrtcGetProgramLog);
  decltype(&nvrtcGetCUBINSize) cubin_size = OPFORGE_FIND(nvrtcGetCUBINSize);
  decltype(&nvrtcGetCUBIN) cubin = OPFORGE_FIND(nvrtcGetCUBIN);
  decltype(&nvrtcGetPTXSize) ptx_size = OPFORGE_FIND(nvrtcGetPTXSize);
  decltype(&nvrtcGetPTX) ptx = OPFORGE_FIND(nvrtcGetPTX);
};

const Api& api() {
  static const Api instance;
  return instance;
}

void check(nvrtcResult status) {
  if (status != NVRTC_SUCCESS) fail<CompilerError>("NVRTC failed: ", api().status_text(status));
}

// For a GPU that is newer than NVRTC, the driver compiles the PTX of the nearest older one.
std::string architecture_option(int capability, bool as_ptx) {
  int count = 0;
  check(api().count_archs(&count));
  std::vector<int> known(count);
  check(api().list_archs(known.data()));
  const auto above = std::upper_bound(known.begin(), known.end(), capability);
  if (above == known.begin()) {
    fail<CompilerError>("NVRTC ", kMajor, " cannot compile for a GPU of compute capability ",
                        capability / 10, ".", capability % 10,
                        ". Build opforge with an older toolkit, or hide that GPU with "
                        "CUDA_VISIBLE_DEVICES.");
  }
  return text(above[-1] == capability && !as_ptx ? "-arch=sm_" : "-arch=compute_", above[-1]);
}

std::string output_of(nvrtcProgram program, decltype(Api::log_size) size_of,
                      decltype(Api::log) copy) {
  size_t size = 0;
  check(size_of(program, &size));
  std::string bytes(size, 0);
  check(copy(program, bytes.data()));
  return bytes;
}

// The symbol, a newline and the image.
std::string compile(const std::string& source, std::span<const char* const> options) {
  const LongWork compiling(LongWork::kElements);
  std::vector<const char*> names;
  std::vector<const char*> texts;
  for (const Header& header : kDeviceHeaders) {
    names.push_back(header.name);
    texts.push_back(header.text);
  }
  nvrtcProgram program = nullptr;
  check(api().create(&program, source.c_str(), "kernel.cu", static_cast<int>(names.size()),
                     texts.data(), names.data()));
  const std::unique_ptr<nvrtcProgram, decltype(Api::destroy)> owner(&program, api().destroy);
  check(api().add_name(program, kEntry));
  if (api().compile(program, static_cast<int>(options.size()), options.data()) != NVRTC_SUCCESS) {
    const std::string log = output_of(program, api().log_size, api().log);
    fail<CompilerError>("NVRTC failed:\n", log.substr(0, kLongestLog));
  }
  const char* symbol = nullptr;
  check(api().symbol(program, kEntry, &symbol));
  const bool is_ptx = std::string_view(options[0]).starts_with("-arch=compute_");
  return text(symbol, "\n",
              is_ptx ? output_of(program, api().ptx_size, api().ptx)
                     : output_of(program, api().cubin_size, api().cubin));
}

// All that decides a kernel besides its source and its options.
std::string describe_compiler() {
  int major = 0;
  int minor = 0;
  check(api().version(&major, &minor));
  std::string headers;
  for (const Header& header : kDeviceHeaders) headers += header.text;
  return text("NVRTC ", major, ".", minor, ", headers ",
              uint64_t{std::hash<std::string>()(headers)});
}

}  // namespace

void require_nvrtc() { api(); }

GpuCode for_gpu(const std::string& source, int capability, bool as_ptx) {
  static const std::string compiler = describe_compiler();
  const std::string architecture = architecture_option(capability, as_ptx);
  // No contraction but an explicit fma is one of the catalogue's number rules.
  const char* const options[] = {architecture.c_str(), "--std=c++20", "--fmad=false",
                                 "--device-as-default-execution-space", "-DOPFORGE_AT_FIRST_USE"};
  const std::string key = text(compiler, "\n", comma_separated(std::span(options)), "\n", source);
  const std::string both = cached(key, [&] { return compile(source, options); });
  const size_t end = both.find('\n');
  return {both.substr(end + 1), both.substr(0, end)};
}

}  // namespace opforge::compile
