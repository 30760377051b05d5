// A plain stand-in for cuBLAS: it checks its arguments as cuBLAS does, and multiplies with loops.
#include <cublas_v2.h>

#include <algorithm>
#include <vector>

#include "emulator.h"
#include "opforge/kernels/functor.h"

struct cublasContext {
  int device = 0;
  cudaStream_t stream = nullptr;
  std::span<char> workspace = {};
};

namespace {

// A batch of column-major matrices, each `rows` by `columns` after any transposition.
struct Matrices {
  const void* data;
  bool is_transposed;
  int64_t leading_dimension;
  int64_t batch_stride;
  int64_t rows;
  int64_t columns;

  bool is_valid() const {
    return batch_stride >= 0 &&
           leading_dimension >= std::max<int64_t>(is_transposed ? columns : rows, 1);
  }

  template <class T>
  T& at(int64_t item, int64_t i, int64_t j) const {
    if (is_transposed) std::swap(i, j);
    T* element =
        static_cast<T*>(const_cast<void*>(data)) + item * batch_stride + i + j * leading_dimension;
    emulator::declare_access(element, sizeof(T));
    return *element;
  }
};

template <class T, class Sum, class Result = T>
void multiply(const Matrices& a, const Matrices& b, const Matrices& c, int64_t item) {
  std::vector<Sum> left;
  for (int64_t p = 0; p < a.columns; ++p) {
    for (int64_t i = 0; i < a.rows; ++i) left.push_back(opforge::widen<Sum>(a.at<T>(item, i, p)));
  }
  for (int64_t j = 0; j < c.columns; ++j) {
    std::vector<Sum> sums(c.rows);
    for (int64_t p = 0; p < a.columns; ++p) {
      const auto factor = opforge::widen<Sum>(b.at<T>(item, p, j));
      for (int64_t i = 0; i < c.rows; ++i) sums[i] += left[p * a.rows + i] * factor;
    }
    for (int64_t i = 0; i < c.rows; ++i)
      c.at<Result>(item, i, j) = opforge::narrow<Result>(sums[i]);
  }
}

auto multiplier_for(cudaDataType type, cudaDataType result) {
  if (type != result) {
    return type == CUDA_R_16F ? multiply<opforge::Float16, float, float>
                              : multiply<opforge::Bfloat16, float, float>;
  }
  if (type == CUDA_R_16F) return multiply<opforge::Float16, float>;
  if (type == CUDA_R_16BF) return multiply<opforge::Bfloat16, float>;
  return type == CUDA_R_32F ? multiply<float, float> : multiply<double, double>;
}

// The stand-in does only what opforge asks for: c = a b.
template <class Sum>
bool is_plain_product(const void* alpha, const void* beta) {
  return *static_cast<const Sum*>(alpha) == 1 && *static_cast<const Sum*>(beta) == 0;
}

}  // namespace

cublasStatus_t cublasCreate_v2(cublasHandle_t* handle) {
  if (emulator::potentially_unsafe_call() != cudaSuccess) return CUBLAS_STATUS_NOT_INITIALIZED;
  *handle = new cublasContext;
  cudaGetDevice(&(*handle)->device);
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetMathMode(cublasHandle_t /*handle*/, cublasMath_t /*mode*/) {
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetStream_v2(cublasHandle_t handle, cudaStream_t stream) {
  *handle = {handle->device, stream};
  return CUBLAS_STATUS_SUCCESS;
}

cublasStatus_t cublasSetWorkspace_v2(cublasHandle_t handle, void* workspace, size_t bytes) {
  if (reinterpret_cast<uintptr_t>(workspace) % 256 != 0) return CUBLAS_STATUS_INVALID_VALUE;
  handle->workspace = {static_cast<char*>(workspace), bytes};
  return CUBLAS_STATUS_SUCCESS;
}

const char* cublasGetStatusString(cublasStatus_t status) {
  if (status == CUBLAS_STATUS_INVALID_VALUE) return "an argument is invalid";
  return cudaGetErrorString(cudaGetLastError());
}

cublasStatus_t cublasGemmStridedBatchedEx_64(
    cublasHandle_t handle, cublasOperation_t a_form, cublasOperation_t b_form, int64_t m, int64_t n,
    int64_t k, const void* alpha, const void* a, cudaDataType a_type, int64_t lda,
    long long a_stride, const void* b, cudaDataType b_type, int64_t ldb, long long b_stride,
    const void* beta, void* c, cudaDataType c_type, int64_t ldc, long long c_stride, int64_t count,
    cublasComputeType_t compute_type, cublasGemmAlgo_t /*algorithm*/) {
  const Matrices left = {a, a_form == CUBLAS_OP_T, lda, a_stride, m, k};
  const Matrices right = {b, b_form == CUBLAS_OP_T, ldb, b_stride, k, n};
  const Matrices result = {c, false, ldc, c_stride, m, n};
  const bool is_double = compute_type == CUBLAS_COMPUTE_64F;
  int device = 0;
  cudaGetDevice(&device);
  if (device != handle->device || !left.is_valid() || !right.is_valid() || !result.is_valid() ||
      a_type != b_type || (a_type != c_type && (c_type != CUDA_R_32F || a_type == CUDA_R_64F)) ||
      is_double != (c_type == CUDA_R_64F) ||
      !(is_double ? is_plain_product<double> : is_plain_product<float>)(alpha, beta)) {
    return CUBLAS_STATUS_INVALID_VALUE;
  }
  const cudaError_t status =
      emulator::queue_library_call(handle->stream, [=, workspace = handle->workspace] {
        if (!workspace.empty()) {
          for (const char* end : {&workspace.front(), &workspace.back()}) {
            emulator::declare_access(end, 1);
          }
        }
        for (int64_t item = 0; item < count; ++item) {
          multiplier_for(a_type, c_type)(left, right, result, item);
        }
      });
  return status == cudaSuccess ? CUBLAS_STATUS_SUCCESS : CUBLAS_STATUS_EXECUTION_FAILED;
}
