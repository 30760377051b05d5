#include <gmock/gmock.h>

#include <iostream>

#include "opforge/device/gpu.h"

int main(int argc, char** argv) try {
  testing::InitGoogleMock(&argc, argv);
  const int status = RUN_ALL_TESTS();
  if (opforge::cuda_device_count() > 0) {
    std::cout << "cuda ran on: " << opforge::Gpu::get(0).name() << '\n';
  }
  return status;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
