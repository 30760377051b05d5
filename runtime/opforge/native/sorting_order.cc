#include "opforge/device/isa.h"
#include "opforge/device/memory.h"
#include "opforge/device/threads.h"
#include "opforge/kernels/families.h"
#include "opforge/native/cpu/sort_network.h"
#include "opforge/native/cuda/backend.h"
#include "opforge/native/native.h"
#include "opforge/native/radix_sort.h"
#include "opforge/native/sort_rows.h"
#include "opforge/native/words.h"
#include "opforge/rules/rules.h"

namespace opforge::native {

OPFORGE_DECLARE_FOR_EACH_ISA(Networks kNetworks[])

namespace {

constexpr int kLongestCounted = 32;
constexpr int kShortestNetwork = 6;
constexpr int64_t kSortedPerThread = 4096;

const Networks& networks() {
  static constexpr const Networks* kByIsa[] = {OPFORGE_FOR_EACH_ISA(kNetworks)};
  return *kByIsa[static_cast<int>(current_isa())];
}

template <class Code>
class RowSorter {
 public:
  explicit RowSorter(const SortJob& job)
      : x_(job.x, job.axis),
        order_(job.order, job.axis),
        key_(job.x.dtype(), job.descending),
        rows_(job.rows()),
        length_(job.length()) {}

  void sort() const {
    if constexpr (sizeof(Code) <= 4) {
      const bool fills_lanes = 2 * rows_ > networks().lanes;
      if (fills_lanes && length_ >= kShortestNetwork && length_ <= kLongestNetwork)
        return sort_in_lanes();
    }
    if (length_ <= kLongestCounted) return sort_short_rows();
    if constexpr (sizeof(Code) <= 4) {
      if (length_ <= UINT32_MAX) return sort_long_rows<uint32_t>();
    }
    sort_long_rows<uint64_t>();
  }

 private:
  void sort_in_lanes() const {
    const int lanes = networks().lanes;
    const auto sort = static_cast<const Network<Code>&>(networks()).sort;
    parallel_for(ceil_div(rows_, lanes), ceil_div(kSortedPerThread, lanes * length_),
                 [&](int64_t begin, int64_t end) {
                   const Tensor room = allocate({network_room(length_, lanes)}, dtype_of<double>());
                   NetworkRows<Code> job = {{},
                                            {},
                                            x_[0].stride,
                                            order_[0].stride,
                                            static_cast<int>(length_),
                                            static_cast<double*>(room.data())};
                   for (int64_t group = begin; group < end; ++group) {
                     for (int lane = 0; lane < lanes; ++lane) {
                       const int64_t row = std::min(group * lanes + lane, rows_ - 1);
                       job.rows[lane] = x_[row].data;
                       job.orders[lane] = order_[row].data;
                     }
                     sort(job, key_);
                   }
                 });
  }

  void sort_short_rows() const {
    parallel_for(rows_, kSortedPerThread / length_, [&](int64_t begin, int64_t end) {
      for (int64_t row = begin; row < end; ++row) sort_by_counting(row);
    });
  }

  void sort_by_counting(int64_t row) const {
    const auto x = x_[row];
    const auto order = order_[row];
    const auto length = static_cast<int>(length_);
    Code keys[kLongestCounted];
    for (int i = 0; i < length; ++i) keys[i] = key_(x[i]);
    for (int i = 0; i < length; ++i) order[place_of(i, length, [&](int j) { return keys[j]; })] = i;
  }

  template <class Word>
  void sort_long_rows() const {
    using Item = typename RadixSort<Word>::Item;
    const int64_t threads =
        std::clamp<int64_t>(rows_ * length_ / kSortedPerThread, 1, num_threads());
    // With few rows, the threads share each one.
    const int64_t workers = 2 * rows_ <= threads ? 1 : std::min(rows_, threads);
    const Tensor scratch = allocate({workers, 2, length_, sizeof(Item)}, dtype_of<uint8_t>());
    parallel_for(workers, 1, [&](int64_t worker, int64_t end) {
      Item* items = static_cast<Item*>(scratch.data()) + worker * 2 * length_;
      for (int64_t row = rows_ * worker / workers; row < rows_ * end / workers; ++row) {
        sort_by_radix<Word>(row, items, /*threaded=*/workers == 1);
      }
    });
  }

  template <class Word>
  void sort_by_radix(int64_t row, typename RadixSort<Word>::Item* items, bool threaded) const {
    const auto x = x_[row];
    const auto order = order_[row];
    const SortKey<Code> key = key_;  // Copies, which the stores below cannot alias.
    const int64_t length = length_;
    for (int64_t i = 0; i < length; ++i) items[i] = {key(x[i]), static_cast<Word>(i)};
    const auto by_key = [](const auto& a, const auto& b) { return a.key < b.key; };
    if (!std::is_sorted(items, items + length, by_key))
      RadixSort<Word>::sort({items, items + length}, items + length, threaded);
    for (int64_t i = 0; i < length; ++i) order[i] = static_cast<int64_t>(items[i].index);
  }

  Rows<const Code> x_;
  Rows<int64_t> order_;
  SortKey<Code> key_;
  int64_t rows_;
  int64_t length_;
};

}  // namespace

void sort_rows(const SortJob& job) {
  if (job.x.size() == 1) return kernels::fill(job.order, 0);
  if constexpr (OPFORGE_WITH_CUDA) {
    if (job.x.device().is_cuda()) return sort_on_gpu(job, job.x.device());
  }
  visit_unsigned(job.x.dtype().bytes(), [&](auto code) { RowSorter<decltype(code)>(job).sort(); });
}

void sorting_order(const Call& call) {
  const Tensor& x = call.input(0);
  Tensor& order = call.output(0);
  give_memory(order);
  if (x.size() == 0) return;
  sort_rows({x, order, normalize_axis(call.attr<int64_t>(0), x.ndim()), call.attr<bool>(1)});
}

}  // namespace opforge::native
