// Plans maps, alone or as a list, and launches them.
#include <cstring>
#include <list>

#include "opforge/kernels/cuda/instances.h"
#include "opforge/kernels/cuda/plans.h"

namespace opforge::cuda {
namespace {

// A copy within one dtype moves plain words.
bool copies_words(const MapJob& job) {
  return job.kernel == nullptr && !job.sources[0].is_position &&
         job.sources[0].tensor->dtype() == job.leader.dtype();
}

BoundKernel kernel_of(const MapJob& job) {
  if (job.kernel != nullptr) return *job.kernel;
  const DType from = job.sources[0].tensor->dtype();
  return identity_kernel(
      copies_words(job) ? machine_dtype(word_repr(from.bytes())) : compute_type(from), false);
}

class PlannedMap {
 public:
  PlannedMap(const MapJob& job, Path path) : kernel_(kernel_of(job)), selection_{kernel_, path} {
    const Shape& elements = job.leader.shape();
    const Ints axes = memory_order(job.leader, elements.size());
    uint32_t wide = 0;
    operands_.reserve(job.sources.size() + job.sinks.size());
    const auto add = [&](const Source& x) {
      operands_.push_back(make_operand(x, walk(*x.tensor, elements, axes)));
      selection_.forms.push_back(copies_words(job) ? static_cast<Form>(kernel_.types()[0])
                                                   : form_of(x));
    };
    for (const Source& in : job.sources) {
      add(in);
      const bool is_one_float =
          selection_.forms.back() == form_of<float>() && in.tensor->size() == 1;
      if (is_one_float && in.tensor->has_data()) wide |= 1U << (operands_.size() - 1);
    }
    for (const Tensor* out : job.sinks) {
      if (out != nullptr) {
        add(source(*out));
      } else {
        operands_.emplace_back();
        selection_.forms.push_back(kAnyForm);
      }
    }
    wide = settle(selection_, wide);
    for (size_t k = 0; k < operands_.size(); ++k) operands_[k].is_wide = (wide >> k & 1) != 0;
    lanes_ = pack_lanes(selection_.forms.data(), static_cast<int>(operands_.size()));
    plan_.count = job.leader.size();
    plan_packs(job.sources.size());
  }
  PlannedMap(const PlannedMap&) = delete;
  PlannedMap& operator=(const PlannedMap&) = delete;

  void launch_alone(Device device) const {
    launch(selection_, {blocks(plan_.head), 1, kMapThreads, 1},
           arguments_of(bytes_of(plan_), operands_, kernel_), device);
  }

  // Whether the same launch can serve it, given only its size and its addresses.
  bool is_like(const PlannedMap& other) const {
    if (&kernel_.kernel != &other.kernel_.kernel || kernel_.variant != other.kernel_.variant ||
        selection_.forms != other.selection_.forms || !has_same_constants(other.kernel_)) {
      return false;
    }
    const auto is_same = [](const Operand& a, const Operand& b) {
      return a.is_wide == b.is_wide && a.indexer.stride[0] == b.indexer.stride[0] &&
             a.format == b.format && a.cast_format == b.cast_format;
    };
    return std::equal(operands_.begin(), operands_.end(), other.operands_.begin(), is_same);
  }

  // All are like this one.
  void launch_list(std::span<const PlannedMap* const> maps, Device device) const {
    const Kernel& kernel = kernel_.kernel;
    const size_t words =
        list_words(static_cast<int>(operands_.size()), kernel.value_count, kernel.format_count);
    const size_t most = (words - 1) / (1 + operands_.size());
    for (size_t first = 0; first < maps.size(); first += most) {
      const auto part = maps.subspan(first, std::min(most, maps.size() - first));
      std::vector<uint64_t> table = {part.size()};
      int64_t blocks = 0;
      for (const PlannedMap* map : part) {
        table.push_back(static_cast<uint64_t>(blocks) << 32 | map->plan_.count);
        blocks += map->blocks(0);
        for (const Operand& x : map->operands_) table.push_back(reinterpret_cast<uint64_t>(x.data));
      }
      table.resize(words);
      launch(selection_, {blocks, 1, kMapThreads, 1},
             arguments_of(std::as_bytes(std::span(table)), operands_, kernel_), device);
    }
  }

 private:
  int64_t blocks(int head) const { return (plan_.count - head) / (lanes_ * kMapThreads) + 1; }

  void plan_packs(size_t inputs) {
    for (size_t k = 0; k < operands_.size(); ++k) {
      const Indexer& indexer = operands_[k].indexer;
      if (k >= inputs) {
        plan_.has_packs &= operands_[k].data == nullptr || indexer.dense();
      } else if (indexer.rank > 1) {
        plan_.has_packs &= indexer.size[0].value >= lanes_ && plan_.count < kSmallIndex;
      }
    }
    const int width = std::max(width_of(selection_.forms[inputs]), 1);  // Only a position has none.
    if (plan_.has_packs) plan_.head = head_of(operands_[inputs].data, width, lanes_, plan_.count);
  }

  bool has_same_constants(const BoundKernel& other) const {
    const auto [values, formats] = kernel_.constants;
    const auto is_same = [](Scalar a, Scalar b) {
      return a.kind() == b.kind() && a.as<int64_t>() == b.as<int64_t>() &&
             bits(a.as<double>()) == bits(b.as<double>());
    };
    const Kernel& kernel = kernel_.kernel;
    return std::equal(values, values + kernel.value_count, other.constants.values, is_same) &&
           std::equal(formats, formats + kernel.format_count, other.constants.formats);
  }

  BoundKernel kernel_;
  Selection selection_;
  std::vector<Operand> operands_;
  MapPlan plan_;
  int lanes_ = 1;
};

// A larger map fills the GPU by itself.
bool can_be_listed(const MapJob& job) {
  constexpr int64_t kLargest = 1 << 24;
  constexpr int kMostValues = 256;  // They would leave the table no room.
  const auto is_dense = [&](const Tensor* x) {
    return x == nullptr || (x->is_contiguous() && x->size() == job.leader.size());
  };
  const auto is_plain = [&](const Source& in) {
    return in.tensor->size() == 1 || is_dense(in.tensor);
  };
  return job.leader.size() <= kLargest &&
         (job.kernel == nullptr || job.kernel->kernel.value_count <= kMostValues) &&
         std::all_of(job.sinks.begin(), job.sinks.end(), is_dense) &&
         std::all_of(job.sources.begin(), job.sources.end(), is_plain);
}

}  // namespace

void run(const MapJob& job, Device device) { PlannedMap(job, Path::kMap).launch_alone(device); }

void run(std::span<const MapJob> jobs, Device device) {
  std::list<PlannedMap> planned;
  std::vector<std::vector<const PlannedMap*>> lists;
  for (const MapJob& job : jobs) {
    if (jobs.size() == 1 || !can_be_listed(job)) {
      run(job, device);
      continue;
    }
    const PlannedMap& map = planned.emplace_back(job, Path::kMapList);
    // Few kinds are usual. Where all differ, the search must not grow with their number.
    constexpr size_t kMostSearched = 16;
    const auto first = lists.end() - std::min(lists.size(), kMostSearched);
    const auto found =
        std::find_if(first, lists.end(), [&](const auto& list) { return list[0]->is_like(map); });
    (found != lists.end() ? *found : lists.emplace_back()).push_back(&map);
  }
  for (const auto& list : lists) list[0]->launch_list(list, device);
}

}  // namespace opforge::cuda
