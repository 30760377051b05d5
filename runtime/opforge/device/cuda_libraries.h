// Loads CUDA's large libraries at their first use. Only a CUDA build defines these.
#pragma once

#include <string>

namespace opforge {

// Adds a folder that is laid out as the package `nvidia` which pip installs.
void prefer_cuda_libraries_in(const char* folder);

// The handle of the file `name`, or null. `package` is its folder in pip's layout before CUDA 13.
void* open_cuda_library(const char* package, const std::string& name);

}  // namespace opforge
