#include <cuda_runtime_api.h>

#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>
#include <shared_mutex>

#include "opforge/core/error.h"
#include "opforge/core/index_fault.h"
#include "opforge/device/gpu.h"

namespace opforge {
namespace {

cudaStream_t as_stream(void* handle) { return static_cast<cudaStream_t>(handle); }
cudaEvent_t as_event(void* handle) { return static_cast<cudaEvent_t>(handle); }
cudaGraphExec_t as_graph(void* handle) { return static_cast<cudaGraphExec_t>(handle); }

// Takes a stream out of capture after an error, and drops what it has captured.
void abandon_capture(cudaStream_t stream) {
  cudaGraph_t graph = nullptr;
  if (cudaStreamEndCapture(stream, &graph) == cudaSuccess) cudaGraphDestroy(graph);
  cudaGetLastError();
}

class CudaGpu final : public Gpu {
 public:
  explicit CudaGpu(int index) : index_(index) {}

  int activate() override {
    int previous = index_;
    // Unchecked, as destructors come through here. A failure shows in the call that follows.
    cudaGetDevice(&previous);
    if (previous != index_) cudaSetDevice(index_);
    return previous;
  }

  void restore(int previous) noexcept override {
    if (previous != index_) cudaSetDevice(previous);
  }

  void* allocate(size_t bytes, void* stream) override {
    const ActiveGpu active(*this);
    void* data = nullptr;
    cudaError_t status = cudaMallocFromPoolAsync(&data, bytes, pool(), as_stream(stream));
    if (status == cudaErrorMemoryAllocation) {
      release_cached_memory();
      status = cudaMallocFromPoolAsync(&data, bytes, pool(), as_stream(stream));
      cudaGetLastError();  // Or the next launch would report this failure as its own.
    }
    if (status == cudaErrorMemoryAllocation) {
      fail<MemoryError>("cannot allocate ", bytes, " bytes on ", Device::cuda(index_));
    }
    check(status);
    return data;
  }

  void release(void* data, void* stream) noexcept override {
    const ActiveGpu active(*this);
    cudaFreeAsync(data, as_stream(stream));
  }

  void release_cached_memory() override {
    if (pool_ == nullptr) return;
    const ActiveGpu active(*this);
    const std::lock_guard lock(captures_);
    check(cudaDeviceSynchronize());  // Frees that are still queued do not count yet.
    check(cudaMemPoolTrimTo(pool_, 0));
  }

  void copy(void* to, const void* from, size_t bytes, void* stream) override {
    const ActiveGpu active(*this);
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, as_stream(stream)));
  }

  void* create_stream() override {
    const ActiveGpu active(*this);
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
  }

  void destroy_stream(void* stream) noexcept override { cudaStreamDestroy(as_stream(stream)); }

  void synchronize_stream(void* stream) override {
    const ActiveGpu active(*this);
    check(cudaStreamSynchronize(as_stream(stream)));
    throw_index_fault();
  }

  void order_streams(void* earlier, void* later) noexcept override {
    const ActiveGpu active(*this);
    cudaEvent_t event = nullptr;
    if (cudaEventCreateWithFlags(&event, cudaEventDisableTiming) != cudaSuccess) return;
    cudaEventRecord(event, as_stream(earlier));
    cudaStreamWaitEvent(as_stream(later), event);
    cudaEventDestroy(event);
  }

  void* create_event() override {
    const ActiveGpu active(*this);
    cudaEvent_t event = nullptr;
    check(cudaEventCreate(&event));
    return event;
  }

  void destroy_event(void* event) noexcept override { cudaEventDestroy(as_event(event)); }

  void record_event(void* event, void* stream) override {
    const ActiveGpu active(*this);
    check(cudaEventRecord(as_event(event), as_stream(stream)));
  }

  void wait_for_event(void* event, void* stream) override {
    const ActiveGpu active(*this);
    check(cudaStreamWaitEvent(as_stream(stream), as_event(event)));
  }

  void synchronize_event(void* event) override {
    check(cudaEventSynchronize(as_event(event)));
    throw_index_fault();
  }

  bool event_done(void* event) override {
    const cudaError_t status = cudaEventQuery(as_event(event));
    if (status != cudaErrorNotReady) check(status);
    return status == cudaSuccess;
  }

  double seconds_between(void* start, void* end) override {
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, as_event(start), as_event(end)));
    return milliseconds / 1e3;
  }

  bool is_capturing(void* stream) override {
    const ActiveGpu active(*this);
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    check(cudaStreamIsCapturing(as_stream(stream), &status));
    return status != cudaStreamCaptureStatusNone;
  }

  // In the thread-local mode, other threads may go on allocating and waiting for their streams.
  void* capture(void* stream, FunctionRef<void()> queue_work) override {
    const ActiveGpu active(*this);
    const std::shared_lock lock(captures_);
    check(cudaStreamBeginCapture(as_stream(stream), cudaStreamCaptureModeThreadLocal));
    try {
      queue_work();
    } catch (...) {
      abandon_capture(as_stream(stream));
      throw;
    }
    cudaGraph_t graph = nullptr;
    check(cudaStreamEndCapture(as_stream(stream), &graph));
    cudaGraphExec_t executable = nullptr;
    const cudaError_t status = cudaGraphInstantiateWithFlags(&executable, graph, 0);
    cudaGraphDestroy(graph);
    check(status);
    return executable;
  }

  void launch_graph(void* graph, void* stream) override {
    const ActiveGpu active(*this);
    check(cudaGraphLaunch(as_graph(graph), as_stream(stream)));
  }

  void destroy_graph(void* graph) noexcept override { cudaGraphExecDestroy(as_graph(graph)); }

  // Pinned host memory, which with unified addressing has the same address on the device.
  IndexFault* index_fault() override {
    std::call_once(fault_created_, [this] {
      const ActiveGpu active(*this);
      void* memory = nullptr;
      check(cudaHostAlloc(&memory, sizeof(IndexFault), cudaHostAllocMapped));
      fault_ = new (memory) IndexFault{};
    });
    return fault_;
  }

  void check(int status) override {
    if (status == cudaSuccess) return;
    cudaGetLastError();
    fail<DeviceError>(Device::cuda(index_),
                      " failed: ", cudaGetErrorString(static_cast<cudaError_t>(status)));
  }

 private:
  void throw_index_fault() {
    IndexFault* fault = fault_;
    const char* op = fault != nullptr ? std::atomic_ref(fault->op).exchange(nullptr) : nullptr;
    if (op != nullptr) fail<IndexError>(op, ": ", *fault);
  }

  // A pool of our own, because the default one belongs to the host program. It keeps what is
  // freed: giving memory back at each synchronization costs hundreds of microseconds.
  cudaMemPool_t pool() {
    std::call_once(pool_created_, [this] {
      cudaMemPoolProps properties = {};
      properties.allocType = cudaMemAllocationTypePinned;
      properties.location = {cudaMemLocationTypeDevice, index_};
      cudaMemPool_t pool = nullptr;
      check(cudaMemPoolCreate(&pool, &properties));
      uint64_t keep_all = UINT64_MAX;
      check(cudaMemPoolSetAttribute(pool, cudaMemPoolAttrReleaseThreshold, &keep_all));
      pool_ = pool;
    });
    return pool_;
  }

  int index_;
  std::once_flag pool_created_;
  std::atomic<cudaMemPool_t> pool_ = nullptr;
  std::once_flag fault_created_;
  std::atomic<IndexFault*> fault_ = nullptr;
  std::shared_mutex captures_;  // Waiting for the whole device is an error during any capture.
};

struct Driver {
  Driver() {
    int count = 0;
    status = cudaGetDeviceCount(&count);
    for (int index = 0; status == cudaSuccess && index < count; ++index) gpus.emplace_back(index);
  }
  cudaError_t status;
  std::deque<CudaGpu> gpus;
};

// Never destroyed: tensors may outlive static destructors.
Driver& driver() {
  static auto* instance = new Driver;
  return *instance;
}

}  // namespace

int cuda_device_count() { return static_cast<int>(driver().gpus.size()); }

Gpu& Gpu::get(int index) {
  if (driver().status != cudaSuccess) {
    fail<DeviceError>(Device::cuda(index), " is not available: no usable GPU or NVIDIA driver (",
                      cudaGetErrorString(driver().status), ")");
  }
  if (index < 0 || index >= cuda_device_count()) {
    fail<DeviceError>(Device::cuda(index), " is not available: the GPU count is ",
                      cuda_device_count());
  }
  return driver().gpus[index];
}

}  // namespace opforge
