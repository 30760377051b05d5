#include "work.h"

#include <unordered_set>

#include "address_space.h"
#include "devices.h"

namespace emulator {
namespace {

void run(Work& work) {
  try {
    if (work.action && !has_fault(work.device)) {
      const DeviceAccess access(work.device);
      work.action();
    }
  } catch (Failure& fault) {
    set_fault(work.device, std::move(fault));
  }
}

}  // namespace

// The latest first where the dependencies leave a choice, so that a missing one shows.
std::vector<Work*> in_order(std::span<const WorkPtr> last) {
  std::vector<Work*> order;
  std::unordered_set<const Work*> seen;
  std::vector<std::pair<Work*, bool>> pending;  // With whether its dependencies are listed.
  for (const WorkPtr& work : last) pending.emplace_back(work.get(), false);
  while (!pending.empty()) {
    const auto [work, is_ready] = pending.back();
    pending.pop_back();
    if (is_ready) order.push_back(work);
    if (work == nullptr || work->is_done || !seen.insert(work).second) continue;
    pending.emplace_back(work, true);
    for (const WorkPtr& earlier : work->after) pending.emplace_back(earlier.get(), false);
  }
  return order;
}

void finish(const WorkPtr& work) {
  // Each item is kept alive by a later one, until that has run too.
  for (Work* item : in_order({&work, 1})) {
    run(*item);
    *item = {item->device, nullptr, {}, true};
  }
}

}  // namespace emulator
