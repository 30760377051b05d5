#include "opforge/native/blas_calls.h"

#include <cblas.h>

#include <mutex>

#if OPFORGE_SCIPY_OPENBLAS
#define OPFORGE_BLAS(name) scipy_##name
#else
#define OPFORGE_BLAS(name) name
#endif

// Weak, because they are null in any BLAS but OpenBLAS.
// NOLINTBEGIN(readability-redundant-declaration)
extern "C" {
__attribute__((weak)) int OPFORGE_BLAS(openblas_get_parallel)();
__attribute__((weak)) int OPFORGE_BLAS(openblas_get_num_threads)();
__attribute__((weak)) void OPFORGE_BLAS(openblas_set_num_threads)(int);
}
// NOLINTEND(readability-redundant-declaration)

namespace opforge::native {
namespace {

// gemm adds its terms in blocks. dot and gemv may not, so their error grows with the length.
constexpr int64_t kLongestRun = 1 << 14;

template <class T>
struct Blas;

template <>
struct Blas<float> {
  static constexpr auto kDot = OPFORGE_BLAS(cblas_sdot);
  static constexpr auto kGemv = OPFORGE_BLAS(cblas_sgemv);
  static constexpr auto kGemm = OPFORGE_BLAS(cblas_sgemm);
};

template <>
struct Blas<double> {
  static constexpr auto kDot = OPFORGE_BLAS(cblas_ddot);
  static constexpr auto kGemv = OPFORGE_BLAS(cblas_dgemv);
  static constexpr auto kGemm = OPFORGE_BLAS(cblas_dgemm);
};

// Between the elements of a matrix of one column.
int step(const Matrix& vector) {
  return vector.rows == 1 ? 1 : static_cast<int>(vector.row_stride);
}

template <class T>
void blas_dot(const Product& product, bool adds) {
  T& y = *product.y.at<T>(0, 0);
  double sum = adds ? y : 0;
  for (int64_t begin = 0; begin < product.k(); begin += kLongestRun) {
    const auto [a, b, _] = product.term_range(begin, std::min(begin + kLongestRun, product.k()));
    sum += Blas<T>::kDot(b.rows, a.template at<T>(0, 0), step(a.transposed()),
                         b.template at<T>(0, 0), step(b));
  }
  y = static_cast<T>(sum);
}

// Some versions scale y by a beta of 0, which keeps any NaN that its memory held. So it is cleared.
template <class T>
void gemv(const Product& product, bool adds) {
  const auto& [a, b, y] = product;
  for (int64_t i = 0; i < y.rows && !adds; ++i) *y.at<T>(i, 0) = 0;
  Blas<T>::kGemv(a.is_row_major() ? CblasRowMajor : CblasColMajor, CblasNoTrans, a.rows, a.columns,
                 1, a.at<T>(0, 0), a.leading_dimension(), b.at<T>(0, 0), step(b), 1, y.at<T>(0, 0),
                 step(y));
}

template <class T>
void gemm(const Product& product, bool adds) {
  const auto& [a, b, y] = product;
  const auto form = [](const Matrix& x) { return x.is_row_major() ? CblasNoTrans : CblasTrans; };
  Blas<T>::kGemm(CblasRowMajor, form(a), form(b), y.rows, y.columns, a.columns, 1, a.at<T>(0, 0),
                 a.leading_dimension(), b.at<T>(0, 0), b.leading_dimension(), adds ? 1 : 0,
                 y.at<T>(0, 0), y.leading_dimension());
}

template <class T>
void multiply(const Product& product, bool adds) {
  if (product.m() == 1 && product.n() == 1) return blas_dot<T>(product, adds);
  if (product.k() <= kLongestRun) {
    if (product.n() == 1) return gemv<T>(product, adds);
    if (product.m() == 1) return gemv<T>(product.transposed(), adds);
  }
  gemm<T>(product.y.is_row_major() ? product : product.transposed(), adds);
}

// An OpenMP build has no pool of its own, and its setting would be OpenMP's, and so opforge's.
bool has_own_threads() {
  constexpr int kPthreads = 1;
  return OPFORGE_BLAS(openblas_get_parallel) != nullptr &&
         OPFORGE_BLAS(openblas_get_parallel)() == kPthreads;
}

std::mutex serial_mutex;
int serial_users = 0;
int host_threads = 1;

}  // namespace

void call_blas(const Product& product, bool adds) {
  if (product.y.element_bytes == sizeof(float)) return multiply<float>(product, adds);
  multiply<double>(product, adds);
}

SerialBlas::SerialBlas() {
  if (!has_own_threads()) return;
  const std::lock_guard lock(serial_mutex);
  if (serial_users++ > 0) return;
  host_threads = OPFORGE_BLAS(openblas_get_num_threads)();
  if (host_threads > 1) OPFORGE_BLAS(openblas_set_num_threads)(1);
}

SerialBlas::~SerialBlas() {
  if (!has_own_threads()) return;
  const std::lock_guard lock(serial_mutex);
  if (--serial_users == 0 && host_threads > 1) OPFORGE_BLAS(openblas_set_num_threads)(host_threads);
}

}  // namespace opforge::native
