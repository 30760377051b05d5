// The emulator finds a kernel's faults, as a GPU or compute-sanitizer would.
#include <set>

#include "opforge/kernels/cuda/launch.cuh"
#include "opforge/kernels/cuda/pack.h"
#include "support.h"

namespace opforge::cuda {
namespace {

using KernelFaults = OnEmulator;
using testing::HasSubstr;

constexpr int kThreads = 64;

// The error of the launch or of the wait for it, or nothing.
template <class... Parameter, class... Argument>
std::string run(void (*kernel)(Parameter...), dim3 blocks, dim3 threads, Argument... arguments) {
  auto status = static_cast<cudaError_t>(launch_kernel(kernel, blocks, threads, {}, arguments...));
  if (status == cudaSuccess) status = cudaDeviceSynchronize();
  const std::string message = status == cudaSuccess ? "" : cudaGetErrorString(status);
  emulator::emulator_forget_faults();
  return message;
}

float* floats(const Tensor& x) { return static_cast<float*>(x.data()); }

__global__ void copy_one(float* to, const float* from) { *to = *from; }

__global__ void copy_pack(float* to, const float* from) {
  const Pack<float, 4> pack = load_pack<4>(from);
  *to = pack.get(0) + pack.get(3);
}

__global__ void store_zeros(float* to) { store_pack<4>(to, Pack<float, 4>{}); }

TEST_F(KernelFaults, AnAccessOutsideAnAllocation) {
  const Tensor x = zeros_on_gpu(5);
  EXPECT_EQ(run(copy_one, 1, 1, floats(x), floats(x) + 4), "");
  EXPECT_THAT(run(copy_one, 1, 1, floats(x), floats(x) + 5), HasSubstr("loads 4 bytes outside"));
  EXPECT_THAT(run(copy_one, 1, 1, floats(x) - 1, floats(x)), HasSubstr("stores 4 bytes"));
}

TEST_F(KernelFaults, AFaultFailsEveryLaterCall) {
  const Tensor x = zeros_on_gpu(1);
  launch_kernel(copy_one, 1, 1, {}, floats(x) + 1, floats(x));
  EXPECT_THROW(synchronize(kGpu), DeviceError);
  EXPECT_THROW(add(x, x), DeviceError);
}

TEST_F(KernelFaults, FreedMemory) {
  const Tensor x = zeros_on_gpu(1);
  float* freed = floats(zeros_on_gpu(1));
  EXPECT_THAT(run(copy_one, 1, 1, floats(x), freed), HasSubstr("in a freed one"));
}

TEST_F(KernelFaults, FreshAndReusedMemoryIsPoisoned) {
  const void* earlier = zeros_on_gpu(100).data();
  const Tensor fresh = allocate({100}, float32, kGpu);
  EXPECT_EQ(fresh.data(), earlier);
  EXPECT_THAT(values_of(fresh), testing::Each(testing::IsNan()));
}

TEST_F(KernelFaults, TheHostsAndTheOtherDevicesMemory) {
  const Tensor x = zeros_on_gpu(1);
  const Tensor on_host = allocate({1}, float32);
  const Tensor on_other = zeros_on_gpu(1, Device::cuda(1));
  EXPECT_THAT(run(copy_one, 1, 1, floats(x), floats(on_host)), HasSubstr("the host's memory"));
  EXPECT_THAT(run(copy_one, 1, 1, floats(x), floats(on_other)), HasSubstr("the other device's"));
  EXPECT_EQ(cudaMemcpyAsync(x.data(), on_other.data(), 4, cudaMemcpyDefault, nullptr),
            cudaErrorInvalidValue);
}

TEST_F(KernelFaults, AMisalignedWideAccess) {
  const Tensor x = zeros_on_gpu(16);
  EXPECT_EQ(run(copy_pack, 1, 1, floats(x), floats(x) + 4), "");
  EXPECT_THAT(run(copy_pack, 1, 1, floats(x), floats(x) + 2),
              HasSubstr("16 bytes at a misaligned"));
  EXPECT_THAT(run(store_zeros, 1, 1, floats(x) + 1), HasSubstr("stores 16 bytes at a misaligned"));
}

template <int Bytes>
struct Blob {
  char bytes[Bytes];
};

template <int Bytes>
__global__ void take_blob(Blob<Bytes> /*unused*/) {}

template <int Floats>
__global__ void fill_shared(float* out) {
  __shared__ float tile[Floats];
  for (float& element : tile) element = 1;
  __syncthreads();
  *out = tile[blockIdx.x];
}

TEST_F(KernelFaults, ALaunchPastALimit) {
  const Blob<1> blob = {};
  EXPECT_EQ(run(take_blob<1>, dim3(1, 65535), 1, blob), "");
  EXPECT_THAT(run(take_blob<1>, dim3(1, 65536), 1, blob), HasSubstr("grid is too large"));
  EXPECT_THAT(run(take_blob<1>, blocks_of((int64_t{1} << 32) + 1), 1, blob),
              HasSubstr("grid is too large"));
  EXPECT_THAT(run(take_blob<1>, 0, 1, blob), HasSubstr("is empty"));
  EXPECT_THAT(run(take_blob<1>, 1, dim3(512, 3), blob), HasSubstr("block is too large"));
  EXPECT_THAT(run(take_blob<32765>, 1, 1, Blob<32765>{}), HasSubstr("arguments are too large"));
  const Tensor x = zeros_on_gpu(1);
  EXPECT_EQ(run(fill_shared<12288>, 2, 1, floats(x)), "");
  EXPECT_THAT(run(fill_shared<12289>, 1, 1, floats(x)), HasSubstr("too much shared memory"));
}

// Each thread takes its neighbour's number.
__global__ void rotate(float* out, bool waits) {
  __shared__ float tile[kThreads];
  tile[threadIdx.x] = static_cast<float>(threadIdx.x);
  if (waits) __syncthreads();
  out[blockIdx.x * kThreads + threadIdx.x] = tile[(threadIdx.x + 1) % kThreads];
}

TEST_F(KernelFaults, AMissingBarrierReadsPoisonInEveryBlock) {
  const Tensor x = zeros_on_gpu(2 * kThreads);
  ASSERT_EQ(run(rotate, 2, kThreads, floats(x), true), "");
  EXPECT_EQ(values_of(sum(x)), Values{kThreads * (kThreads - 1)});
  ASSERT_EQ(run(rotate, 2, kThreads, floats(x), false), "");
  EXPECT_THAT(values_of(sum(reshape(x, {2, kThreads}), 1)), testing::Each(testing::IsNan()));
}

__global__ void wait_in_part(bool others_wait_too) {
  if (threadIdx.x < 40) {
    __syncthreads();
  } else if (others_wait_too) {
    __syncthreads();
  }
}

__global__ void swap_lanes(float* out, unsigned mask, unsigned lanes) {
  if (threadIdx.x < lanes) out[threadIdx.x] = __shfl_xor_sync(mask, float(threadIdx.x), 2);
}

TEST_F(KernelFaults, ABarrierOrAShuffleThatSomeThreadsMiss) {
  EXPECT_THAT(run(wait_in_part, 1, kThreads, false), HasSubstr("that the others never reach"));
  EXPECT_THAT(run(wait_in_part, 1, kThreads, true), HasSubstr("at another barrier"));
  const Tensor x = zeros_on_gpu(4);
  EXPECT_THAT(run(swap_lanes, 1, 32, floats(x), ~0U, 4U), HasSubstr("others never reach"));
  EXPECT_THAT(run(swap_lanes, 1, 32, floats(x), 7U, 4U), HasSubstr("not in its shuffle's mask"));
  ASSERT_EQ(run(swap_lanes, 1, 32, floats(x), 7U, 3U), "");
  expect_tensor(x, float32, {4}, {2, NAN, 0, 0});
}

__global__ void write_numbers(float* out) {
  out[0] = static_cast<float>(threadIdx.x);
  out[1] = static_cast<float>(blockIdx.x);
}

TEST_F(KernelFaults, ThreadsAndBlocksRunInSeveralOrders) {
  const Tensor x = zeros_on_gpu(2);
  std::set<double> last_threads;
  std::set<double> last_blocks;
  for (int turn = 0; turn < 40; ++turn) {
    ASSERT_EQ(run(write_numbers, 9, kThreads, floats(x)), "");
    last_threads.insert(values_of(x)[0]);
    last_blocks.insert(values_of(x)[1]);
  }
  EXPECT_GE(last_threads.size(), 3U);
  EXPECT_GE(last_blocks.size(), 3U);
}

}  // namespace
}  // namespace opforge::cuda
