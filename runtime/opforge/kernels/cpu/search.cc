// Finds the first extreme of each row in one pass: each block's extreme comes from a fold, and only
// the block that wins is searched.
#include <mutex>

#include "opforge/device/threads.h"
#include "opforge/kernels/cpu/reducer.h"
#include "opforge/kernels/families.h"

namespace opforge {
namespace cpu {
namespace {

struct Candidate {
  uint64_t value;  // Room for one element.
  int64_t index;   // Of the value, or of its block's start.
};

template <class T>
bool beats(const Candidate& one, const Candidate& other, Combiner combiner) {
  const auto value = *reinterpret_cast<const Stored<T>*>(&one.value);
  const auto rival = *reinterpret_cast<const Stored<T>*>(&other.value);
  const bool is_nan = math::isnan(value);
  if (is_nan != math::isnan(rival)) return is_nan;
  if (is_nan || value == rival) return one.index < other.index;
  return (value > rival) == (combiner == Combiner::kMax);
}

struct Search {
  Combiner combiner;
  const Source& values;
  DType type;
  Ints axes;
  int64_t length;
  decltype(&cpu::beats<float>) beats = nullptr;  // For `type`.
};

// One thread's share of the work.
class Searcher {
 public:
  explicit Searcher(const Search& search)
      : search_(search),
        mapper_(nullptr, {&search.values, 1}, {}, search.type, search.values.tensor->shape(),
                search.axes, {traffic_for(search.values.tensor->nbytes(), 0)}) {}

  // Among the elements [begin, end) of a row.
  Candidate best(int64_t row, int64_t begin, int64_t end) {
    const RowsLoop fold = folds_for(search_.combiner, search_.type).rows;
    Mapper::Terms block = {};
    int64_t count = 0;
    const auto read = [&](int64_t at) {
      count = std::min(kFoldBlock, end - at);
      block = mapper_.terms(row * search_.length + at, count, room_);
    };
    Candidate best = {};
    for (int64_t at = begin; at < end; at += kFoldBlock) {
      Candidate own = {{}, at};
      read(at);
      fold(&own.value, block.values, 1, count, block.prefetch);
      if (at == begin || search_.beats(own, best, search_.combiner)) best = own;
    }
    if (best.index + kFoldBlock < end) read(best.index);
    best.index +=
        routines().find[static_cast<int>(search_.type.repr())](block.values, count, &best.value);
    return best;
  }

 private:
  const Search& search_;
  Mapper mapper_;
  alignas(64) char room_[(kFoldBlock + kGranule) * 8];
};

int64_t search_with_all_threads(const Search& search, int64_t row) {
  std::mutex mutex;
  std::optional<Candidate> best;
  parallel_for(search.length, kElementsPerThread, [&](int64_t begin, int64_t end) {
    const Candidate own = Searcher(search).best(row, begin, end);
    const std::lock_guard lock(mutex);
    if (!best || search.beats(own, *best, search.combiner)) best = own;
  });
  return best->index;
}

void search_rows(const Search& search, int64_t* found, int64_t rows) {
  if (rows < num_threads()) {
    for (int64_t row = 0; row < rows; ++row) found[row] = search_with_all_threads(search, row);
    return;
  }
  parallel_for(rows, kElementsPerThread / search.length, [&](int64_t begin, int64_t end) {
    Searcher searcher(search);
    for (int64_t row = begin; row < end; ++row) {
      found[row] = searcher.best(row, 0, search.length).index;
    }
  });
}

}  // namespace
}  // namespace cpu

bool kernels::try_search(Combiner combiner, const Source& values, const Tensor& result) {
  constexpr int64_t kShortestRow = 16;
  const Tensor& x = *values.tensor;
  if (x.device().is_cuda() || x.size() == 0 || !result.is_contiguous()) return false;
  Ints axes;
  Ints reduced;
  for (int64_t axis = 0; axis < std::ssize(x.shape()); ++axis) {
    (result.shape()[axis] == x.shape()[axis] ? axes : reduced).push_back(axis);
  }
  const int64_t length = x.size() / result.size();
  if (length < kShortestRow || x.strides()[reduced.back()] != 1) return false;
  for (const int64_t axis : reduced) axes.push_back(axis);
  cpu::Search search = {combiner, values, compute_type(values.as), axes, length};
  visit_machine_type(search.type.repr(),
                     [&](auto type) { search.beats = cpu::beats<decltype(type)>; });
  cpu::search_rows(search, static_cast<int64_t*>(result.data()), result.size());
  return true;
}

}  // namespace opforge
