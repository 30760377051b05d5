#include "opforge/kernels/cpu/chain.h"

#include "opforge/device/memory.h"
#include "opforge/device/threads.h"
#include "opforge/kernels/cpu/mapper.h"
#include "opforge/kernels/jobs.h"

namespace opforge::cpu {
namespace {

constexpr int64_t kTile = 1024;  // Elements. Several such operands fit the L1 cache.

// Mappers are too large for the stack, and malloc would map and fault them anew for each call.
std::shared_ptr<Mapper> make_mapper(const MapJob& job, const Ints& axes, const Access& access) {
  size_t room = sizeof(Mapper) + alignof(Mapper);
  const Tensor memory = allocate({static_cast<int64_t>(room)}, dtype_of<uint8_t>());
  void* place = memory.data();
  std::align(alignof(Mapper), sizeof(Mapper), place, room);
  return {new (place)
              Mapper(job.kernel, job.sources, job.sinks, {}, job.leader.shape(), axes, access),
          [memory](Mapper* mapper) { mapper->~Mapper(); }};
}

}  // namespace

Chain::Chain(const Tensor& like, std::span<const Storage* const> transient)
    : elements_(like.shape()), axes_(memory_order(like, like.ndim())), transient_(transient) {}

void Chain::take(const MapJob& job) {
  if (job.leader.shape() != elements_) return interrupt([&] { cpu::run(job); });
  waiting_.emplace_back(job);
}

// Later work may read a transient tensor after all, so from here on each is really written.
void Chain::interrupt(FunctionRef<void()> work) {
  close();
  for (const WaitingMap& map : waiting_) cpu::run(map.job());
  waiting_.clear();
  work();
}

void Chain::run() {
  close();
  if (waiting_.empty()) return;
  const int64_t count = element_count(elements_);
  parallel_for(ceil_div(count, kTile), kCostlyElementsPerThread / kTile,
               [&](int64_t first, int64_t last) {
                 run_range(first * kTile, std::min(last * kTile, count));
               });
}

void Chain::run_range(int64_t begin, int64_t end) const {
  constexpr int64_t kTileBytes = kTile * sizeof(double);
  const Tensor memory = allocate({std::ssize(transient_), kTileBytes}, dtype_of<uint8_t>());
  std::vector<Tile> tiles;
  for (int64_t k = 0; k < std::ssize(transient_); ++k) {
    tiles.push_back({static_cast<char*>(memory.data()) + k * kTileBytes, kTile});
  }
  std::vector<std::shared_ptr<Mapper>> mappers;
  std::vector<const void*> fetched;
  for (const WaitingMap& map : waiting_) {
    const MapJob job = map.job();
    const Access access = {.traffic = traffic_for(job.sources, job.sinks),
                           .storages = transient_,
                           .tiles = tiles.data(),
                           .fetched = fetched};
    mappers.push_back(make_mapper(job, axes_, access));
    if (access.traffic == Traffic::kCached) continue;
    for (const Source& source : job.sources) fetched.push_back(source.tensor->data());
  }
  for (int64_t at = begin; at < end; at += kTile) {
    for (const auto& mapper : mappers) mapper->run(at, std::min(at + kTile, end));
  }
  finish_traffic(Traffic::kStream);
}

}  // namespace opforge::cpu
