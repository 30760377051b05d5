// cuBLAS is loaded on first use: it maps hundreds of megabytes, and all other ops work without it.
#include <cublas_v2.h>
#include <dlfcn.h>

#include <map>
#include <memory>
#include <mutex>

#include "opforge/core/error.h"
#include "opforge/device/cuda_libraries.h"
#include "opforge/device/memory.h"
#include "opforge/device/queue.h"
#include "opforge/native/cuda/backend.h"
#include "opforge/native/cuda/gemm_plan.h"

namespace opforge::native {
namespace {

// What cuBLAS recommends for the largest GPUs, and the alignment that it demands.
constexpr size_t kWorkspaceBytes = size_t{32} << 20;
constexpr size_t kWorkspaceAlignment = 256;

void* open_library() {
  const std::string name = text("libcublas.so.", CUBLAS_VER_MAJOR);
  if (void* library = open_cuda_library("cublas", name)) return library;
  fail<DeviceError>("cannot load cuBLAS: add the folder of ", name, " to LD_LIBRARY_PATH (",
                    dlerror(), ")");
}

void* find_symbol(void* library, const char* name) {
  void* symbol = dlsym(library, name);
  if (symbol == nullptr) fail<DeviceError>("cuBLAS is too old: it lacks ", name);
  return symbol;
}

#define OPFORGE_FIND(name) reinterpret_cast<decltype(&(name))>(find_symbol(library, #name))

struct Api {
  void* library = open_library();
  decltype(&cublasCreate_v2) create = OPFORGE_FIND(cublasCreate_v2);
  decltype(&cublasSetMathMode) set_math_mode = OPFORGE_FIND(cublasSetMathMode);
  decltype(&cublasSetStream_v2) set_stream = OPFORGE_FIND(cublasSetStream_v2);
  decltype(&cublasSetWorkspace_v2) set_workspace = OPFORGE_FIND(cublasSetWorkspace_v2);
  decltype(&cublasGetStatusString) status_text = OPFORGE_FIND(cublasGetStatusString);
  decltype(&cublasGemmStridedBatchedEx_64) gemm = OPFORGE_FIND(cublasGemmStridedBatchedEx_64);
};

const Api& api() {
  static const Api instance;
  return instance;
}

void check(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_SUCCESS) return;
  if (status == CUBLAS_STATUS_ALLOC_FAILED) fail<MemoryError>("cuBLAS is out of memory");
  fail<DeviceError>("cuBLAS failed: ", api().status_text(status));
}

// One for each GPU. The stream is part of its state, so threads take turns to queue their work.
struct Handle {
  Handle() {
    check(api().create(&handle));
    // The default mode has no TF32, but would let partial sums be rounded to float16.
    check(api().set_math_mode(handle, CUBLAS_MATH_DISALLOW_REDUCED_PRECISION_REDUCTION));
  }

  cublasHandle_t handle = nullptr;
  std::mutex mutex;
};

// The GPU must be current. Handles are never destroyed: at exit the driver may have gone first.
Handle& handle_of(Device device) {
  static std::mutex mutex;
  static auto* handles = new std::map<int, Handle>;
  const std::lock_guard lock(mutex);
  return (*handles)[device.index];
}

cudaDataType data_type(DType dtype) {
  if (dtype.repr() == Repr::kFloat16) return CUDA_R_16F;
  if (dtype.repr() == Repr::kBfloat16) return CUDA_R_16BF;
  return dtype.repr() == Repr::kFloat32 ? CUDA_R_32F : CUDA_R_64F;
}

// `Sum` is the type of the sums, and so of the two factors.
template <class Sum>
void gemm(cublasHandle_t handle, const GemmCall& call, cudaDataType type, cudaDataType result) {
  const Sum one = 1;
  const Sum zero = 0;
  const auto form = [](const GemmOperand& x) { return x.transposed ? CUBLAS_OP_T : CUBLAS_OP_N; };
  const auto& [m, n, k, count, a, b, c] = call;
  check(api().gemm(handle, form(a), form(b), m, n, k, &one,                   //
                   a.data, type, a.leading_dimension, a.batch_stride,         //
                   b.data, type, b.leading_dimension, b.batch_stride, &zero,  //
                   c.data, result, c.leading_dimension, c.batch_stride, count,
                   sizeof(Sum) == 4 ? CUBLAS_COMPUTE_32F : CUBLAS_COMPUTE_64F,
                   CUBLAS_GEMM_DEFAULT));
}

}  // namespace

void multiply_with_cublas(const Products& products, Device device) {
  const Queue queue(device);
  // A workspace for each call, so that streams which share the handle share no memory.
  size_t room = kWorkspaceBytes + kWorkspaceAlignment;
  const Tensor scratch = allocate({static_cast<int64_t>(room)}, dtype_of<uint8_t>(), device);
  void* workspace = scratch.data();
  std::align(kWorkspaceAlignment, kWorkspaceBytes, workspace, room);

  Handle& shared = handle_of(device);
  const std::lock_guard lock(shared.mutex);
  // In this order: setting the stream resets the workspace.
  check(api().set_stream(shared.handle, static_cast<cudaStream_t>(queue.stream())));
  check(api().set_workspace(shared.handle, workspace, kWorkspaceBytes));
  const cudaDataType type = data_type(products.dtype);
  const auto run = type == CUDA_R_64F ? gemm<double> : gemm<float>;
  const cudaDataType result = products.first.y.element_bytes == 4 ? CUDA_R_32F : type;
  plan_gemm(products, [&](const GemmCall& call) { run(shared.handle, call, type, result); });
}

}  // namespace opforge::native
