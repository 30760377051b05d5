// Shares a nest's tasks among threads, and converts the operands that its loops cannot read as they
// are.
#include <bit>
#include <cstring>
#include <deque>

#include "opforge/device/threads.h"
#include "opforge/kernels/cpu/nest_tasks.h"
#include "opforge/kernels/cpu/staging.h"
#include "opforge/kernels/jobs.h"
#include "opforge/kernels/nests.h"

namespace opforge::cpu {

class Stager {
 public:
  Stager(const Tensor& tensor, DType type)
      : data(static_cast<char*>(tensor.data())), bytes(tensor.dtype().bytes()) {
    const bool is_plain = tensor.dtype().repr() == type.repr();
    in.append(is_plain ? type : tensor.dtype(), type);
    out.append(type, is_plain ? type : tensor.dtype());
  }

  char* data;
  int64_t bytes;
  Conversion in;
  Conversion out;
};

namespace {

static_assert(kNestLanes <= kBlock, "A run's values must fit a Buffer.");

constexpr double kWorkOfAThread = 100'000;  // Operations.
constexpr int64_t kFewestLanes = 16;
constexpr int64_t kRowsInCache = 8192;  // Elements of a block's rows, which several loops may read.
constexpr int64_t kTurnsOfAWorker = 16;

template <class Visit>
void visit_word(int64_t bytes, Visit visit) {
  if (bytes <= 2) return bytes == 1 ? visit(uint8_t{}) : visit(uint16_t{});
  return bytes == 4 ? visit(uint32_t{}) : visit(uint64_t{});
}

// A conversion takes whole granules, so what follows the values must be readable.
void finish_loading(const Stager& stager, void* to, char* raw, int count) {
  std::memset(raw + count * stager.bytes, 0, (padded(count) - count) * stager.bytes);
  stager.in.run(to, raw, count);
}

// How the tasks of one nest are cut.
struct Split {
  Split(const NestShape& nest, int threads) : extents(nest.extents) {
    const int64_t others = element_count({extents.begin(), extents.end() - nest.has_lanes});
    const int64_t points = element_count(extents);
    const double wanted = nest.work * static_cast<double>(points) / kWorkOfAThread;
    workers = static_cast<int>(std::clamp<double>(wanted, 1, threads));
    if (nest.has_lanes) {
      // Parts keep the rows whole, so that finding a row's place is not done twice.
      const int sharers = nest.has_parts ? 1 : workers;
      const int64_t fair = ceil_div(extents.back(), ceil_div(sharers, others));
      const int64_t most = std::clamp<int64_t>(kRowsInCache / nest.width, 1, kNestLanes);
      const int64_t blocks = ceil_div(extents.back(), std::min(fair, most));
      const int64_t even = ceil_div(
          extents.back(), others < sharers * 4 ? ceil_div(blocks, sharers) * sharers : blocks);
      lanes = static_cast<int>(std::min(ceil_div(even, kFewestLanes) * kFewestLanes, most));
      extents.back() = ceil_div(extents.back(), lanes);
    }
    // So few tasks would be shared unevenly.
    const auto are_few = [&] { return element_count(extents) * parts <= workers * 2; };
    while (nest.has_parts && parts * 2 <= workers && are_few()) parts *= 2;
    if (nest.has_parts) {
      extents.push_back(parts);
      std::rotate(extents.begin(), extents.end() - 1, extents.end());
    }
    count = element_count(extents);
    workers = static_cast<int>(std::min<int64_t>(workers, count));
  }

  Ints extents;
  int64_t count = 0;
  int workers = 1;
  int lanes = 1;
  int parts = 1;
};

// Uneven tasks are dealt out in turns. The others go in one range to each worker, as a map's do.
void run_tasks(const NestJob& job, NestLoop loop, NestTasks tasks, const Split& split,
               bool is_uneven) {
  const int64_t turns = std::min(split.count, split.workers * (is_uneven ? kTurnsOfAWorker : 1));
  const auto edge = [&](int64_t turn) {
    return split.count / turns * turn + std::min(turn, split.count % turns);
  };
  parallel_for(split.workers, 1, [&](int64_t first, int64_t stop) {
    NestTasks own = tasks;
    for (own.worker = static_cast<int>(first); own.worker < stop; ++own.worker) {
      for (int64_t turn = own.worker; turn < turns; turn += split.workers) {
        own.begin = edge(turn);
        own.end = edge(turn + 1);
        loop(job.kernel.constants, own);
      }
    }
  });
}

}  // namespace

void load_lanes(const Stager& stager, void* to, int64_t offset, int64_t step, int count) {
  const char* first = stager.data + offset * stager.bytes;
  if (step == 1 && count % kGranule == 0) return stager.in.run(to, first, count);
  Buffer raw;
  const GatherLoop gather =
      routines().gather[std::countr_zero(static_cast<uint64_t>(stager.bytes))];
  gather(stager.in.empty() ? to : raw.bytes, first, {count, step, 1, 0});
  if (!stager.in.empty()) finish_loading(stager, to, raw.bytes, count);
}

void gather_lanes(const Stager& stager, void* to, const int64_t* offsets, int count) {
  Buffer raw;
  visit_word(stager.bytes, [&]<class Word>(Word zero) {
    auto* words = static_cast<Word*>(stager.in.empty() ? to : raw.bytes);
    const auto* data = reinterpret_cast<const Word*>(stager.data);
    for (int k = 0; k < count; ++k) words[k] = offsets[k] == kNowhere ? zero : data[offsets[k]];
  });
  if (!stager.in.empty()) finish_loading(stager, to, raw.bytes, count);
}

void store_lanes(const Stager& stager, const void* from, int64_t offset, int64_t step, int count) {
  char* first = stager.data + offset * stager.bytes;
  if (step == 1 && count % kGranule == 0) return stager.out.run(first, from, count);
  Buffer raw;
  stager.out.run(raw.bytes, from, count);
  visit_word(stager.bytes, [&]<class Word>(Word /*type*/) {
    const auto* words = static_cast<const Word*>(stager.out.empty() ? from : raw.bytes);
    // NOLINTNEXTLINE(clang-analyzer-core.uninitialized.Assign): the conversion has filled them.
    for (int k = 0; k < count; ++k) reinterpret_cast<Word*>(first)[k * step] = words[k];
  });
}

void run(const NestJob& job) {
  const int threads = num_threads();
  const NestOperands operands(job,
                              [&](const NestShape& nest) { return Split(nest, threads).workers; });
  std::deque<Stager> stagers;
  SmallVector<const Stager*, 8> addresses;
  for (size_t k = 0; k < operands.tensors.size(); ++k) {
    addresses.push_back(
        &stagers.emplace_back(operands.tensors[k], machine_dtype(job.kernel.types()[k])));
  }
  bool has_started = false;
  for (int index = 0; index < std::ssize(job.nests); ++index) {
    const NestShape& nest = job.nests[index];
    // The checks come first, so a bad index leaves every output as it was.
    if (!nest.is_check && !std::exchange(has_started, true)) job.start_arrays();
    if (!nest.has_tasks()) continue;
    const Split split(nest, threads);
    const NestTasks tasks = {operands.described.data(),
                             addresses.data(),
                             job.sites,
                             operands.batch.data(),
                             static_cast<int>(operands.batch.size()),
                             index,
                             split.extents.data(),
                             split.lanes,
                             split.parts};
    const auto loop = job.kernel.kernel.loop<NestLoop>(current_isa(), job.kernel.variant);
    run_tasks(job, loop, tasks, split, nest.is_uneven);
  }
  if (!has_started) job.start_arrays();
}

}  // namespace opforge::cpu
