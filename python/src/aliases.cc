#include "aliases.h"

#include <pthread.h>

#include <bit>
#include <map>
#include <mutex>

#include "opforge/core/overlap.h"

namespace opforge::python {
namespace {

struct Crossed {
  intptr_t end;
  Storage* storage;
};
using ByBegin = std::multimap<intptr_t, Crossed>;

std::mutex mutex;
// A forked child must not inherit the lock from a thread that it does not have.
[[maybe_unused]] const int fork_handler =
    pthread_atfork([] { mutex.lock(); }, [] { mutex.unlock(); }, [] { mutex.unlock(); });

// By the bit width of their length, which bounds how far before an address those that reach it
// can begin. Never destroyed: tensors may outlive static destructors.
std::map<int, ByBegin>& ranges() {
  static auto* instance = new std::map<int, ByBegin>;
  return *instance;
}

class Watch final : public Aliases {
 public:
  Watch(Storage& storage, Extent range) : storage_(storage) {
    const std::lock_guard lock(mutex);
    enter(range);
  }

  ~Watch() override {
    const std::lock_guard lock(mutex);
    home_->erase(entry_);
  }

  void extend(Extent range) {
    const std::lock_guard lock(mutex);
    const Extent both = {std::min(range.begin, entry_->first),
                         std::max(range.end, entry_->second.end)};
    home_->erase(entry_);
    enter(both);
  }

  bool has_pinned() const override {
    bool found = false;
    for_each_other([&](const Storage& other) { found = found || other.pins() > 0; });
    return found;
  }

  void mark_written() const override {
    for_each_other([](Storage& other) { other.change_version(); });
  }

 private:
  void enter(Extent range) {
    home_ = &ranges()[static_cast<int>(std::bit_width<uint64_t>(range.end - range.begin))];
    entry_ = home_->emplace(range.begin, Crossed{range.end, &storage_});
  }

  template <class Visit>
  void for_each_other(Visit visit) const {
    const std::lock_guard lock(mutex);
    const intptr_t begin = entry_->first;
    for (const auto& [width, crossed] : ranges()) {
      const auto last = crossed.lower_bound(entry_->second.end);
      for (auto at = crossed.lower_bound(begin - (intptr_t{1} << width)); at != last; ++at) {
        if (at->second.end > begin && at->second.storage != &storage_) visit(*at->second.storage);
      }
    }
  }

  Storage& storage_;
  ByBegin* home_ = nullptr;
  ByBegin::iterator entry_;
};

}  // namespace

void watch_aliases(const Tensor& x) {
  if (!x.has_data() || x.size() == 0) return;
  Storage& storage = *x.storage();
  if (storage.aliases() != nullptr)
    return static_cast<Watch*>(storage.aliases())->extend(extent(x));
  storage.set_aliases(std::make_unique<Watch>(storage, extent(x)));
}

}  // namespace opforge::python
