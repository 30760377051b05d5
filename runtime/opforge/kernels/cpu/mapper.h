// One thread's share of a kernel's elements, in any layout.
#pragma once

#include "opforge/device/isa.h"
#include "opforge/kernels/cpu/staging.h"

namespace opforge::cpu {

// The loop for an instruction set: a direct one, if one suits the operands.
class ChosenLoop {
 public:
  // A reduction has no sinks.
  ChosenLoop(const BoundKernel& kernel, Sources sources, Sinks sinks, Isa isa = current_isa())
      : types_(kernel.types()), constants_(kernel.constants) {
    const bool may_be_direct = sources.empty() || sources[0].tensor->dtype().is_narrow();
    loop_ = kernel.kernel.loop<Loop>(
        isa, may_be_direct ? prefer_direct(kernel, sources, sinks) : kernel.variant);
  }

  Repr repr(size_t operand) const { return types_[operand]; }
  // The dtype in which the loop takes an operand that is stored as `own`.
  DType type(size_t operand, DType own) const {
    return repr(operand) == own.repr() ? own : machine_dtype(repr(operand));
  }

  void operator()(void* const* operands, int64_t count, Pace pace = {}) const {
    loop_(operands, constants_, count, pace);
  }

 private:
  // The index of the loop.
  size_t prefer_direct(const BoundKernel& kernel, Sources sources, Sinks sinks);

  Loop loop_;
  const Repr* types_;
  const Constants& constants_;
};

// The elements that repay waking a thread for this kernel, or for a copy.
int64_t elements_per_thread(const BoundKernel* kernel);

// Whether an output is also an input.
bool is_in_place(Sources sources, Sinks sinks);

// For a map. Memory that has just been read is in the cache, so it is not written past it.
Traffic traffic_for(Sources sources, Sinks sinks);

// How a kernel's operands are reached.
struct Access {
  Traffic traffic;
  bool is_in_order = true;  // Whether the ranges of positions mostly follow one another.
  // The tensors of storages[k] are read and written in tiles[k].
  std::span<const Storage* const> storages = {};
  const Tile* tiles = nullptr;
  std::span<const void* const> fetched = {};  // The data of tensors that an earlier map has read.
};

class Mapper {
 public:
  // Without a kernel, it copies its one source. With a `term`, the kernel's output, or that
  // source, is not stored but handed to the caller in that dtype.
  Mapper(const BoundKernel* kernel, Sources sources, Sinks sinks, DType term, const Shape& elements,
         const Ints& axes, const Access& access);

  void run(int64_t begin, int64_t end);

  struct Terms {
    const void* values;
    bool prefetch;  // They lie in main memory, and what follows them is not on its way yet.
  };
  // `room` holds count + kGranule terms, and may be left unused.
  Terms terms(int64_t position, int64_t count, char* room);

 private:
  // Computes some of the next `most` elements, and says how many.
  int64_t step(int64_t position, int64_t most, void* terms);
  int64_t plain_run(int64_t position, int64_t most);
  void compute_plain(int64_t count, void* terms);
  void fill(int64_t count);
  int64_t reach(int64_t position, int64_t most);
  void compute(int64_t position, int64_t count, void* terms);
  void copy(int64_t begin, int64_t end);

  std::optional<ChosenLoop> loop_;
  Sinks sinks_;
  int64_t term_bytes_;
  Pace pace_;
  bool has_plain_runs_ = true;
  bool fills_ = false;  // Whether each run of its one output has a single value.
  bool is_in_place_;
  Stages<Reader> readers_;
  Stages<Writer> writers_;  // Of the sinks that are not null.
  alignas(64) char dropped_[kGranule * 8];
};

}  // namespace opforge::cpu
