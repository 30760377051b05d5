#include "opforge/device/stream.h"

#include "opforge/core/error.h"
#include "opforge/device/gpu.h"
#include "opforge/device/gpu_storage.h"
#include "opforge/device/index_faults.h"
#include "opforge/device/queue.h"

namespace opforge {
namespace {

thread_local const StreamScope* innermost_stream = nullptr;

// The host may now learn of a bad index, and give back memory that waited for the work.
void after_wait([[maybe_unused]] Device device) {
  if constexpr (OPFORGE_WITH_CUDA) {
    retry_releases();
    throw_index_fault(device);
  }
}

}  // namespace

Stream::Stream(Device device) : device_(device) {
  if (!device.is_cuda()) return;
  Gpu& gpu = Gpu::get(device.index);
  handle_.reset(gpu.create_stream(), [&gpu](void* stream) { gpu.destroy_stream(stream); });
}

Stream::Stream(Device device, std::shared_ptr<void> handle)
    : device_(device), handle_(std::move(handle)) {}

Stream Stream::borrow(void* handle, Device device) {
  return {device, std::shared_ptr<void>(std::shared_ptr<void>(), handle)};
}

Stream Stream::current(Device device) {
  for (const StreamScope* scope = innermost_stream; scope != nullptr; scope = scope->outer_) {
    if (scope->stream_.device() == device) return scope->stream_;
  }
  return borrow(nullptr, device);
}

void Stream::synchronize() const {
  if (!device_.is_cuda()) return;
  if constexpr (OPFORGE_WITH_CUDA) note_direct_use();
  Gpu::get(device_.index).synchronize_stream(handle());
  after_wait(device_);
}

void Stream::wait(const Event& event) const {
  if (device_.is_cuda() && event.device_.is_cuda()) {
    Gpu::get(device_.index).wait_for_event(event.handle_.get(), handle());
  } else {
    event.synchronize();
  }
}

StreamScope::StreamScope(Stream stream)
    : stream_(std::move(stream)), outer_(std::exchange(innermost_stream, this)) {}

StreamScope::~StreamScope() { innermost_stream = outer_; }

Event::Event(const Stream& stream) : device_(stream.device()) {
  if (!device_.is_cuda()) return;
  Gpu& gpu = Gpu::get(device_.index);
  handle_.reset(gpu.create_event(), [&gpu](void* event) { gpu.destroy_event(event); });
  gpu.record_event(handle_.get(), stream.handle());
}

bool Event::done() const {
  return !device_.is_cuda() || Gpu::get(device_.index).event_done(handle_.get());
}

void Event::synchronize() const {
  if (!device_.is_cuda()) return;
  Gpu::get(device_.index).synchronize_event(handle_.get());
  after_wait(device_);
}

double Event::seconds_since(const Event& start) const {
  if (start.device_ != device_) {
    fail<ValueError>("cannot time from an event on ", start.device_, " to one on ", device_);
  }
  if (!device_.is_cuda()) {
    return std::chrono::duration<double>(host_time_ - start.host_time_).count();
  }
  start.synchronize();
  synchronize();
  return Gpu::get(device_.index).seconds_between(start.handle_.get(), handle_.get());
}

void synchronize(Device device) { Stream::current(device).synchronize(); }

}  // namespace opforge
