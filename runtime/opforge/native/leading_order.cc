#include "opforge/core/views.h"
#include "opforge/device/memory.h"
#include "opforge/device/threads.h"
#include "opforge/kernels/families.h"
#include "opforge/native/cpu/flags.h"
#include "opforge/native/native.h"
#include "opforge/native/selection.h"
#include "opforge/native/sort_rows.h"
#include "opforge/native/words.h"
#include "opforge/rules/rules.h"

namespace opforge::native {
namespace {

constexpr int64_t kElementsPerThread = 16384;
constexpr int64_t kLongestSorted = 16;  // So few are sorted without a branch, which is faster.
// Rows that are not contiguous share cache lines with their neighbours, so they go side by side.
constexpr int64_t kMostRowsAtOnce = 16;

// The job's `order` is shorter than its rows, which have fewer than 2^32 elements.
template <class Code>
class RowSelector {
 public:
  explicit RowSelector(const SortJob& job)
      : x_(job.x, job.axis),
        order_(job.order, job.axis),
        key_(job.x.dtype(), job.descending),
        rows_(job.rows()),
        length_(job.length()),
        k_(job.order.shape()[job.axis]),
        at_once_(job.x.strides()[job.axis] == 1 ? 1 : std::min(rows_, kMostRowsAtOnce)) {}

  void select() const {
    const int64_t workers = std::clamp<int64_t>(rows_ * length_ / kElementsPerThread, 1,
                                                std::min<int64_t>(rows_, num_threads()));
    const int64_t room = at_once_ * Selection<Word>::room_for(k_) + kItemsApart;
    const Tensor scratch = allocate({workers, room, sizeof(Item)}, dtype_of<uint8_t>());
    parallel_for(workers, 1, [&](int64_t worker, int64_t end) {
      Item* memory = static_cast<Item*>(scratch.data()) + worker * room;
      const int64_t last = rows_ * end / workers;
      for (int64_t row = rows_ * worker / workers; row < last; row += at_once_) {
        select_rows(row, std::min(at_once_, last - row), memory);
      }
    });
  }

 private:
  using Word = std::conditional_t<sizeof(Code) == 8, uint64_t, uint32_t>;
  using Item = typename Selection<Word>::Item;
  using Row = typename Rows<const Code>::Row;

  static constexpr int64_t kItemsApart = 16;  // Threads must not write to one cache line.

  void select_rows(int64_t first, int64_t count, Item* memory) const {
    Selection<Word> selections[kMostRowsAtOnce];
    Row rows[kMostRowsAtOnce];
    for (int64_t r = 0; r < count; ++r) {
      rows[r] = x_[first + r];
      selections[r] = {memory + r * Selection<Word>::room_for(k_), k_};
      selections[r].start([&](int64_t i) { return key_(rows[r][i]); });
    }
    for (int64_t begin = k_; begin < length_; begin += kWordFlags) {
      for (int64_t r = 0; r < count; ++r) offer_block(rows[r], begin, selections[r]);
    }
    for (int64_t r = 0; r < count; ++r) {
      const auto order = order_[first + r];
      int64_t place = 0;
      for (const Item& item : selections[r].finish()) order[place++] = item.index;
    }
  }

  void offer_block(Row row, int64_t begin, Selection<Word>& selection) const {
    const int64_t count = std::min(kWordFlags, length_ - begin);
    Code gathered[kWordFlags];
    for (int64_t i = 0; row.stride != 1 && i < count; ++i) gathered[i] = row[begin + i];
    const Code* codes = row.stride == 1 ? &row[begin] : gathered;
    uint64_t passes = loop_.below(codes, count, key_, static_cast<Code>(selection.bar()));
    if (passes == ~uint64_t{0} && 2 * k_ <= kWordFlags) {
      // The row improves as it goes on. The block's last k leave most of the others no chance.
      Code worst = 0;
      for (int64_t i = count - k_; i < count; ++i) worst = std::max(worst, key_(codes[i]));
      passes = loop_.below(codes, count, key_, worst + 1);
    }
    for (; passes != 0; passes &= passes - 1) {
      const int i = std::countr_zero(passes);
      selection.offer({key_(codes[i]), static_cast<Word>(begin + i)});
    }
  }

  const KeyLoop<Code>& loop_ = flag_loops();
  Rows<const Code> x_;
  Rows<int64_t> order_;
  SortKey<Code> key_;
  int64_t rows_;
  int64_t length_;
  int64_t k_;
  int64_t at_once_;
};

}  // namespace

void leading_order(const Call& call) {
  const Tensor& x = call.input(0);
  Tensor& order = call.output(0);
  give_memory(order);
  if (order.size() == 0) return;
  const int axis = normalize_axis(call.attr<int64_t>(1), x.ndim());
  const bool descending = call.attr<bool>(2);
  const int64_t k = order.shape()[axis];
  const int64_t length = x.shape()[axis];
  if (!call.device.is_cuda() && length > kLongestSorted && 2 * k <= length &&
      length <= UINT32_MAX) {
    const SortJob job = {x, order, axis, descending};
    return visit_unsigned(x.dtype().bytes(),
                          [&](auto code) { RowSelector<decltype(code)>(job).select(); });
  }
  const Tensor whole = allocate(x.shape(), order.dtype(), call.device);
  sort_rows({x, whole, axis, descending});
  kernels::copy(order, views::slice(whole, axis, 0, k));
}

}  // namespace opforge::native
