#include "opforge/device/gpu_storage.h"

#include <algorithm>
#include <atomic>
#include <functional>
#include <list>
#include <mutex>
#include <vector>

#include "opforge/core/error.h"
#include "opforge/device/gpu.h"
#include "opforge/device/memory.h"

namespace opforge {
namespace {

// Gives false if it must be tried again later. Destroying it drops what it holds.
using Release = std::function<bool()>;

class WaitingReleases {
 public:
  // Never destroyed: tensors may outlive static destructors.
  static WaitingReleases& get() {
    static auto* instance = new WaitingReleases;
    return *instance;
  }

  void run_or_keep(Release release) {
    if (release()) return;
    const std::lock_guard lock(mutex_);
    waiting_.push_back(std::move(release));
    count_ = waiting_.size();
  }

  // Stops once `failures` must still wait. Those go to the back, so none holds up the others.
  void retry(size_t failures) {
    for (size_t turns = count_; turns > 0 && failures > 0; --turns) {
      // No lock is held while it runs, because another library's deleter may do anything.
      std::list<Release> taken = take_oldest();
      if (taken.empty() || taken.front()()) continue;
      --failures;
      const std::lock_guard lock(mutex_);
      waiting_.splice(waiting_.end(), taken);
      count_ = waiting_.size();
    }
  }

 private:
  std::list<Release> take_oldest() {
    std::list<Release> taken;
    const std::lock_guard lock(mutex_);
    if (!waiting_.empty()) taken.splice(taken.end(), waiting_, waiting_.begin());
    count_ = waiting_.size();
    return taken;
  }

  std::mutex mutex_;
  std::list<Release> waiting_;
  std::atomic<size_t> count_ = 0;
};

uint64_t capture_id(const Stream& stream) {
  return Gpu::get(stream.device().index).capture_id(stream.handle());
}

// The streams on which work has used some memory.
class Users {
 public:
  void add(Stream stream) {
    const std::lock_guard lock(mutex_);
    if (std::find(streams_.begin(), streams_.end(), stream) == streams_.end()) {
      streams_.push_back(std::move(stream));
    }
  }

  std::vector<Stream> take() { return std::move(streams_); }

 private:
  std::mutex mutex_;
  std::vector<Stream> streams_;
};

// The memory is reused in the order of its home stream, which must wait for all other users.
struct Free {
  bool operator()() const {
    const uint64_t capture = capture_id(home);
    // Within a capture, only that capture's own allocations may be freed.
    if (capture != 0 && capture != birth_capture) return false;
    // An event between a captured stream and another would pull that one into the capture.
    const auto is_apart = [&](const Stream& user) { return capture_id(user) != capture; };
    if (std::any_of(other_users.begin(), other_users.end(), is_apart)) return false;
    for (const Stream& user : other_users) {
      Gpu::get(home.device().index).order_streams(user.handle(), home.handle());
    }
    allocator->release(data, bytes, home);
    return true;
  }

  Allocator* allocator;
  Stream home;
  uint64_t birth_capture;
  size_t bytes;
  void* data;
  std::vector<Stream> other_users;
};

class OwnedStorage final : public Storage {
 public:
  OwnedStorage(size_t bytes, Device device)
      : free_{&current_allocator(device), Stream::current(device), 0, bytes, nullptr, {}} {
    if (bytes == 0) return;
    const ActiveGpu active(Gpu::get(device.index));
    free_.birth_capture = capture_id(free_.home);
    free_.data = free_.allocator->allocate(bytes, free_.home);
  }

  ~OwnedStorage() override {
    if (free_.data == nullptr) return;
    free_.other_users = other_users_.take();
    if (!free_()) WaitingReleases::get().run_or_keep(std::move(free_));
  }

  bool is_borrowed() const override { return false; }

  void record_use() override {
    Stream user = Stream::current(free_.home.device());
    if (user != free_.home) other_users_.add(std::move(user));
  }

  void* data() const { return free_.data; }

 private:
  Free free_;
  Users other_users_;
};

// Another library's allocator knows nothing of our streams, so the host must see their work done.
struct Hold {
  bool operator()() try {
    for (; !streams.empty(); streams.pop_back()) {
      if (capture_id(streams.back()) != 0) return false;
      events.emplace_back(streams.back());
    }
    return std::all_of(events.begin(), events.end(), std::mem_fn(&Event::done));
  } catch (const DeviceError&) {
    return true;  // A GPU that has failed runs nothing more.
  }

  std::shared_ptr<const void> owner;
  std::vector<Stream> streams;  // Those that have no event yet.
  std::vector<Event> events = {};
};

class HeldStorage final : public Storage {
 public:
  explicit HeldStorage(const Tensor& x) : owner_(x.shared_storage()), device_(x.device()) {}

  ~HeldStorage() override {
    WaitingReleases::get().run_or_keep(Hold{std::move(owner_), users_.take()});
  }

  void record_use() override { users_.add(Stream::current(device_)); }

 private:
  std::shared_ptr<const void> owner_;
  Device device_;
  Users users_;
};

// Each call that may add a release tries the oldest, so they cannot pile up.
void retry_some_releases() { WaitingReleases::get().retry(1); }

}  // namespace

Tensor allocate_on_gpu(const Shape& shape, DType dtype, Device device, size_t bytes) {
  retry_some_releases();
  auto storage = std::make_shared<OwnedStorage>(bytes, device);
  void* data = storage->data();
  return {std::move(storage), data, dtype, shape, contiguous_strides(shape), device};
}

Tensor held_for_queued_work(const Tensor& x) {
  retry_some_releases();
  const Tensor view(std::make_shared<HeldStorage>(x), x.data(), x.dtype(), x.shape(), x.strides(),
                    x.device());
  return x.is_read_only() ? view.as_read_only() : view;
}

void hold_until_done(std::shared_ptr<const void> owner, const Stream& stream) {
  retry_some_releases();
  WaitingReleases::get().run_or_keep(Hold{std::move(owner), {stream}});
}

void retry_releases() { WaitingReleases::get().retry(SIZE_MAX); }

}  // namespace opforge
