// Plans each job, and launches it on the calling thread's stream.
#include "opforge/device/index_faults.h"
#include "opforge/device/queue.h"
#include "opforge/kernels/cuda/instances.h"
#include "opforge/kernels/cuda/move.h"
#include "opforge/kernels/cuda/plans.h"

namespace opforge::cuda {

namespace {

template <class Launch>
void launch_on(Device device, Launch launch) {
  const Queue queue(device);
  queue.check(launch(queue.target()));
}

}  // namespace

void run(const ReduceJob& job, Device device) {
  const BoundKernel kernel =
      job.kernel != nullptr ? *job.kernel : identity_kernel(job.accumulator, true);
  Selection choice = {kernel, reduce_path(job), job.combiner};
  for (const Source& in : job.sources) choice.forms.push_back(form_of(in));
  settle(choice);
  ReducePlan plan;
  std::vector<ReduceInput> inputs;
  const Tensor partials = plan_reduce(job, choice.path, plan, inputs);
  const ReduceGeometry& g = plan.geometry;
  const int width = choice.path == Path::kStrided     ? kReduceThreads
                    : choice.path == Path::kDenseRows ? g.lanes
                                                      : kReduceThreads / g.lanes;
  launch(choice, {g.tiles, g.pieces, width, kReduceThreads / width},
         arguments_of(bytes_of(plan), inputs, kernel), device);
  if (partials.defined()) job.finish(partials);
}

void run(const WindowJob& job, Device device) {
  launch_on(device, [&](LaunchTarget target) { return launch(job, target); });
}

void run(const CheckJob& job, Device device) {
  IndexFault* fault = index_fault(device);
  launch_on(device,
            [&](LaunchTarget target) { return launch(job, fault, CalledOp::name(), target); });
}

void run(const IndexJob& job, Device device) {
  launch_on(device, [&](LaunchTarget target) { return launch(job, target); });
}

void run(const ScanJob& job, Device device) {
  launch_on(device, [&](LaunchTarget target) { return launch(job, target); });
}

void run(const LinearScanJob& job, Device device) {
  launch_on(device, [&](LaunchTarget target) { return launch(job, target); });
}

void run(const JoinJob& job, Device device) {
  launch_on(device, [&](LaunchTarget target) { return launch(job, target); });
}

}  // namespace opforge::cuda
