// Plans row programs, and launches them.
#include <bit>

#include "opforge/device/index_faults.h"
#include "opforge/device/memory.h"
#include "opforge/kernels/cuda/instances.h"
#include "opforge/kernels/cuda/plans.h"
#include "opforge/kernels/families.h"

namespace opforge::cuda {

extern const Launcher kAddOnePartialLaunchers[];
extern const Launcher kAddTwoPartialsLaunchers[];

namespace {

// A plan depends on the shapes alone, never on the GPU. So many blocks fill a large one.
constexpr int64_t kWantedBlocks = 512;
constexpr int kUsualThreads = 256;
constexpr int64_t kFewestColumns = 8;
// A thread adds its tiles, and its rows, one by one. More would let a float sum drift.
constexpr int64_t kMostTilesPerPiece = 64;
constexpr int64_t kMostTurns = 256;
// Fewer would not repay their launches, or would make the partial sums as large as the input.
constexpr int64_t kFewestTilesPerPiece = 4;
constexpr int64_t kFewestTurns = 4;

// ---- The program AddPartials, for one output and for two.

template <int Count, class T>
constexpr Variant add_partials_variant(const char* text) {
  Variant variant = {variant_key({repr_of<T>()}), {}, text};
  std::fill_n(variant.types, 3 * Count, repr_of<T>());
  return variant;
}

constexpr Variant kAddOne[] = {
    add_partials_variant<1, float>("using Compiled = cuda::AddPartials<float, 1>;"),
    add_partials_variant<1, double>("using Compiled = cuda::AddPartials<double, 1>;")};
constexpr Variant kAddTwo[] = {
    add_partials_variant<2, float>("using Compiled = cuda::AddPartials<float, 2>;"),
    add_partials_variant<2, double>("using Compiled = cuda::AddPartials<double, 2>;")};
constexpr uint32_t kReads[] = {1, 1};
constexpr RowSteps::Total kTotals[] = {{Combiner::kSum, 0}, {Combiner::kSum, 0}};
constexpr RowSteps kOneSteps = {2, -1, 0, 0b10, 0, {kReads, 1}, {kTotals, 1}};
constexpr RowSteps kTwoSteps = {2, -1, 0, 0b1100, 0, kReads, kTotals};
constinit const Kernel kAddPartials[] = {
    {kAddOne, {}, {}, kAddOnePartialLaunchers, 1, 1, 0, 0, false, false, &kOneSteps},
    {kAddTwo, {}, {}, kAddTwoPartialsLaunchers, 2, 2, 0, 0, false, false, &kTwoSteps}};

// The blocks' sums for one output, and a view of that output with the same axes.
struct Partial {
  Tensor sums;
  Tensor target;

  bool is_like(const Partial& other) const {
    return sums.shape() == other.sums.shape() && sums.dtype() == other.sums.dtype() &&
           target.shape() == other.target.shape();
  }
};

// A weight and a bias share one launch.
void add_partials(std::span<const Partial> partials, Device device) {
  for (size_t count = 0; !partials.empty(); partials = partials.subspan(count)) {
    const Partial& first = partials[0];
    count = partials.size() > 1 && first.is_like(partials[1]) ? 2 : 1;
    const Source sources[] = {source(first.sums), source(partials[count - 1].sums)};
    const Tensor* sinks[] = {&first.target, &partials[count - 1].target};
    kernels::rows(BoundKernel(kAddPartials[count - 1], {first.sums.dtype()}), {sources, count},
                  {sinks, count}, first.sums.shape(), first.target.shape(), device);
  }
}

class PlannedRows {
 public:
  PlannedRows(const RowJob& job, Device device)
      : job_(job), device_(device), selection_{job.program, Path::kRowProgram} {
    choose_forms();
    find_families();
    choose_threads();
    choose_blocks();
    for (size_t k = 0; k < selection_.forms.size(); ++k) operands_.push_back(describe(k));
  }

  void run() {
    const int steps = job_.steps().count;
    const int64_t blocks = plan_.rows / plan_.family * plan_.groups.value;
    const int threads = plan_.lanes.count * plan_.slots.count;
    const bool is_split = plan_.pieces > 1;
    Tensor totals;
    if (is_split) {
      const Shape shape = {std::ssize(job_.steps().totals), plan_.rows, plan_.pieces};
      totals = allocate(shape, dtype_of<uint64_t>(), device_);
      plan_.totals = static_cast<uint64_t*>(totals.data());
    }
    if (job_.steps().checks_indices) {
      plan_.fault = index_fault(device_);
      plan_.op = CalledOp::name();
    }
    for (int step = 0; step < steps; step = plan_.last_step + 1) {
      plan_.first_step = step;
      plan_.last_step = is_split ? step : steps - 1;
      const bool loops = step + 1 < steps || step == job_.steps().stores;
      launch(selection_, {blocks, loops ? plan_.pieces : 1, threads, 1},
             arguments_of(bytes_of(plan_), operands_, job_.program), device_);
    }
    add_partials(partials_, device_);
  }

 private:
  size_t inputs() const { return job_.sources.size(); }

  // Null for a dropped output.
  const Tensor* tensor(size_t k) const {
    return k < inputs() ? job_.sources[k].tensor : job_.sinks[k - inputs()];
  }
  bool is_summed(size_t k) const { return k >= inputs() && job_.is_summed(k - inputs()); }
  bool varies(size_t k, int64_t axis) const {
    return broadcast_strides(*tensor(k), job_.elements.size())[axis] != 0;
  }

  void choose_forms() {
    for (const Source& in : job_.sources) selection_.forms.push_back(form_of(in));
    for (size_t k = inputs(); k < inputs() + job_.sinks.size(); ++k) {
      const Form summed = static_cast<Form>(job_.program.types()[k]) | kSummedForm;
      selection_.forms.push_back(tensor(k) == nullptr ? kAnyForm
                                 : is_summed(k)       ? summed
                                                      : form_of(source(*tensor(k))));
    }
    settle(selection_);
    const Form* forms = selection_.forms.data();
    const auto count = static_cast<int>(selection_.forms.size());
    const RowSteps& steps = job_.steps();
    held_ = held_elements(forms, count, static_cast<int>(inputs()), steps.per_row, steps.keeps);
    pack_ = std::min(pack_lanes(forms, count, steps.per_row), held_);
  }

  // The axes along which a summed output varies tell the families apart, and come first.
  void find_families() {
    Ints members;
    for (const int64_t axis : job_.axes.kept()) {
      bool tells_apart = false;
      for (size_t k = 0; k < selection_.forms.size(); ++k) {
        tells_apart |= is_summed(k) && varies(k, axis);
        has_sums_ |= is_summed(k);
      }
      (tells_apart ? family_axes_ : members).push_back(axis);
    }
    row_axes_ = family_axes_;
    row_axes_.append(members.begin(), members.end());
    plan_.length = job_.length();
    plan_.rows = job_.rows();
    plan_.family = size_along(job_.elements, members);
  }

  // Neighbouring threads take neighbouring memory: along a row, or else across the rows.
  void choose_threads() {
    const int64_t wanted = ceil_div(plan_.length, held_);
    if (size_along(job_.elements, job_.axes.inner) >= kFewestColumns) {
      const int lanes = threads_for(wanted, kRowThreads / kWarp);
      plan_.slots = {std::max(kWarp, kUsualThreads / lanes), 0};
      plan_.lanes = {lanes, std::countr_zero<unsigned>(plan_.slots.count)};
      return;
    }
    const int lanes = threads_for(wanted, kRowThreads);
    const int slots = std::max(threads_for(plan_.family, kUsualThreads / lanes), kWarp / lanes);
    plan_.lanes = {lanes, 0};
    plan_.slots = {std::max(slots, 1), std::countr_zero<unsigned>(lanes)};
    plan_.has_packs = plan_.length % pack_ == 0;
    for (size_t k = 0; k < inputs(); ++k) {
      const Walk along = walk(*tensor(k), job_.elements, job_.axes.reduced);
      plan_.has_packs &= along.rank == 1 || along.size[0] >= pack_;
    }
  }

  void choose_blocks() {
    const int64_t families = plan_.rows / plan_.family;
    const int64_t batches = ceil_div(plan_.family, plan_.slots.count);
    const int64_t turns = ceil_div(families * batches, kWantedBlocks);
    plan_.turns = has_sums_ ? std::min(std::clamp(turns, kFewestTurns, kMostTurns), batches) : 1;
    plan_.groups = Divisor(ceil_div(batches, plan_.turns));
    plan_.tiles = std::max<int64_t>(ceil_div(plan_.length, plan_.lanes.count * held_), 1);
    const int64_t pieces = ceil_div(kWantedBlocks / 4, families * plan_.groups.value);
    const int64_t tiles =
        std::clamp(ceil_div(plan_.tiles, pieces), kFewestTilesPerPiece, kMostTilesPerPiece);
    plan_.tiles_per_piece = static_cast<int>(std::max(tiles, ceil_div(plan_.tiles, kMostPieces)));
    plan_.pieces = static_cast<int>(ceil_div(plan_.tiles, plan_.tiles_per_piece));
  }

  RowOperand describe(size_t k) {
    if (tensor(k) == nullptr) return {};
    if (is_summed(k)) return describe_sums(k);
    const Source x = k < inputs() ? job_.sources[k] : source(*tensor(k));
    return {make_operand(x, walk(*x.tensor, job_.elements, job_.axes.reduced)),
            make_indexer(walk(*x.tensor, job_.elements, row_axes_))};
  }

  // Neighbours that go to one element of the output, as a channel's pixels do, are added at once.
  int64_t fold_within(int64_t run) const {
    const int64_t most = int64_t{plan_.lanes.count} * (plan_.has_packs ? pack_ : 1);
    const int64_t fold = std::min(run & -run, most);
    return plan_.has_packs && fold < pack_ ? 1 : fold;
  }

  RowOperand describe_sums(size_t k) {
    Ints along = job_.axes.reduced;
    int64_t run = 1;
    for (; !along.empty() && !varies(k, along.back()); along.erase(along.size() - 1)) {
      run *= job_.elements[along.back()];
    }
    const int64_t fold = fold_within(run);
    const Strides own = broadcast_strides(*tensor(k), job_.elements.size());
    Shape shape;
    Shape target_shape;
    Strides target_strides;
    const auto add_axis = [&](int64_t size, int64_t stride) {
      if (size == 1) return;
      shape.push_back(size);
      target_shape.push_back(stride != 0 ? size : 1);
      target_strides.push_back(stride);
    };
    for (const int64_t axis : family_axes_) add_axis(job_.elements[axis], own[axis]);
    add_axis(plan_.groups.value, 0);
    for (const int64_t axis : along) add_axis(job_.elements[axis], own[axis]);
    add_axis(run / fold, 0);
    partials_.push_back({allocate(shape, job_.type(k), device_),
                         tensor(k)->as_strided(target_shape, target_strides)});
    RowOperand described;
    described.operand.data = partials_.back().sums.data();
    described.fold = fold;
    return described;
  }

  const RowJob& job_;
  Device device_;
  Selection selection_;
  int held_ = 0;
  int pack_ = 0;
  bool has_sums_ = false;
  Ints family_axes_;
  Ints row_axes_;
  RowPlan plan_;
  std::vector<RowOperand> operands_;
  std::vector<Partial> partials_;
};

// The kernel divides a row's positions in 32 bits, so a longer one must be evenly spaced.
void run_on_dense_copies(const RowJob& job, Device device) {
  const auto is_uneven = [&](const Tensor& x) {
    return walk(x, job.elements, job.axes.reduced).rank > 1;
  };
  Ints order = job.axes.all();
  for (int64_t axis = 0; axis < std::ssize(job.elements); ++axis) {
    if (job.elements[axis] == 1) order.push_back(axis);
  }
  std::vector<Source> sources(job.sources.begin(), job.sources.end());
  std::vector<const Tensor*> sinks(job.sinks.begin(), job.sinks.end());
  std::vector<Tensor> copies;
  copies.reserve(sources.size() + sinks.size());
  const auto dense = [&](DType dtype) {
    return &copies.emplace_back(allocate(job.elements, dtype, device, order));
  };
  for (Source& in : sources) {
    if (!is_uneven(*in.tensor)) continue;
    const Tensor* copy = dense(in.tensor->dtype());
    kernels::copy(*copy, Source{in.tensor, in.tensor->dtype(), in.is_position});
    in = {copy, in.as};
  }
  for (size_t k = 0; k < sinks.size(); ++k) {
    if (sinks[k] != nullptr && !job.is_summed(k) && is_uneven(*sinks[k]))
      sinks[k] = dense(sinks[k]->dtype());
  }
  PlannedRows({job.program, sources, sinks, job.elements, job.kept, job.axes}, device).run();
  for (size_t k = 0; k < sinks.size(); ++k) {
    if (sinks[k] != job.sinks[k]) kernels::copy(*job.sinks[k], *sinks[k]);
  }
}

}  // namespace

void run(const RowJob& job, Device device) {
  job.length() < kSmallIndex ? PlannedRows(job, device).run() : run_on_dense_copies(job, device);
}

}  // namespace opforge::cuda
