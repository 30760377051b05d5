// Sorts rows with grids and one flat radix sort. This is the only user of CUB, which is slow to
// compile: its sort exists for two key types and no more.
#include <bit>
#include <climits>
#include <cub/device/device_radix_sort.cuh>

#include "opforge/core/error.h"
#include "opforge/device/memory.h"
#include "opforge/device/queue.h"
#include "opforge/kernels/cuda/grid.cuh"
#include "opforge/native/cuda/backend.h"
#include "opforge/native/cuda/sort_threads.h"
#include "opforge/native/words.h"

namespace opforge::native {
namespace {

constexpr int64_t kLongestCountedOnGpu = 128;

// A radix sort goes back and forth between two buffers, and leaves its result in `current`.
template <class T>
struct Buffers {
  Buffers(int64_t count, Device device)
      : current(allocate({count}, dtype_of<T>(), device)),
        spare(allocate({count}, dtype_of<T>(), device)) {}

  T* data() const { return static_cast<T*>(current.data()); }

  cub::DoubleBuffer<T> for_cub() const { return {data(), static_cast<T*>(spare.data())}; }

  void follow(const cub::DoubleBuffer<T>& sorted) {
    if (sorted.selector != 0) std::swap(current, spare);
  }

  Tensor current;
  Tensor spare;
};

// It is stable.
template <class Key>
void sort_pairs(const Queue& queue, Buffers<Key>& keys, Buffers<uint32_t>& values, int count,
                int key_bits) {
  cub::DoubleBuffer<Key> cub_keys = keys.for_cub();
  cub::DoubleBuffer<uint32_t> cub_values = values.for_cub();
  size_t bytes = 0;
  const auto sort = [&](void* scratch) {
    queue.check(cub::DeviceRadixSort::SortPairs(scratch, bytes, cub_keys, cub_values, count, 0,
                                                key_bits,
                                                static_cast<cudaStream_t>(queue.stream())));
  };
  sort(nullptr);  // Without scratch, it only says how much it needs.
  const auto size = std::max<int64_t>(static_cast<int64_t>(bytes), 1);
  const Tensor scratch = allocate({size}, dtype_of<uint8_t>(), keys.current.device());
  sort(scratch.data());
  keys.follow(cub_keys);
  values.follow(cub_values);
}

template <class Code>
class SortPlan {
 public:
  SortPlan(const SortJob& job, Device device)
      : job_(job),
        queue_(device),
        x_(job.x, job.axis),
        order_(job.order, job.axis),
        key_(job.x.dtype(), job.descending) {}

  void run(int64_t most_at_once) {
    const int64_t length = job_.length();
    if (length <= kLongestCountedOnGpu) {
      return launch(group(0, job_.rows()), PlaceByCounting<Code>{x_, order_, key_});
    }
    if (length > INT_MAX) {
      fail<ValueError>("on CUDA the axis may have at most ", INT_MAX, " elements, not ", length);
    }
    const int64_t rows = std::max<int64_t>(most_at_once / length, 1);
    for (int64_t row = 0; row < job_.rows(); row += rows) {
      sort_rows(row, std::min(rows, job_.rows() - row));
    }
  }

 private:
  static constexpr int kCodeBits = 8 * sizeof(Code);

  RowGroup group(int64_t first_row, int64_t rows) const {
    return {first_row, rows * job_.length(), Divisor(job_.length())};
  }

  template <class Step>
  void launch(const RowGroup& rows, const Step& step) {
    queue_.check(cuda::launch_grid(EachPosition<Step>{rows, step}, queue_.target()));
  }

  void sort_rows(int64_t first_row, int64_t count) {
    const RowGroup rows = group(first_row, count);
    const int row_bits = std::bit_width(static_cast<uint64_t>(count - 1));
    Buffers<uint32_t> positions(rows.count, job_.x.device());
    if constexpr (kCodeBits == 64) {
      sort_by_key<uint64_t>(rows, positions, kCodeBits);
      if (row_bits > 0) sort_by_row(rows, positions, row_bits);
    } else if (kCodeBits + row_bits <= 32) {
      sort_by_key<uint32_t>(rows, positions, kCodeBits + row_bits);
    } else {
      sort_by_key<uint64_t>(rows, positions, kCodeBits + row_bits);
    }
    launch(rows, WriteOrder{positions.data(), order_});
  }

  template <class Key>
  void sort_by_key(const RowGroup& rows, Buffers<uint32_t>& positions, int key_bits) {
    Buffers<Key> keys(rows.count, job_.x.device());
    launch(rows, WriteKeys<Code, Key>{x_, key_, keys.data(), positions.data()});
    sort_pairs(queue_, keys, positions, static_cast<int>(rows.count), key_bits);
  }

  void sort_by_row(const RowGroup& rows, Buffers<uint32_t>& positions, int row_bits) {
    Buffers<uint32_t> keys(rows.count, job_.x.device());
    launch(rows, WriteRowKeys{positions.data(), keys.data()});
    sort_pairs(queue_, keys, positions, static_cast<int>(rows.count), row_bits);
  }

  const SortJob& job_;
  Queue queue_;
  Rows<const Code> x_;
  Rows<int64_t> order_;
  SortKey<Code> key_;
};

}  // namespace

void sort_on_gpu(const SortJob& job, Device device, int64_t most_at_once) {
  visit_unsigned(job.x.dtype().bytes(),
                 [&](auto code) { SortPlan<decltype(code)>(job, device).run(most_at_once); });
}

}  // namespace opforge::native
