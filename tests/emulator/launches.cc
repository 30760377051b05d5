// Launches of kernels and of graphs.
#include <algorithm>
#include <span>

#include "blocks.h"
#include "streams.h"

namespace emulator {

struct Executable {
  int device;
  std::shared_ptr<const std::vector<Action>> actions;
};

namespace {

constexpr size_t kMostArgumentBytes = 32764;
constexpr int kBuiltCapability = 80;

std::span<const size_t> sizes_of(const cudaKernelNodeParams& kernel) {
  return {kernel.func.sizes, kernel.func.count};
}

void require_within_limits(const cudaKernelNodeParams& kernel) {
  const dim3 grid = kernel.gridDim;
  const dim3 block = kernel.blockDim;
  const uint64_t threads = uint64_t{block.x} * block.y * block.z;
  require(std::min({grid.x, grid.y, grid.z}) > 0 && threads > 0, cudaErrorInvalidConfiguration,
          "the grid or the block is empty");
  require(grid.x <= INT32_MAX && std::max(grid.y, grid.z) <= UINT16_MAX,
          cudaErrorInvalidConfiguration, "the grid is too large");
  require(threads <= kMostThreads && block.z <= 64, cudaErrorInvalidConfiguration,
          "the block is too large");
  require(kernel.sharedMemBytes <= kMostSharedBytes, cudaErrorInvalidValue,
          "the launch asks for too much shared memory");
  size_t bytes = 0;
  for (const size_t size : sizes_of(kernel)) bytes += size;
  require(bytes <= kMostArgumentBytes, cudaErrorInvalidValue, "the arguments are too large");
  require(compute_capability(current_device()) >= kBuiltCapability, cudaErrorNoKernelImageForDevice,
          "no kernel image is available for the device");
}

// The arguments are copied now, as the caller's are gone when the kernel runs.
Action action_of(const cudaKernelNodeParams& kernel) {
  require_within_limits(kernel);
  std::vector<std::vector<char>> copies;
  for (const size_t size : sizes_of(kernel)) {
    const auto* bytes = static_cast<const char*>(kernel.kernelParams[copies.size()]);
    copies.emplace_back(bytes, bytes + size);
  }
  return [kernel = kernel, copies = std::move(copies)]() mutable {
    std::vector<void*> arguments;
    arguments.reserve(copies.size());
    for (std::vector<char>& copy : copies) arguments.push_back(copy.data());
    kernel.kernelParams = arguments.data();
    run_grid(kernel);
  };
}

Stream& stream_on(int device, cudaStream_t handle) {
  Stream& stream = find_stream(handle);
  require(stream.device == device, cudaErrorInvalidResourceHandle,
          "the stream is another device's");
  return stream;
}

}  // namespace

cudaError_t queue_library_call(cudaStream_t stream, std::function<void()> action) {
  return call([&] {
    enqueue(stream_on(current_device(), stream), std::move(action));
    ++counts.library_calls;
  });
}

}  // namespace emulator

using namespace emulator;  // NOLINT(google-build-using-namespace)

cudaError_t cudaLaunchKernel(KernelAddress kernel, dim3 blocks, dim3 threads, void** arguments,
                             size_t shared_bytes, cudaStream_t stream) {
  return call([&] {
    const auto shared = static_cast<unsigned>(shared_bytes);
    enqueue(stream_on(current_device(), stream),
            action_of({kernel, blocks, threads, shared, arguments, nullptr}));
    ++counts.launches;
  });
}

cudaError_t cudaGraphCreate(cudaGraph_t* graph, unsigned /*flags*/) {
  return call([&] { *graph = new Graph; });
}

cudaError_t cudaGraphDestroy(cudaGraph_t graph) {
  return call([&] {
    while (!graph->nodes.empty()) graph->nodes.pop_back();  // The last first: it holds the others.
    delete graph;
  });
}

cudaError_t cudaGraphAddKernelNode(cudaGraphNode_t* node, cudaGraph_t graph,
                                   const cudaGraphNode_t* dependencies, size_t count,
                                   const cudaKernelNodeParams* kernel) {
  return call([&] {
    Work work = {current_device(), action_of(*kernel), {}};
    for (const Work* dependency : std::span(dependencies, count)) {
      const auto found = std::find_if(graph->nodes.rbegin(), graph->nodes.rend(),
                                      [&](const WorkPtr& own) { return own.get() == dependency; });
      require(found != graph->nodes.rend(), cudaErrorInvalidValue, "the graph has no such node");
      work.after.push_back(*found);
    }
    *node = graph->nodes.emplace_back(std::make_shared<Work>(std::move(work))).get();
  });
}

cudaError_t cudaGraphInstantiateWithFlags(cudaGraphExec_t* executable, cudaGraph_t graph,
                                          unsigned long long /*flags*/) {
  return call([&] {
    const auto actions = std::make_shared<std::vector<Action>>();
    for (const Work* node : in_order(graph->nodes)) {
      require(node->device == current_device(), cudaErrorInvalidValue,
              "the emulator's graphs keep to one device");
      if (node->action) actions->push_back(node->action);
    }
    *executable = new Executable{current_device(), actions};
  });
}

cudaError_t cudaGraphLaunch(cudaGraphExec_t executable, cudaStream_t stream) {
  return call([&] {
    Stream& found = stream_on(executable->device, stream);
    if (found.capture) {
      invalidate(*found.capture, cudaErrorStreamCaptureUnsupported,
                 "a graph's launch cannot be captured");
    }
    enqueue(found, [actions = executable->actions] {
      for (const Action& action : *actions) action();
    });
    ++counts.graph_launches;
  });
}

cudaError_t cudaGraphExecDestroy(cudaGraphExec_t executable) {
  return call([&] { delete executable; });
}
