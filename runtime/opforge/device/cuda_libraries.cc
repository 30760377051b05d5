#include "opforge/device/cuda_libraries.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>

#include <cstdlib>
#include <vector>

#include "opforge/core/text.h"

namespace opforge {
namespace {

std::vector<std::string> preferred_folders;

}  // namespace

void prefer_cuda_libraries_in(const char* folder) { preferred_folders.emplace_back(folder); }

// A process holds one library of a name, so whoever loads it first chooses for all. pip's copy
// comes before the toolkit's, because it is the one that PyTorch was built for.
void* open_cuda_library(const char* package, const std::string& name) {
  if (void* loaded = dlopen(name.c_str(), RTLD_NOW | RTLD_NOLOAD)) return loaded;
  std::vector<std::string> paths;
  for (const std::string& folder : preferred_folders) {
    paths.push_back(text(folder, "/cu", CUDART_VERSION / 1000, "/lib/", name));
    paths.push_back(text(folder, "/", package, "/lib/", name));
  }
  if (const char* toolkit = std::getenv("CUDA_HOME"))
    paths.push_back(text(toolkit, "/lib64/", name));
  paths.insert(paths.end(), {name, text(OPFORGE_CUDA_LIBRARY_DIR, "/", name)});
  for (const std::string& path : paths) {
    if (void* library = dlopen(path.c_str(), RTLD_NOW | RTLD_LOCAL)) return library;
  }
  return nullptr;
}

}  // namespace opforge
