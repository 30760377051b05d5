#include "opforge/kernels/map_queue.h"

#include "opforge/kernels/jobs.h"

namespace opforge {

constinit thread_local MapQueue* MapQueue::current = nullptr;

WaitingMap::WaitingMap(const MapJob& job) : sources_(job.sources.begin(), job.sources.end()) {
  tensors_.reserve(job.sources.size() + job.sinks.size());
  for (Source& source : sources_) source.tensor = &tensors_.emplace_back(*source.tensor);
  for (const Tensor* sink : job.sinks) {
    sinks_.push_back(sink != nullptr ? &tensors_.emplace_back(*sink) : nullptr);
    if (sink == &job.leader) leader_ = sinks_.back();
  }
  if (job.kernel == nullptr) return;
  const auto [values, formats] = job.kernel->constants;
  values_.append(values, values + job.kernel->kernel.value_count);
  formats_.assign(formats, formats + job.kernel->kernel.format_count);
  kernel_.emplace(*job.kernel).constants = {values_.data(), formats_.data()};
}

MapJob WaitingMap::job() const {
  return {kernel_ ? &*kernel_ : nullptr, sources_, sinks_, *leader_};
}

}  // namespace opforge
