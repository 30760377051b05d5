// CUDA's side of the interface in kernels/nest.h.
#pragma once

#include "opforge/kernels/cuda/entry.cuh"
#include "opforge/kernels/cuda/fault.cuh"
#include "opforge/kernels/cuda/nest_plan.h"

namespace opforge::cuda {

// An operand of the form X, as values of the type T.
template <class T, class X>
struct NestElements {
  __device__ int64_t stride(int axis) const { return own.strides[axis]; }
  __device__ const int64_t* batch_strides() const { return own.batch_strides; }

  __device__ T load(bool is_inside, int64_t offset) const {
    if (!is_inside || own.data == nullptr) return {};
    return convert<T>(decoded<X>(static_cast<const Stored<X>*>(own.data)[offset], own.format));
  }
  __device__ void store(int64_t offset, T value) const {
    static_cast<Stored<X>*>(own.data)[offset] = encoded<X>(value, own.format);
  }
  __device__ void add(int64_t offset, T value) const {
    store(offset, math::add(load(true, offset), value));
  }

  const NestOperand& own;
};

template <int Rank>
class NestTask {
 public:
  __device__ NestTask(const NestPlan& plan, const NestGrid& grid)
      : extents_(plan.extents + grid.first_extent),
        grid_(grid),
        worker_(((blockIdx.x - grid.first_block) * kNestThreads + threadIdx.x) >> grid.team_shift),
        next_(worker_ < grid.workers ? worker_ : grid.tasks) {}

  __device__ bool next() {
    if (next_ >= grid_.tasks) return false;
    int64_t rest = next_;
    OPFORGE_UNROLL
    for (int axis = Rank - 1; axis > 0; --axis) at_[axis] = extents_[axis].split(rest);
    at_[0] = rest;
    next_ += grid_.workers;
    return true;
  }

  __device__ int64_t operator[](int axis) const { return at_[axis]; }
  __device__ int64_t worker() const { return worker_; }
  __device__ int64_t parts() const { return grid_.parts; }
  __device__ int team() const { return 1 << grid_.team_shift; }
  __device__ int lane() const { return static_cast<int>(threadIdx.x) & (team() - 1); }

  // Afterwards each thread of the team sees what the others have written.
  __device__ void wait() const {
    if (team() > 1) __syncwarp(members());
  }

  // Gives every thread of the team the total of them all, with the same bits.
  template <Combiner C, class T, bool InBlocks>
  __device__ T across(const Running<C, T, InBlocks>& own) const {
    T total = own.value();
    for (int distance = 1; distance < team(); distance *= 2) {
      const T other = swapped(total, distance);
      total = (lane() & distance) == 0 ? combine(C, total, other) : combine(C, other, total);
    }
    return total;
  }

  template <Combiner C, class T>
  __device__ int64_t across(Search<C, T> own) const {
    for (int distance = 1; distance < team(); distance *= 2) {
      own.merge({swapped(own.best, distance), swapped(own.key, distance)});
    }
    return own.value();
  }

 private:
  __device__ unsigned members() const {
    return ~0U >> (32 - team()) << (threadIdx.x % 32 & -team());
  }

  template <class T>
  __device__ T swapped(T value, int distance) const {
    using Wide = std::conditional_t<(sizeof(T) < 4), int, T>;
    return static_cast<T>(__shfl_xor_sync(members(), static_cast<Wide>(value), distance));
  }

  const Divisor* extents_;
  const NestGrid& grid_;
  int64_t worker_;
  int64_t next_;
  int64_t at_[Rank + 1];
};

template <class Operands, class Forms>
struct Nests {
  __device__ bool runs(int nest) const {
    const int64_t block = blockIdx.x - plan.grids[nest].first_block;
    return block >= 0 && block < plan.grids[nest].blocks;
  }

  template <int Rank>
  __device__ NestTask<Rank> tasks(Nth<Rank> /*rank*/, int nest) const {
    return {plan, plan.grids[nest]};
  }

  template <int N>
  __device__ NestElements<NthType<N, Operands>, NthType<N, Forms>> array(Nth<N> /*which*/) const {
    return {operands[N]};
  }

  __device__ int64_t batch_offset(const int64_t* strides, int64_t item) const {
    int64_t offset = 0;
    int axis = 0;
    OPFORGE_NO_UNROLL
    for (; axis + 1 < plan.batch_rank; ++axis)
      offset += plan.batch[axis].split(item) * strides[axis];
    return offset + item * strides[axis];
  }

  __device__ void fail(int site, int64_t index, int64_t size) const {
    report(*plan.fault, {index, size, true, plan.op, plan.sites + site});
  }

  const NestPlan& plan;
  const NestOperand* operands;
};

template <class F, class Forms, class None>
struct Grid<Path::kNests, F, Forms, None> {
  using Arguments = KernelArguments<NestPlan, NestOperand, Forms::kCount, F>;
  static constexpr int kThreads = kNestThreads;

  __device__ static void run(const Arguments& arguments) {
    arguments.functor()(Nests<typename F::Operands, Forms>{arguments.plan, arguments.operands});
  }
};

}  // namespace opforge::cuda
