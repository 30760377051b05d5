// A group of a contraction's axes, as the one or two operands that a loop walks see it.
#pragma once

#include "opforge/native/contraction.h"
#include "opforge/native/cpu/product_loops.h"

namespace opforge::native {

// Some axes, the innermost first. Its points are numbered in that order.
using Group = SmallVector<Contraction::Axis, 6>;

// As a float: with operands that are broadcast, it may not fit an integer.
double points_of(const Group& group);

// Puts the axes in the order in which they lie in an operand's memory. Those that it lacks go last.
void sort_like(Group& group, Role role);

class Path {
 public:
  Path(const Group& group, Role role, Role other);
  Path(const Group& group, Role role) : Path(group, role, role) {}

  // Of the points that lie evenly spaced.
  int64_t length() const { return legs_[0].size; }
  int64_t step() const { return legs_[0].stride; }
  int64_t other_step() const { return legs_[0].other; }

  // These list `count` points from `first` on, in `room`.
  Offsets offsets(int64_t first, int count, int64_t* room, int64_t* others = nullptr) const;
  Runs runs(int64_t first, int count, Run* room) const;
  // With `is_aligned`, they are cut where a vector of their places ends.
  Runs vectors(int64_t first, int count, Run* room, int lanes, bool is_aligned) const;

 private:
  struct Leg {
    int64_t size;
    int64_t stride;
    int64_t other;
  };

  template <class Visit>
  void each_run(int64_t first, int count, Visit visit) const;

  SmallVector<Leg, 6> legs_;  // As few as possible, and one at least.
};

}  // namespace opforge::native
