#include <cuda.h>
#include <cuda_runtime_api.h>

#include <atomic>
#include <cstdint>
#include <deque>
#include <mutex>

#include "opforge/core/error.h"
#include "opforge/device/gpu.h"

namespace opforge {
namespace {

cudaStream_t as_stream(void* handle) { return static_cast<cudaStream_t>(handle); }
cudaEvent_t as_event(void* handle) { return static_cast<cudaEvent_t>(handle); }
cudaGraph_t as_graph(void* handle) { return static_cast<cudaGraph_t>(handle); }
cudaGraphExec_t as_executable(void* handle) { return static_cast<cudaGraphExec_t>(handle); }

// The runtime's API cannot say that a thread has no context, nor leave it without one, and loads
// compiled kernels only from CUDA 12.8 on. The driver's can. It is looked up, so that the library
// loads on a machine that has no driver. Its errors have the numbers of the runtime's.
struct DriverApi {
  template <class Function>
  static Function find(const char* name) {
    void* function = nullptr;
#if CUDART_VERSION >= 12050
    cudaGetDriverEntryPointByVersion(name, &function, 12000, cudaEnableDefault);
#else
    cudaGetDriverEntryPoint(name, &function, cudaEnableDefault);
#endif
    if (function == nullptr) fail<DeviceError>("the NVIDIA driver lacks ", name);
    return reinterpret_cast<Function>(function);
  }

  int (*get_current)(void** context) = find<decltype(get_current)>("cuCtxGetCurrent");
  int (*set_current)(void* context) = find<decltype(set_current)>("cuCtxSetCurrent");
  decltype(&cuLibraryLoadData) load = find<decltype(load)>("cuLibraryLoadData");
  decltype(&cuLibraryGetKernel) get_kernel = find<decltype(get_kernel)>("cuLibraryGetKernel");
  decltype(&cuLaunchKernel) launch = find<decltype(launch)>("cuLaunchKernel");
  decltype(&cuGraphAddKernelNode) add_node = find<decltype(add_node)>("cuGraphAddKernelNode");
};

class CudaGpu final : public Gpu {
 public:
  explicit CudaGpu(int index) : index_(index) {}

  std::string name() override {
    cudaDeviceProp properties = {};
    check(cudaGetDeviceProperties(&properties, index_));
    return properties.name;
  }

  int compute_capability() override {
    int major = 0;
    int minor = 0;
    cudaDeviceGetAttribute(&major, cudaDevAttrComputeCapabilityMajor, index_);
    cudaDeviceGetAttribute(&minor, cudaDevAttrComputeCapabilityMinor, index_);
    return 10 * major + minor;
  }

  // Unchecked, as destructors come through here. A failure shows in the call that follows.
  HostChoice activate() noexcept override {
    HostChoice choice;
    int device = -1;
    api_.get_current(&choice.context);
    if (choice.context != nullptr) cudaGetDevice(&device);
    if (device != index_) cudaSetDevice(index_);
    // A thread without a context is on device 0, so it may keep that one's.
    choice.restores_context = index_ != (choice.context != nullptr ? device : 0);
    cudaStreamCaptureMode mode = cudaStreamCaptureModeRelaxed;
    cudaThreadExchangeStreamCaptureMode(&mode);
    choice.capture_mode = mode;
    cudaGetLastError();  // CUB would report an earlier failure as its own.
    return choice;
  }

  // cudaSetDevice would make a context on a device that nobody has used: half a gigabyte.
  void restore(const HostChoice& choice) noexcept override {
    auto mode = static_cast<cudaStreamCaptureMode>(choice.capture_mode);
    cudaThreadExchangeStreamCaptureMode(&mode);
    if (choice.restores_context) api_.set_current(choice.context);
  }

  void* allocate(size_t bytes, void* stream) override {
    const ActiveGpu active(*this);
    void* data = nullptr;
    cudaError_t status = cudaMallocFromPoolAsync(&data, bytes, pool(), as_stream(stream));
    if (status == cudaErrorMemoryAllocation && capture_id(stream) == 0) {
      release_cached_memory();
      status = cudaMallocFromPoolAsync(&data, bytes, pool(), as_stream(stream));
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
    synchronize_device();  // Frees that are still queued do not count yet.
    check(cudaMemPoolTrimTo(pool_, 0));
  }

  void* allocate_mapped(size_t bytes) override {
    const ActiveGpu active(*this);
    void* memory = nullptr;
    check(cudaHostAlloc(&memory, bytes, cudaHostAllocMapped));
    return memory;
  }

  void copy(void* to, const void* from, size_t bytes, void* stream) override {
    const ActiveGpu active(*this);
    check(cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, as_stream(stream)));
  }

  // cudaMemcpyAsync would need peer access to the other GPU's pool.
  void copy_from_gpu(void* to, const void* from, int source, size_t bytes, void* stream) override {
    const ActiveGpu active(*this);
    check(cudaMemcpyPeerAsync(to, index_, from, source, bytes, as_stream(stream)));
  }

  void* create_stream() override {
    const ActiveGpu active(*this);
    cudaStream_t stream = nullptr;
    check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
    return stream;
  }

  void destroy_stream(void* stream) noexcept override {
    const ActiveGpu active(*this);
    cudaStreamDestroy(as_stream(stream));
  }

  void synchronize_stream(void* stream) override {
    const ActiveGpu active(*this);
    check(cudaStreamSynchronize(as_stream(stream)));
  }

  void synchronize_device() override {
    const ActiveGpu active(*this);
    check(cudaDeviceSynchronize());
  }

  void order_streams(void* earlier, void* later) noexcept override {
    const ActiveGpu active(*this);
    cudaEvent_t event = nullptr;
    if (cudaEventCreateWithFlags(&event, cudaEventDisableTiming) != cudaSuccess) return;
    cudaEventRecord(event, as_stream(earlier));
    cudaStreamWaitEvent(as_stream(later), event);
    cudaEventDestroy(event);
  }

  uint64_t capture_id(void* stream) noexcept override {
    const ActiveGpu active(*this);
    cudaStreamCaptureStatus status = cudaStreamCaptureStatusNone;
    unsigned long long id = 0;
    const cudaError_t result = cudaStreamGetCaptureInfo(as_stream(stream), &status, &id);
    if (result == cudaSuccess && status == cudaStreamCaptureStatusActive) return id + 1;
    // The default stream is unusable while a stream that synchronizes with it is captured.
    const bool is_unusable =
        result == cudaErrorStreamCaptureImplicit || status == cudaStreamCaptureStatusInvalidated;
    return is_unusable ? UINT64_MAX : 0;
  }

  void* create_event() override {
    const ActiveGpu active(*this);
    cudaEvent_t event = nullptr;
    check(cudaEventCreate(&event));
    return event;
  }

  void destroy_event(void* event) noexcept override {
    const ActiveGpu active(*this);
    cudaEventDestroy(as_event(event));
  }

  void record_event(void* event, void* stream) override {
    const ActiveGpu active(*this);
    check(cudaEventRecord(as_event(event), as_stream(stream)));
  }

  void wait_for_event(void* event, void* stream) override {
    const ActiveGpu active(*this);
    check(cudaStreamWaitEvent(as_stream(stream), as_event(event)));
  }

  void synchronize_event(void* event) override {
    const ActiveGpu active(*this);
    check(cudaEventSynchronize(as_event(event)));
  }

  bool event_done(void* event) override {
    const ActiveGpu active(*this);
    const cudaError_t status = cudaEventQuery(as_event(event));
    if (status != cudaErrorNotReady) check(status);
    return status == cudaSuccess;
  }

  double seconds_between(void* start, void* end) override {
    const ActiveGpu active(*this);
    float milliseconds = 0;
    check(cudaEventElapsedTime(&milliseconds, as_event(start), as_event(end)));
    return milliseconds / 1e3;
  }

  void* create_graph() override {
    const ActiveGpu active(*this);
    cudaGraph_t graph = nullptr;
    check(cudaGraphCreate(&graph, 0));
    return graph;
  }

  void destroy_graph(void* graph) noexcept override {
    const ActiveGpu active(*this);
    cudaGraphDestroy(as_graph(graph));
  }

  void* instantiate(void* graph) override {
    const ActiveGpu active(*this);
    cudaGraphExec_t executable = nullptr;
    check(cudaGraphInstantiateWithFlags(&executable, as_graph(graph), 0));
    return executable;
  }

  void launch(void* executable, void* stream) override {
    const ActiveGpu active(*this);
    check(cudaGraphLaunch(as_executable(executable), as_stream(stream)));
  }

  void destroy_executable(void* executable) noexcept override {
    const ActiveGpu active(*this);
    cudaGraphExecDestroy(as_executable(executable));
  }

  void* load_kernel(const std::string& image, const std::string& symbol) override {
    const ActiveGpu active(*this);
    CUlibrary library = nullptr;
    CUkernel kernel = nullptr;
    check(api_.load(&library, image.data(), nullptr, nullptr, 0, nullptr, nullptr, 0));
    check(api_.get_kernel(&kernel, library, symbol.c_str()));
    return kernel;
  }

  // The caller's Queue has made the GPU's context current.
  void launch_kernel(void* kernel, const LaunchShape& shape, const void* argument,
                     LaunchTarget target) override {
    void* arguments[] = {const_cast<void*>(argument)};
    CUDA_KERNEL_NODE_PARAMS node = {};
    node.kern = static_cast<CUkernel>(kernel);
    // A count beyond 32 bits must not wrap to one that CUDA accepts.
    node.gridDimX = static_cast<unsigned>(std::min<int64_t>(shape.blocks_x, UINT32_MAX));
    node.gridDimY = shape.blocks_y;
    node.blockDimX = shape.threads_x;
    node.blockDimY = shape.threads_y;
    node.gridDimZ = node.blockDimZ = 1;
    node.kernelParams = arguments;
    if (target.line == nullptr) {
      return check(api_.launch(static_cast<CUfunction>(kernel), node.gridDimX, node.gridDimY, 1,
                               node.blockDimX, node.blockDimY, 1, 0, as_stream(target.stream),
                               arguments, nullptr));
    }
    const auto before = static_cast<CUgraphNode>(target.line->last);
    CUgraphNode added = nullptr;
    check(api_.add_node(&added, as_graph(target.line->graph), before != nullptr ? &before : nullptr,
                        before != nullptr ? 1 : 0, &node));
    target.line->last = added;
  }

  void check(int status) override {
    if (status == cudaSuccess) return;
    const char* reason = cudaGetErrorString(static_cast<cudaError_t>(status));
    if (status == cudaErrorNoKernelImageForDevice || status == cudaErrorUnsupportedPtxVersion) {
      const int capability = compute_capability();
      fail<DeviceError>("this build has no kernels for ", Device::cuda(index_), " (", reason,
                        "). Build again with the variable CUDAARCHS=", capability,
                        ", or the CMake option -DCMAKE_CUDA_ARCHITECTURES=", capability);
    }
    fail<DeviceError>(Device::cuda(index_), " failed: ", reason);
  }

 private:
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
  DriverApi api_;
  std::once_flag pool_created_;
  std::atomic<cudaMemPool_t> pool_ = nullptr;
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
