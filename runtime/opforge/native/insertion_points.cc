#include "opforge/device/memory.h"
#include "opforge/device/threads.h"
#include "opforge/kernels/families.h"
#include "opforge/native/cuda/backend.h"
#include "opforge/native/native.h"
#include "opforge/native/search.h"
#include "opforge/native/words.h"
#include "opforge/rules/rules.h"

namespace opforge::native {
namespace {

constexpr int kSearchesAtOnce = 8;
constexpr int64_t kSearchesPerThread = 2048;

template <class Code, class KeyAt>
void search_all(const Search<Code>& search, int64_t count, KeyAt sorted_key) {
  parallel_for(count, kSearchesPerThread, [&](int64_t begin, int64_t end) {
    const Search<Code> own = search;  // Copies, which the stores cannot alias.
    const KeyAt own_key = sorted_key;
    for (; begin + kSearchesAtOnce <= end; begin += kSearchesAtOnce)
      own.template find<kSearchesAtOnce>(begin, own_key);
    for (; begin < end; ++begin) own.template find<1>(begin, own_key);
  });
}

// Where there are many values, it pays to work out each sorted element's key only once.
template <class Code>
void search_on_cpu(const SearchJob& job) {
  const Search<Code> search(job);
  const int64_t length = job.sorted.size();
  if (job.values.size() < length) return search_all(search, job.values.size(), search);
  const Tensor scratch = allocate({length}, dtype_of<Code>());
  auto* keys = static_cast<Code*>(scratch.data());
  for (int64_t i = 0; i < length; ++i) keys[i] = search(i);
  search_all(search, job.values.size(), [keys](int64_t i) { return keys[i]; });
}

void search(const SearchJob& job, Device device) {
  if constexpr (OPFORGE_WITH_CUDA) {
    if (device.is_cuda()) return search_on_gpu(job, device);
  }
  visit_unsigned(job.values.dtype().bytes(),
                 [&](auto code) { search_on_cpu<decltype(code)>(job); });
}

}  // namespace

void insertion_points(const Call& call) {
  Tensor& y = call.output(0);
  give_memory(y);
  if (y.size() == 0) return;
  const DType dtype = call.types[0];
  const Tensor& x1 = call.input(0);
  const Tensor& x2 = call.input(1);
  const Tensor sorted = x1.dtype() == dtype ? x1 : kernels::dense_copy(x1, dtype);
  const Tensor values =
      x2.dtype() == dtype && x2.is_contiguous() ? x2 : kernels::dense_copy(x2, dtype);
  const Tensor points = y.is_contiguous() ? y : allocate(y.shape(), y.dtype(), y.device());
  search({sorted, values, points, call.attr<std::string_view>(0) == "right"}, call.device);
  if (!y.is_contiguous()) kernels::copy(y, points);
}

}  // namespace opforge::native
