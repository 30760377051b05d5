#include "opforge/device/queue.h"

#include "opforge/core/error.h"

namespace opforge {
namespace {

thread_local KernelLine* open_line = nullptr;
thread_local uint64_t direct_use_count = 0;

class OpenLine {
 public:
  explicit OpenLine(Gpu& gpu) : gpu_(gpu), line_{gpu.create_graph()} { open_line = &line_; }
  OpenLine(const OpenLine&) = delete;
  OpenLine& operator=(const OpenLine&) = delete;
  ~OpenLine() {
    open_line = nullptr;
    gpu_.destroy_graph(line_.graph);
  }

  void* graph() const { return line_.graph; }

 private:
  Gpu& gpu_;
  KernelLine line_;
};

}  // namespace

Queue::Queue(Device device)
    : gpu_(Gpu::get(device.index)), active_(gpu_), stream_(Stream::current(device)) {}

LaunchTarget Queue::target() const { return {stream_.handle(), open_line}; }

void* Queue::stream() const {
  note_direct_use();
  return stream_.handle();
}

void note_direct_use() {
  // It would run now and never again, out of order with the kernels around it.
  if (open_line != nullptr) fail<DeviceError>("a CUDA graph cannot hold this work");
  ++direct_use_count;
}

uint64_t direct_uses() { return direct_use_count; }

std::shared_ptr<void> build_graph(Device device, FunctionRef<void()> work) {
  Gpu& gpu = Gpu::get(device.index);
  const OpenLine line(gpu);
  work();
  return {gpu.instantiate(line.graph()),
          [&gpu](void* executable) { gpu.destroy_executable(executable); }};
}

}  // namespace opforge
