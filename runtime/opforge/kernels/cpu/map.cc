// The map family's driver.
#include <cstring>

#include "opforge/device/threads.h"
#include "opforge/kernels/cpu/mapper.h"
#include "opforge/kernels/cpu/strips.h"
#include "opforge/kernels/jobs.h"

namespace opforge::cpu {
namespace {

// Whether the loop can run on every operand where it lies. An input may also be a single element.
inline bool are_plain_arrays(const MapJob& job, const ChosenLoop& loop) {
  size_t operand = 0;
  const auto is_plain = [&, size = job.leader.size()](const Tensor& tensor) {
    return tensor.is_contiguous() && (tensor.size() == size || tensor.size() == 1) &&
           tensor.dtype().repr() == loop.repr(operand++);
  };
  for (const Source& source : job.sources) {
    if (!is_plain(*source.tensor) || !source.is_as_stored()) return false;
  }
  for (const Tensor* sink : job.sinks) {
    if (sink == nullptr || !is_plain(*sink)) return false;
  }
  return true;
}

char* address(const Tensor& tensor, int64_t position) {
  return static_cast<char*>(tensor.data()) + position * tensor.dtype().bytes();
}

template <class Word>
void repeat_word(void* to, const void* element, int64_t count) {
  std::fill_n(static_cast<Word*>(to), count, *static_cast<const Word*>(element));
}

void repeat(void* to, const void* element, int64_t width, int64_t count) {
  if (width == 4) return repeat_word<uint32_t>(to, element, count);
  if (width == 8) return repeat_word<uint64_t>(to, element, count);
  (width == 2 ? repeat_word<uint16_t> : repeat_word<uint8_t>)(to, element, count);
}

// Fewer than a granule of elements of plain arrays, through padded copies.
__attribute__((always_inline)) inline void run_tail(const MapJob& job, const ChosenLoop& loop,
                                                    int64_t begin, int64_t count) {
  alignas(64) char copies[kMaxOperands][kGranule * 8];
  void* operands[kMaxOperands];
  void** operand = operands;
  auto* copy = copies;
  for (const Source& source : job.sources) {
    const int64_t width = source.tensor->dtype().bytes();
    // Leftover bytes could be denormals, on which arithmetic is slow.
    *operand = std::memset(copy++, 0, kGranule * width);
    if (source.tensor->size() == job.leader.size()) {
      std::memcpy(*operand++, address(*source.tensor, begin), count * width);
    } else {
      repeat(*operand++, source.tensor->data(), width, count);
    }
  }
  for (size_t k = 0; k < job.sinks.size(); ++k) operand[k] = copy + k;
  loop(operands, kGranule);
  for (const Tensor* sink : job.sinks) {
    std::memcpy(address(*sink, begin), copy++, count * sink->dtype().bytes());
  }
}

void run_arrays(const MapJob& job, const ChosenLoop& loop, int64_t begin, int64_t end,
                bool prefetch) {
  void* operands[kMaxOperands];
  alignas(64) char granules[kMaxOperands][kGranule * 8];
  Pace pace = {.distance = kPrefetchDistance};
  size_t k = 0;
  for (const Source& source : job.sources) {
    const Tensor& x = *source.tensor;
    if (x.size() == 1) {
      repeat(granules[k], x.data(), x.dtype().bytes(), kGranule);
      pace.repeated |= 1U << k;
    }
    operands[k] = x.size() == 1 ? granules[k] : address(x, begin);
    ++k;
  }
  for (const Tensor* sink : job.sinks) operands[k++] = address(*sink, begin);
  pace.prefetched = prefetch ? ~pace.repeated : 0;
  const int64_t tail = (end - begin) % kGranule;
  loop(operands, end - tail - begin, pace);
  if (tail > 0) run_tail(job, loop, end - tail, tail);
}

void run_staged(const MapJob& job, Traffic traffic, int64_t begin, int64_t end) {
  for_each_strip(job, begin, end, [traffic](const MapJob& strip, int64_t first, int64_t last) {
    const Shape& elements = strip.leader.shape();
    const Ints axes = memory_order(strip.leader, elements.size());
    Mapper(strip.kernel, strip.sources, strip.sinks, {}, elements, axes, {traffic})
        .run(first, last);
  });
}

// Calls body(traffic, begin, end) on each thread, for whole blocks of the elements.
template <class Body>
__attribute__((noinline)) void share_out(const MapJob& job, Body body) {
  const int64_t count = job.leader.size();
  const Traffic traffic = traffic_for(job.sources, job.sinks);
  const int64_t grain = elements_per_thread(job.kernel) / kBlock;
  parallel_for(ceil_div(count, kBlock), grain, [&](int64_t first, int64_t last) {
    body(traffic, first * kBlock, std::min(last * kBlock, count));
    finish_traffic(traffic);
  });
}

}  // namespace

void run(const MapJob& job) {
  if (job.kernel == nullptr) {
    return share_out(job, [&](Traffic traffic, int64_t begin, int64_t end) {
      run_staged(job, traffic, begin, end);
    });
  }
  // A few elements do not repay the lower clock of AVX-512, and AVX2 gives the same bits. That
  // is not worth compiling a second loop for.
  const bool tiny = job.leader.size() < kGranule;
  const bool spares_clock = tiny && job.kernel->kernel.loader == nullptr;
  const Isa isa = spares_clock ? std::min(current_isa(), Isa::kAvx2) : current_isa();
  const ChosenLoop loop(*job.kernel, job.sources, job.sinks, isa);
  const bool plain = are_plain_arrays(job, loop);
  if (plain && tiny) return run_tail(job, loop, 0, job.leader.size());
  if (plain && job.leader.size() <= kBlock) {
    return run_arrays(job, loop, 0, job.leader.size(), false);
  }
  share_out(job, [&](Traffic traffic, int64_t begin, int64_t end) {
    if (plain && traffic != Traffic::kStream) {
      return run_arrays(job, loop, begin, end, traffic == Traffic::kPrefetch);
    }
    run_staged(job, traffic, begin, end);
  });
}

}  // namespace opforge::cpu
