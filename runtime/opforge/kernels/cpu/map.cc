// The map family's driver.
#include <cstring>

#include "opforge/device/threads.h"
#include "opforge/kernels/cpu/staging.h"
#include "opforge/kernels/jobs.h"

namespace opforge::cpu {
namespace {

// Whether the loop can run on every operand where it lies.
bool needs_no_staging(const MapJob& job) {
  if (job.kernel == nullptr) return false;
  const Repr* type = job.kernel->types();
  const auto plain = [&](const Tensor* tensor) {
    return tensor != nullptr && tensor->is_contiguous() && tensor->size() == job.leader.size() &&
           tensor->dtype().repr() == *type++;
  };
  for (const Source& source : job.sources) {
    if (!plain(source.tensor) || source.rounds()) return false;
  }
  for (const Tensor* sink : job.sinks) {
    if (!plain(sink)) return false;
  }
  return true;
}

// One call of the loop for the whole range, and one on a padded copy of the tail. This is also the
// path of tiny tensors, on which setting up readers would be most of the cost.
void run_in_place(const MapJob& job, int64_t begin, int64_t end) {
  const Loop loop = current_loop(*job.kernel);
  const size_t inputs = job.sources.size();
  const size_t count = inputs + job.sinks.size();
  const auto tensor = [&](size_t k) { return k < inputs ? job.sources[k].tensor : job.sinks[k - inputs]; };
  const auto address = [&](size_t k, int64_t position) {
    return static_cast<char*>(tensor(k)->data()) + position * tensor(k)->dtype().bytes();
  };
  void* operands[kMaxOperands];
  const int64_t tail = (end - begin) % kGranule;
  if (end - tail > begin) {
    for (size_t k = 0; k < count; ++k) operands[k] = address(k, begin);
    loop(operands, job.kernel->constants, end - tail - begin);
  }
  if (tail == 0) return;
  alignas(64) char tails[kMaxOperands][kGranule * 8];
  for (size_t k = 0; k < count; ++k) operands[k] = tails[k];
  for (size_t k = 0; k < inputs; ++k) {
    std::memset(tails[k], 0, kGranule * tensor(k)->dtype().bytes());
    std::memcpy(tails[k], address(k, end - tail), tail * tensor(k)->dtype().bytes());
  }
  loop(operands, job.kernel->constants, kGranule);
  for (size_t k = inputs; k < count; ++k) {
    std::memcpy(address(k, end - tail), tails[k], tail * tensor(k)->dtype().bytes());
  }
}

void run_staged(const MapJob& job, Traffic traffic, int64_t begin, int64_t end) {
  const Shape& elements = job.leader.shape();
  const Ints axes = memory_order(job.leader, elements.size());
  const Loop loop = current_loop(*job.kernel);
  const Repr* type = job.kernel->types();
  Stages<Reader> readers;
  for (const Source& source : job.sources) {
    readers.emplace_back(source, machine_dtype(*type++), elements, axes, traffic);
  }
  Stages<Writer> writers;
  for (const Tensor* sink : job.sinks) {
    const DType sink_type = machine_dtype(*type++);
    if (sink != nullptr) writers.emplace_back(*sink, sink_type, elements, axes, traffic);
  }
  Buffer dropped;
  void* operands[kMaxOperands];
  void** results = operands + readers.size();
  for (int64_t position = begin; position < end; position += kBlock) {
    const int64_t count = std::min(kBlock, end - position);
    for (size_t k = 0; k < readers.size(); ++k) {
      operands[k] = const_cast<void*>(readers[k].read(position, count));
    }
    for (size_t k = 0, w = 0; k < job.sinks.size(); ++k) {
      results[k] = job.sinks[k] != nullptr ? writers[w++].open(position, count) : dropped.bytes;
    }
    loop(operands, job.kernel->constants, padded(count));
    for (size_t k = 0, w = 0; k < job.sinks.size(); ++k) {
      if (job.sinks[k] != nullptr) writers[w++].close(results[k], count);
    }
  }
}

void run_copy(const MapJob& job, Traffic traffic, int64_t begin, int64_t end) {
  const Shape& elements = job.leader.shape();
  const Ints axes = memory_order(job.leader, elements.size());
  const DType type = job.sources[0].tensor->dtype();
  Reader reader(job.sources[0], type, elements, axes, traffic);
  Writer writer(job.leader, type, elements, axes, traffic);
  for (int64_t position = begin; position < end; position += kBlock) {
    const int64_t count = std::min(kBlock, end - position);
    writer.open(position, count);
    writer.close(reader.read(position, count), count);
  }
}

}  // namespace

void run(const MapJob& job) {
  const int64_t count = job.leader.size();
  const int64_t read = total_bytes(job.sources);
  int64_t written = 0;
  for (const Tensor* sink : job.sinks) written += sink != nullptr ? sink->nbytes() : 0;
  const Traffic traffic = traffic_for(read, written);
  const bool in_place = traffic == Traffic::kCached && needs_no_staging(job);
  if (in_place && count <= kBlock) return run_in_place(job, 0, count);

  constexpr int64_t kBlocksPerThread = 32768 / kBlock;
  parallel_for(ceil_div(count, kBlock), kBlocksPerThread, [&](int64_t first, int64_t last) {
    const int64_t begin = first * kBlock;
    const int64_t end = std::min(last * kBlock, count);
    if (in_place) return run_in_place(job, begin, end);
    (job.kernel != nullptr ? run_staged : run_copy)(job, traffic, begin, end);
    finish_traffic(traffic);
  });
}

}  // namespace opforge::cpu
