#include "opforge/native/paths.h"

namespace opforge::native {

double points_of(const Group& group) {
  double count = 1;
  for (const Contraction::Axis& axis : group) count *= static_cast<double>(axis.size);
  return count;
}

void sort_like(Group& group, Role role) {
  const auto rank = [role](const Contraction::Axis& axis) {
    const auto stride = static_cast<uint64_t>(std::abs(axis.stride[role]));
    return std::tuple(stride - 1, -axis.size, std::abs(axis.stride[kResult]));
  };
  std::sort(group.begin(), group.end(),
            [&](const auto& a, const auto& b) { return rank(a) < rank(b); });
}

Path::Path(const Group& group, Role role, Role other) {
  for (const Contraction::Axis& axis : group) {
    const Leg leg = {axis.size, axis.stride[role], axis.stride[other]};
    Leg* inner = legs_.empty() ? nullptr : &legs_.back();
    if (inner != nullptr && leg.stride == inner->stride * inner->size &&
        leg.other == inner->other * inner->size) {
      inner->size *= leg.size;
    } else {
      legs_.push_back(leg);
    }
  }
  if (legs_.empty()) legs_.push_back({1, 1, 0});
}

template <class Visit>
void Path::each_run(int64_t first, int count, Visit visit) const {
  const Leg inner = legs_[0];
  Ints at(legs_.size(), 0);
  int64_t offset = 0;  // Both leave out the innermost leg.
  int64_t other = 0;
  for (size_t k = 0; first > 0; first /= legs_[k++].size) {
    at[k] = first % legs_[k].size;
    offset += k > 0 ? at[k] * legs_[k].stride : 0;
    other += k > 0 ? at[k] * legs_[k].other : 0;
  }
  int64_t skipped = at[0];
  for (int place = 0; place < count; skipped = 0) {
    const auto length = static_cast<int>(std::min<int64_t>(inner.size - skipped, count - place));
    visit(Run{offset + skipped * inner.stride, other + skipped * inner.other, place, length});
    place += length;
    for (size_t k = 1; k < legs_.size(); ++k) {
      const Leg& leg = legs_[k];
      offset += leg.stride;
      other += leg.other;
      if (++at[k] < leg.size) break;
      at[k] = 0;
      offset -= leg.size * leg.stride;
      other -= leg.size * leg.other;
    }
  }
}

Offsets Path::offsets(int64_t first, int count, int64_t* room, int64_t* others) const {
  const Leg inner = legs_[0];
  each_run(first, count, [&](const Run run) {
    for (int k = 0; k < run.count; ++k) room[run.place + k] = run.offset + k * inner.stride;
    if (others == nullptr) return;
    for (int k = 0; k < run.count; ++k) others[run.place + k] = run.other + k * inner.other;
  });
  return {room, count};
}

Runs Path::runs(int64_t first, int count, Run* room) const {
  Run* next = room;
  each_run(first, count, [&](const Run run) { *next++ = run; });
  return {room, static_cast<int>(next - room), step(), other_step()};
}

Runs Path::vectors(int64_t first, int count, Run* room, int lanes, bool is_aligned) const {
  const Leg inner = legs_[0];
  Run* next = room;
  each_run(first, count, [&](const Run run) {
    for (int done = 0; done < run.count; done += next++->count) {
      const int place = run.place + done;
      const int most = is_aligned ? lanes - (place & (lanes - 1)) : lanes;
      *next = {run.offset + done * inner.stride, run.other + done * inner.other, place,
               std::min(most, run.count - done)};
    }
  });
  return {room, static_cast<int>(next - room), step(), other_step()};
}

}  // namespace opforge::native
