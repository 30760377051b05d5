#include "opforge/kernels/chain.h"

#include <deque>
#include <vector>

#include "opforge/device/memory.h"
#include "opforge/device/threads.h"
#include "opforge/kernels/cpu/reducer.h"

namespace opforge::cpu {
namespace {

constexpr int64_t kMapTile = 1024;  // Elements. Several such operands fit the L1 cache.
constexpr int64_t kRowTile = 8192;  // Larger, to spread the cost of passes over one value a row.
constexpr int64_t kLargestSlab = 1 << 18;

// A job's operands and constants, which are its caller's local variables.
class Operands {
 public:
  Operands(const BoundKernel* kernel, Sources from, Sinks to) : sources(from.begin(), from.end()) {
    tensors_.reserve(from.size() + to.size());
    for (Source& source : sources) source.tensor = &tensors_.emplace_back(*source.tensor);
    for (const Tensor* sink : to) {
      sinks.push_back(sink != nullptr ? &tensors_.emplace_back(*sink) : nullptr);
    }
    if (kernel == nullptr) return;
    values_.assign(kernel->constants.values, kernel->constants.values + kernel->kernel.value_count);
    types_.assign(kernel->constants.types, kernel->constants.types + kernel->kernel.type_count);
    kernel_.emplace(*kernel).constants = {values_.data(), types_.data()};
  }

  const BoundKernel* kernel() const { return kernel_ ? &*kernel_ : nullptr; }

  SmallVector<Source, kMaxOperands> sources;
  SmallVector<const Tensor*, kMaxOperands> sinks;

 private:
  std::vector<Tensor> tensors_;
  std::vector<Scalar> values_;
  std::vector<DType> types_;
  std::optional<BoundKernel> kernel_;
};

struct Pass {
  explicit Pass(const MapJob& job)
      : operands(job.kernel, job.sources, job.sinks),
        target(job.leader),
        elements(target.shape()),
        axes(memory_order(target, elements.size())) {}

  explicit Pass(const ReduceJob& job)
      : operands(job.kernel, job.sources, job.sinks),
        target(job.result),
        elements(job.elements),
        reduction({job.combiner, operands.kernel(), job.accumulator, operands.sources, elements,
                   target, job.axes, operands.sinks}),
        layout(*reduction),
        partials(std::in_place, *reduction, *layout),
        axes(layout->axes) {}

  void run_whole() const {
    if (reduction) return run(*reduction);
    run(MapJob{operands.kernel(), operands.sources, operands.sinks, target});
  }

  Operands operands;
  Tensor target;
  Shape elements;
  std::optional<ReduceJob> reduction;
  std::optional<ReduceLayout> layout;
  std::optional<Partials> partials;
  Ints axes;
  bool joins_slabs = false;  // A reduction over the leading axes, as for the gradient of a weight.
  int64_t steps_per_slab = 0;  // A map's elements, or a reduction's tasks.
};

// Workers are too large for the stack, and malloc would map and fault them anew for each call.
template <class Worker, class... Arguments>
std::shared_ptr<Worker> make_worker(const Arguments&... arguments) {
  size_t room = sizeof(Worker) + alignof(Worker);
  const Tensor memory = allocate({static_cast<int64_t>(room)}, dtype_of<uint8_t>());
  void* place = memory.data();
  std::align(alignof(Worker), sizeof(Worker), place, room);
  return {new (place) Worker(arguments...), [memory](Worker* worker) { worker->~Worker(); }};
}

// One thread's way through one pass.
class Worker {
 public:
  Worker(const Pass& pass, Access access) : pass_(pass) {
    const Operands& own = pass.operands;
    if (pass.reduction) {
      access.traffic = std::min(access.traffic, Traffic::kPrefetch);
      reducer_ = make_worker<Reducer>(*pass.reduction, *pass.layout, *pass.partials, access);
    } else {
      mapper_ = make_worker<Mapper>(own.kernel(), Sources(own.sources), Sinks(own.sinks), DType(),
                                    pass.elements, pass.axes, access);
    }
  }

  void run(int64_t first_slab, int64_t last_slab) const {
    if (pass_.joins_slabs) return reducer_->run_rows(first_slab, last_slab);
    const int64_t begin = first_slab * pass_.steps_per_slab;
    const int64_t end = last_slab * pass_.steps_per_slab;
    if (mapper_) return mapper_->run(begin, end);
    reducer_->run_tasks(begin, end);
    const int64_t tasks_per_row = pass_.layout->pieces * pass_.layout->strips;
    pass_.partials->finish_rows(begin / tasks_per_row, end / tasks_per_row);
  }

 private:
  const Pass& pass_;
  std::shared_ptr<Mapper> mapper_;
  std::shared_ptr<Reducer> reducer_;
};

Ints without_ones(const Ints& axes, const Shape& elements) {
  Ints result;
  for (const int64_t axis : axes) {
    if (elements[axis] != 1) result.push_back(axis);
  }
  return result;
}

}  // namespace

// The passes that wait.
class Passes {
 public:
  Passes(const Shape& elements, const Ints& leading, std::span<const Storage* const> transient)
      : elements_(elements),
        leading_(without_ones(leading, elements)),
        slabs_(size_along(elements, leading)),
        slab_size_(element_count(elements) / slabs_),
        transient_(transient.begin(), transient.end()) {}

  // False if it cannot run in tiles.
  template <class Job>
  bool add(const Job& job) {
    if (!fits(waiting_.emplace_back(job))) {
      waiting_.pop_back();
      return false;
    }
    return true;
  }

  bool has_transients() const { return !transient_.empty(); }

  Tensor add_transient(DType dtype) {
    Tensor values = allocate(elements_, dtype);
    transient_.push_back(values.storage());
    return values;
  }

  void run_whole() {
    for (const Pass& pass : waiting_) pass.run_whole();
    clear();
  }

  void run_tiled() {
    if (waiting_.size() < 2) return run_whole();
    int64_t tile = slab_size_ == 1 ? kMapTile : std::max<int64_t>(kRowTile / slab_size_, 1);
    tile = ceil_div(tile, rows_per_step_) * rows_per_step_;
    const int64_t share = piece_ != 0 ? piece_ : tile;
    const int64_t grain = ceil_div(kCostlyElementsPerThread, share * slab_size_);
    parallel_for(ceil_div(slabs_, share), grain, [&](int64_t first, int64_t last) {
      run_share(first * share, std::min(last * share, slabs_), share, tile);
    });
    for (const Pass& pass : waiting_) {
      if (pass.joins_slabs) pass.partials->finish();
    }
    clear();
  }

 private:
  bool starts_with_leading_axes(const Pass& pass) const {
    if (pass.elements.size() != elements_.size()) return false;
    const Ints axes = without_ones(pass.axes, pass.elements);
    return axes.size() >= leading_.size() &&
           std::equal(leading_.begin(), leading_.end(), axes.begin(), [&](int64_t a, int64_t b) {
             return a == b && pass.elements[a] == elements_[a];
           });
  }

  bool fits(Pass& pass) {
    if (!starts_with_leading_axes(pass)) return false;
    // A tile goes by position, so all passes must take a slab's elements in one order.
    const Ints axes = without_ones(pass.axes, pass.elements);
    if (has_transients() && slab_size_ > 1 && !std::is_sorted(axes.begin(), axes.end()))
      return false;
    if (!pass.reduction) {
      pass.steps_per_slab = pass.target.size() / slabs_;
      return true;
    }
    const ReduceLayout& layout = *pass.layout;
    if (layout.outer == 1) return !has_transients() && fits_across_slabs(pass);
    pass.steps_per_slab = layout.tasks() / slabs_;
    const size_t outer_axes =
        layout.inner == 1 ? pass.reduction->axes.kept().size() : pass.reduction->axes.outer.size();
    return outer_axes >= leading_.size() && pass.partials->finishes_by_rows();
  }

  // Threads then share the work by whole pieces, so there must be enough of those.
  bool fits_across_slabs(Pass& pass) {
    const ReduceLayout& layout = *pass.layout;
    if (layout.length != slabs_ || layout.inner == 1 ||
        layout.pieces < 2 * int64_t{num_threads()} || (piece_ != 0 && piece_ != layout.piece)) {
      return false;
    }
    piece_ = layout.piece;
    rows_per_step_ = layout.rows_per_step;
    pass.joins_slabs = true;
    return true;
  }

  void run_share(int64_t begin, int64_t end, int64_t share, int64_t tile) const {
    const int64_t tile_bytes = padded(tile * slab_size_) * int64_t{sizeof(double)};
    const Tensor memory = allocate({std::ssize(transient_), tile_bytes}, dtype_of<uint8_t>());
    std::vector<Tile> tiles;
    for (int64_t k = 0; k < std::ssize(transient_); ++k) {
      tiles.push_back({static_cast<char*>(memory.data()) + k * tile_bytes, tile * slab_size_});
    }
    std::vector<Worker> workers;
    workers.reserve(waiting_.size());
    std::vector<const void*> fetched;
    for (const Pass& pass : waiting_) {
      Access access = access_for(pass, tile, tiles.data());
      access.fetched = fetched;
      workers.emplace_back(pass, access);
      if (access.traffic == Traffic::kCached) continue;
      for (const Source& source : pass.operands.sources) fetched.push_back(source.tensor->data());
    }
    for (int64_t at = begin, next = 0; at < end; at = next) {
      next = std::min({at + tile, (at / share + 1) * share, end});
      for (const Worker& worker : workers) worker.run(at, next);
    }
    finish_traffic(Traffic::kStream);
  }

  // While a pass computes one tile, it asks for the next.
  Access access_for(const Pass& pass, int64_t tile, const Tile* tiles) const {
    const Operands& own = pass.operands;
    const int64_t width = own.sources.empty() ? 1 : own.sources[0].tensor->dtype().bytes();
    const int64_t distance = std::clamp<int64_t>(tile * slab_size_ * width, kPrefetchDistance,
                                                 kRowTile * int64_t{sizeof(double)});
    return {.traffic = traffic_for(own.sources, own.sinks),
            .prefetch_distance = static_cast<int32_t>(distance),
            .storages = transient_,
            .tiles = tiles};
  }

  void clear() {
    waiting_.clear();
    piece_ = 0;
    rows_per_step_ = 1;
  }

  Shape elements_;
  Ints leading_;
  int64_t slabs_;
  int64_t slab_size_;
  std::vector<const Storage*> transient_;
  std::deque<Pass> waiting_;
  int64_t piece_ = 0;  // These two are those of the reductions that join slabs, if there are any.
  int64_t rows_per_step_ = 1;
};

constinit thread_local Chain* Chain::open_ = nullptr;

Chain::Chain(const Shape& elements, const Shape& kept, Device device) {
  const int64_t count = element_count(elements);
  if (device.is_cuda() || count < kFewestElements) return;
  Ints leading;
  while (leading.size() < elements.size() && kept[leading.size()] == elements[leading.size()]) {
    leading.push_back(std::ssize(leading));
  }
  const int64_t slabs = size_along(elements, leading);
  if (slabs < std::max(num_threads(), 2) || slabs == count || count / slabs > kLargestSlab) return;
  passes_ = std::make_unique<Passes>(elements, leading, std::span<const Storage* const>());
  open_ = this;
  has_plain_rows_ = element_count(kept) == slabs;
}

Chain::Chain(const Tensor& like, std::span<const Storage* const> transient)
    : passes_(std::make_unique<Passes>(like.shape(), memory_order(like, like.ndim()), transient)) {
  open_ = this;
}

Chain::~Chain() {
  if (passes_ != nullptr) open_ = nullptr;
}

bool Chain::can_keep(std::initializer_list<const Tensor*> operands) const {
  return has_plain_rows_ && std::all_of(operands.begin(), operands.end(), [](const Tensor* x) {
           return !x->has_data() || x->is_contiguous();
         });
}

Tensor Chain::keep(DType dtype) { return passes_->add_transient(dtype); }

void Chain::run() {
  if (passes_ == nullptr) return;
  open_ = nullptr;
  passes_->run_tiled();
}

void Chain::take(const MapJob& job) {
  if (!passes_->add(job)) interrupt([&] { cpu::run(job); });
}

void Chain::take(const ReduceJob& job) {
  if (!passes_->add(job)) interrupt([&] { cpu::run(job); });
}

void Chain::interrupt(FunctionRef<void()> work) {
  open_ = nullptr;
  // Later work may read a transient tensor after all, so from here on each is really written.
  const bool ends = passes_->has_transients();
  ends ? passes_->run_whole() : passes_->run_tiled();
  work();
  if (!ends) open_ = this;
}

}  // namespace opforge::cpu
