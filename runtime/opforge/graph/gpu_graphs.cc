#include "opforge/graph/gpu_graphs.h"

#include <cstdlib>
#include <set>

#include "opforge/device/queue.h"

namespace opforge::graphs {
namespace {

constexpr int64_t kScratchAlignment = 256;  // As cudaMalloc's.

bool is_switched_off() {
  const char* setting = std::getenv("OPFORGE_CUDA_GRAPHS");
  return setting != nullptr && std::string_view(setting) == "0";
}

void run_range(size_t begin, size_t end, GpuGraphs::RunStep run_step) {
  for (size_t index = begin; index < end; ++index) run_step(index);
}

}  // namespace

void Scratch::start(std::span<char> block, Allocator& overflow) {
  block_ = block;
  overflow_ = &overflow;
}

void* Scratch::allocate(size_t bytes, const Stream& stream) {
  const size_t end =
      next_ + ceil_div(static_cast<int64_t>(bytes), kScratchAlignment) * kScratchAlignment;
  void* data = end <= block_.size() ? &block_[next_] : overflow_->allocate(bytes, stream);
  next_ = end;
  needed_ = std::max(needed_, end);
  ++in_use_;
  return data;
}

void Scratch::release(void* data, size_t bytes, const Stream& stream) noexcept {
  const auto offset =
      reinterpret_cast<uintptr_t>(data) - reinterpret_cast<uintptr_t>(block_.data());
  if (offset >= block_.size()) overflow_->release(data, bytes, stream);
  if (--in_use_ == 0) next_ = 0;
}

std::shared_ptr<GpuGraphs> GpuGraphs::of(const Layout& layout, size_t steps) {
  std::optional<Device> device;
  std::set<int> blocks;
  for (size_t value = 0; value < layout.tensors.size(); ++value) {
    const Tensor& x = layout.tensors[value];
    if (!x.has_data() || (!x.device().is_cuda() && x.ndim() == 0)) continue;
    if (!x.device().is_cuda() || x.device() != device.value_or(x.device())) return nullptr;
    device = x.device();
    blocks.insert(layout.places[value].block);
  }
  if (!device || steps < 2 || is_switched_off()) return nullptr;
  return std::make_shared<GpuGraphs>(*device, std::vector(blocks.begin(), blocks.end()), steps);
}

// A graph only ever repeats a run that had the same addresses. So the scratch is known to fit, and
// so is which steps use the stream directly.
void GpuGraphs::run(std::span<char* const> addresses, RunStep run_step) {
  const bool host_captures =
      Gpu::get(device_.index).capture_id(Stream::current(device_).handle()) != 0;
  if (!is_possible_ || host_captures) return run_range(0, steps_, run_step);
  const Tensor memory =
      allocate({static_cast<int64_t>(scratch_.needed())}, dtype_of<uint8_t>(), device_);
  const std::span<char> block(static_cast<char*>(memory.data()), memory.size());
  scratch_.start(block, current_allocator(device_));
  const AllocatorScope scope(device_, scratch_);
  AddressSet& set = find(addresses, block);
  if (set.runs == kRunsBeforeBuilding) return run_parts(set.parts, run_step);
  set.parts = run_and_divide(run_step);
  is_possible_ = scratch_.is_idle();
  ++set.runs;
}

std::vector<GpuGraphs::Part> GpuGraphs::run_and_divide(RunStep run_step) const {
  std::vector<Part> parts;
  for (size_t index = 0; index < steps_; ++index) {
    const uint64_t uses = direct_uses();
    run_step(index);
    const bool is_direct = direct_uses() != uses;
    if (parts.empty() || parts.back().is_direct != is_direct) parts.push_back({0, is_direct});
    parts.back().end = index + 1;
  }
  return parts;
}

void GpuGraphs::run_parts(std::span<Part> parts, RunStep run_step) const {
  size_t begin = 0;
  for (Part& part : parts) {
    const auto run_steps = [&] { run_range(begin, part.end, run_step); };
    if (part.is_direct) {
      run_steps();
    } else {
      if (!part.graph) part.graph = build_graph(device_, run_steps);
      Gpu::get(device_.index).launch(part.graph.get(), Stream::current(device_).handle());
    }
    begin = part.end;
  }
}

// A set whose scratch was too small never comes back, because the next block is larger.
GpuGraphs::AddressSet& GpuGraphs::find(std::span<char* const> addresses, std::span<char> scratch) {
  std::vector<char*> wanted;
  for (const int block : blocks_) wanted.push_back(addresses[block]);
  if (!scratch.empty()) wanted.insert(wanted.end(), {&scratch.front(), &scratch.back()});
  const auto found = std::find_if(sets_.begin(), sets_.end(),
                                  [&](const AddressSet& set) { return set.addresses == wanted; });
  if (found != sets_.end()) {
    sets_.splice(sets_.begin(), sets_, found);
  } else {
    sets_.push_front({std::move(wanted)});
    if (sets_.size() > kMostAddressSets) sets_.pop_back();
  }
  return sets_.front();
}

}  // namespace opforge::graphs
