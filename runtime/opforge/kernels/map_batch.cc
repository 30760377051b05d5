#include "opforge/kernels/map_batch.h"

#include "opforge/device/long_work.h"
#include "opforge/device/threads.h"
#include "opforge/kernels/cpu/traffic.h"
#include "opforge/kernels/jobs.h"

namespace opforge {
namespace {

// Setting a map up costs as much as computing this many elements.
constexpr int64_t kElementsPerSetUp = 1024;

// A large map is shared among the threads. The small ones are dealt out whole, so that each thread
// gets as many elements.
void run_on_cpu(std::span<const MapJob> jobs) {
  std::vector<const MapJob*> small;
  std::vector<int64_t> starts = {0};
  for (const MapJob& job : jobs) {
    if (job.leader.size() >= 2 * cpu::kElementsPerThread) {
      cpu::run(job);
    } else {
      small.push_back(&job);
      starts.push_back(starts.back() + job.leader.size() + kElementsPerSetUp);
    }
  }
  parallel_for(starts.back(), cpu::kElementsPerThread, [&](int64_t begin, int64_t end) {
    auto k = std::lower_bound(starts.begin(), starts.end(), begin) - starts.begin();
    for (; starts[k] < end; ++k) cpu::run(*small[k]);
  });
}

void run_together(std::span<const MapJob> jobs, Device device) {
  if constexpr (OPFORGE_WITH_CUDA) {
    if (device.is_cuda()) return cuda::run(jobs, device);
  }
  run_on_cpu(jobs);
}

}  // namespace

void MapBatch::interrupt(FunctionRef<void()> work) {
  close();
  for (const WaitingMap& map : calls_.back()) run_now(map.job().leader.device(), map.job());
  calls_.back().clear();
  work();
  reopen();
}

// A call's maps may depend on each other, so each round takes only the next one of every call.
void MapBatch::run() {
  close();
  const LongWork long_work(LongWork::kElements);
  while (std::erase_if(calls_, [](const Maps& maps) { return maps.empty(); }), !calls_.empty()) {
    const Device device = calls_[0].front().job().leader.device();
    std::vector<MapJob> jobs;
    Maps running;
    for (Maps& maps : calls_) {
      if (maps.front().job().leader.device() != device) continue;
      running.splice(running.end(), maps, maps.begin());
      jobs.push_back(running.back().job());
    }
    run_together(jobs, device);
  }
}

}  // namespace opforge
