// What nvcc gives every .cu file.
#pragma once

#include <cstdint>

#include "cuda_runtime_api.h"
#include "device_code.h"
