// Plans each job, and launches it on the calling thread's stream.
#include "opforge/device/index_faults.h"
#include "opforge/device/queue.h"
#include "opforge/kernels/cuda/move.h"
#include "opforge/kernels/cuda/plans.h"

namespace opforge::cuda {

extern const Launcher kCopyLaunchers[];
extern const Launcher* const kPlainReduceLaunchers[];

namespace {

template <class Launch>
void launch_on(Device device, Launch launch) {
  const Queue queue(device);
  queue.check(launch(queue.target()));
}

const Launcher* launchers_of(const BoundKernel& bound) {
  if (bound.kernel.launchers == nullptr) fail<DeviceError>("it was compiled without CUDA");
  return bound.kernel.launchers;
}

Constants constants_of(const BoundKernel* kernel) {
  return kernel != nullptr ? kernel->constants : Constants();
}

}  // namespace

void run(const MapJob& job, Device device) {
  MapPlan plan;
  const int variant = plan_map(job, plan);
  const Launcher* table = job.kernel != nullptr ? launchers_of(*job.kernel) : kCopyLaunchers;
  const Launcher& launcher =
      choose_launcher(table, variant, plan, job.sources.size(), job.sinks.size());
  launch_on(device, [&](LaunchTarget target) {
    return launcher.launch(&plan, constants_of(job.kernel), target);
  });
}

void run(const ReduceJob& job, Device device) {
  const Launcher& launcher =
      job.kernel != nullptr ? choose_launcher(launchers_of(*job.kernel), job.kernel->variant, job)
                            : choose_launcher(kPlainReduceLaunchers[static_cast<int>(job.combiner)],
                                              static_cast<int>(job.accumulator.repr()), job);
  ReducePlan plan;
  const Tensor partials = plan_reduce(job, launcher.path, plan);
  launch_on(device, [&](LaunchTarget target) {
    return launcher.launch(&plan, constants_of(job.kernel), target);
  });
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
