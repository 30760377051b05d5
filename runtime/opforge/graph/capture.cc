#include "opforge/graph/capture.h"

#include <cstdlib>

#include "opforge/device/gpu.h"
#include "opforge/device/long_work.h"
#include "opforge/device/stream.h"

namespace opforge::graphs {
namespace {

constexpr int64_t kScratchAlignment = 256;  // As cudaMalloc's.

bool is_switched_off() {
  const char* setting = std::getenv("OPFORGE_CUDA_GRAPHS");
  return setting != nullptr && std::string_view(setting) == "0";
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

std::unique_ptr<Capture> Capture::of(const Layout& layout, size_t steps) {
  std::optional<Device> device;
  for (const Tensor& value : layout.tensors) {
    if (!value.has_data()) continue;
    if (!value.device().is_cuda() || value.device() != device.value_or(value.device()))
      return nullptr;
    device = value.device();
  }
  if (!device || steps < 2 || is_switched_off()) return nullptr;
  return std::make_unique<Capture>(Gpu::get(device->index), *device);
}

// A capture only ever repeats a run that had the same addresses. So whatever an op sets up at its
// first use is there, the scratch is known to fit, and no step is going to wait for the GPU.
void Capture::run(std::span<char* const> addresses, FunctionRef<void()> run_steps) {
  const Stream stream = Stream::current(device_);
  if (!is_possible_ || gpu_.is_capturing(stream.handle())) return run_steps();
  const Tensor memory =
      allocate({static_cast<int64_t>(scratch_.needed())}, dtype_of<uint8_t>(), device_);
  const std::span<char> block(static_cast<char*>(memory.data()), memory.size());
  scratch_.start(block, current_allocator(device_));
  const AllocatorScope scope(device_, scratch_);
  AddressSet& set = find(addresses, block);
  if (set.runs < kRunsBeforeCapture) {
    const uint64_t waits = stream_waits();
    run_steps();
    is_possible_ = stream_waits() == waits && scratch_.is_idle();
    ++set.runs;
    return;
  }
  if (!set.graph) set.graph = capture(run_steps);
  gpu_.launch_graph(set.graph.get(), stream.handle());
}

// A set whose scratch was too small never comes back, because the next block is larger.
Capture::AddressSet& Capture::find(std::span<char* const> addresses, std::span<char> scratch) {
  std::vector<char*> wanted(addresses.begin(), addresses.end());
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

// On a stream of its own: the default one cannot be captured, and other threads may use the
// caller's.
std::shared_ptr<void> Capture::capture(FunctionRef<void()> run_steps) {
  // A host's lock must not be taken back in mid-capture: its holder may be waiting for the end.
  const LongWork long_work(LongWork::kElements);
  const Stream own(device_);
  const StreamScope scope(own);
  return {gpu_.capture(own.handle(), run_steps),
          [&gpu = gpu_](void* graph) { gpu.destroy_graph(graph); }};
}

}  // namespace opforge::graphs
