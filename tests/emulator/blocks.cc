#include "blocks.h"

#include <algorithm>
#include <boost/context/detail/fcontext.hpp>
#include <cfenv>
#include <deque>
#include <memory>
#include <numeric>
#include <optional>
#include <random>
#include <vector>

#include "devices.h"

// What kernels read as threadIdx, blockIdx, blockDim and gridDim.
extern "C" {
uint3 emulator_thread_index, emulator_block_index, emulator_block_size, emulator_grid_size;
}

namespace emulator {
namespace {

// Boost's fiber class unwinds a stack that is abandoned, which a kernel's frames do not allow.
namespace context = boost::context::detail;

constexpr int kWarpLanes = 32;

uint3 coordinates(uint64_t index, const uint3& size) {
  return {static_cast<unsigned>(index % size.x), static_cast<unsigned>(index / size.x % size.y),
          static_cast<unsigned>(index / size.x / size.y)};
}

std::string to_string(const uint3& at) {
  return "(" + std::to_string(at.x) + ", " + std::to_string(at.y) + ", " + std::to_string(at.z) +
         ")";
}

// CUDA promises no order among blocks, nor among threads between barriers. So each launch draws
// one.
class Order {
 public:
  Order(uint64_t count, std::minstd_rand& random) : count_(count) {
    const uint64_t kind = random() % 3;
    if (kind == 1) first_ = step_ = count - 1;
    if (kind < 2) return;
    first_ = random() % count;
    for (step_ = random() % count; std::gcd(step_, count) != 1;) ++step_;
  }

  uint64_t operator[](uint64_t turn) const { return (first_ + __uint128_t{turn} * step_) % count_; }

 private:
  uint64_t count_;
  uint64_t first_ = 0;
  uint64_t step_ = 1;
};

struct Thread {
  int index;
  uint3 position;
  context::fcontext_t fiber = nullptr;
  unsigned shuffle_lanes = 0;  // While it waits in a shuffle, the lanes that it named.
  int shuffle_distance = 0;
  uint64_t offered = 0;
  uint64_t received = 0;
};

class Launch {
 public:
  explicit Launch(const cudaKernelNodeParams& kernel) : kernel_(kernel) {
    emulator_grid_size = {kernel.gridDim.x, kernel.gridDim.y, kernel.gridDim.z};
    emulator_block_size = {kernel.blockDim.x, kernel.blockDim.y, kernel.blockDim.z};
    const int count = kernel.blockDim.x * kernel.blockDim.y * kernel.blockDim.z;
    const Order order(count, random);
    threads_.reserve(count);
    for (int i = 0; i < count; ++i) threads_.push_back({i, coordinates(i, emulator_block_size)});
    for (int turn = 0; turn < count; ++turn) starting_order_.push_back(&threads_[order[turn]]);
  }

  void run() {
    const dim3 grid = kernel_.gridDim;
    const uint64_t blocks = uint64_t{grid.x} * grid.y * grid.z;
    const Order order(blocks, random);
    running = this;
    for (uint64_t turn = 0; turn < blocks; ++turn) {
      emulator_block_index = coordinates(order[turn], emulator_grid_size);
      running_block = {running_block.number + 1, kernel_.sharedMemBytes};
      run_block();
    }
  }

  void wait_for_block(int line) {
    if (!at_barrier_.empty() && line != barrier_line_) {
      stop(cudaErrorLaunchFailure, "waits at another barrier than the rest of its block");
    }
    barrier_line_ = line;
    at_barrier_.push_back(current_);
    if (at_barrier_.size() == threads_.size()) {
      ready_.assign(at_barrier_.begin(), at_barrier_.end());
      at_barrier_.clear();
    }
    yield();
  }

  uint64_t shuffle_xor(unsigned lanes, uint64_t value, int distance) {
    Thread& self = *current_;
    const int lane = self.index % kWarpLanes;
    const std::span<Thread> warp = warp_of(self);
    lanes &= ~0U >> (kWarpLanes - warp.size());
    if ((lanes >> lane & 1) == 0) stop(cudaErrorLaunchFailure, "is not in its shuffle's mask");
    self.shuffle_lanes = lanes;
    self.shuffle_distance = distance;
    self.offered = value;
    unsigned& arrived = shuffling_[self.index / kWarpLanes];
    arrived |= 1U << lane;
    if ((arrived & lanes) == lanes) {
      arrived &= ~lanes;
      exchange(warp, lanes);
    }
    yield();
    return self.received;
  }

  [[noreturn]] void stop(cudaError_t status, const std::string& what) {
    failure_ = {status, "thread " + to_string(emulator_thread_index) + " of block " +
                            to_string(emulator_block_index) + " " + what};
    yield();
    __builtin_unreachable();
  }

  static inline Launch* running = nullptr;

 private:
  void run_block() {
    started_ = finished_ = fibers_ = 0;
    in_kernel = true;
    pause(host_);
    in_kernel = false;
    if (failure_) throw Failure(*failure_);
    if (finished_ == threads_.size()) return;
    throw Failure{cudaErrorLaunchFailure,
                  "some threads of block " + to_string(emulator_block_index) +
                      " wait at a barrier or a shuffle that the others never reach"};
  }

  // A thread that is ready, else a fiber for new ones, else the host.
  context::fcontext_t next_to_run() {
    if (failure_) return host_;
    if (!ready_.empty()) {
      switch_to(*ready_.front());
      ready_.pop_front();
      return current_->fiber;
    }
    if (started_ == threads_.size()) return host_;
    return context::make_fcontext(stacks + ++fibers_ * kStackBytes, kStackBytes, run_threads);
  }

  // Whoever runs next notes in `place` where the caller goes on.
  void pause(context::fcontext_t& place) {
    if (!failure_ && !ready_.empty() && &ready_.front()->fiber == &place) return ready_.pop_front();
    note_paused(context::jump_fcontext(next_to_run(), &place));
  }

  static void note_paused(context::transfer_t from) {
    *static_cast<context::fcontext_t*>(from.data) = from.fctx;
  }

  // A fiber runs new threads until one of them has to wait, so a kernel without barriers needs one.
  static void run_threads(context::transfer_t from) {
    Launch& launch = *running;
    const KernelAddress& kernel = launch.kernel_.func;
    note_paused(from);
    while (launch.ready_.empty() && launch.started_ < launch.threads_.size()) {
      launch.switch_to(*launch.starting_order_[launch.started_++]);
      kernel.call(kernel.function, launch.kernel_.kernelParams);
      ++launch.finished_;
    }
    launch.yield();
  }

  void switch_to(Thread& thread) {
    current_ = &thread;
    emulator_thread_index = thread.position;
  }

  void yield() { pause(current_->fiber); }

  std::span<Thread> warp_of(const Thread& thread) {
    const auto rest = std::span(threads_).subspan(thread.index - thread.index % kWarpLanes);
    return rest.first(std::min<size_t>(rest.size(), kWarpLanes));
  }

  // The warp then runs on as far as it can before any other, as one may on a GPU.
  void exchange(std::span<Thread> warp, unsigned lanes) {
    for (Thread& thread : warp) {
      const int lane = thread.index % kWarpLanes;
      if ((lanes >> lane & 1) == 0) continue;
      if (thread.shuffle_lanes != lanes) {
        stop(cudaErrorLaunchFailure, "shuffles with a lane that has another mask");
      }
      const int source = (lane ^ thread.shuffle_distance) % kWarpLanes;
      thread.received = (lanes >> source & 1) != 0 ? warp[source].offered : ~uint64_t{0};
      ready_.push_front(&thread);
    }
  }

  static inline std::minstd_rand random;  // Its seed is fixed, so a run can be repeated.

  const cudaKernelNodeParams& kernel_;
  std::vector<Thread> threads_;
  std::vector<Thread*> starting_order_;
  std::deque<Thread*> ready_;
  std::vector<Thread*> at_barrier_;
  int barrier_line_ = 0;
  unsigned shuffling_[kMostThreads / kWarpLanes] = {};  // By warp, the lanes that wait in one.
  size_t fibers_ = 0;
  size_t started_ = 0;
  size_t finished_ = 0;
  Thread* current_ = nullptr;
  context::fcontext_t host_ = nullptr;
  std::optional<Failure> failure_;
};

}  // namespace

alignas(64) char stacks[kMostThreads * kStackBytes];
RunningBlock running_block;
thread_local constinit bool in_kernel = false;

// A switch between fibers whose floating-point flags differ is several times slower, so all are
// set.
void run_grid(const cudaKernelNodeParams& kernel) {
  std::fenv_t hosts;
  std::fegetenv(&hosts);
  const std::unique_ptr<std::fenv_t, int (*)(const std::fenv_t*)> restore(&hosts, std::fesetenv);
  fesetexcept(FE_ALL_EXCEPT);
  Launch(kernel).run();
}

void fault(cudaError_t status, const std::string& what) { Launch::running->stop(status, what); }

void wait_for_block(int line) { Launch::running->wait_for_block(line); }

uint64_t shuffle_xor(unsigned lanes, uint64_t value, int distance) {
  return Launch::running->shuffle_xor(lanes, value, distance);
}

}  // namespace emulator
