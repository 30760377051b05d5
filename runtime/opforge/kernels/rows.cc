#include "opforge/device/memory.h"
#include "opforge/kernels/families.h"
#include "opforge/kernels/jobs.h"

namespace opforge {

void kernels::rows(const BoundKernel& program, Sources sources, Sinks sinks, const Shape& elements,
                   const Shape& kept, Device device) {
  const Tensor like_kept = Tensor::shape_only(kept, dtype_of<bool>());
  SmallVector<const Tensor*, kMaxOperands> written(sinks.begin(), sinks.end());
  const RowJob job = {program,  sources, written,
                      elements, kept,    ReduceAxes(elements, like_kept, largest(sources))};
  std::vector<Tensor> terms(sinks.size());  // Of the sums of values that the rows have one of.
  for (size_t k = 0; k < sinks.size(); ++k) {
    if (sinks[k] == nullptr) continue;
    if (job.is_per_row(sources.size() + k)) {
      if (sinks[k]->size() == job.rows()) continue;
      written[k] = &(terms[k] = allocate(kept, job.type(sources.size() + k), device));
    } else if (element_count(elements) == 0) {
      fill(*sinks[k], 0);
      written[k] = nullptr;
    }
  }
  if (job.rows() > 0) run_on(device, job);
  for (size_t k = 0; k < sinks.size(); ++k) {
    if (terms[k].defined()) reduce(Combiner::kSum, source(terms[k]), kept, *sinks[k]);
  }
}

}  // namespace opforge
