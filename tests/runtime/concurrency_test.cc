// Many threads at once, for ThreadSanitizer. It cannot see libgomp's barriers, so ops get
// std::threads instead. Five ops and two dtypes are enough to build these tests: add, multiply,
// sum, stack and take, on float32 and int64.
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <latch>
#include <mutex>
#include <thread>

#include "support.h"

namespace opforge {
namespace {

constexpr int kCallers = 4;
constexpr int kRounds = 10;
constexpr int64_t kLong = 1 << 17;  // Enough for an op to share out.

// Runs work(0) to work(count - 1), each on its own thread, all starting together.
void on_threads(int count, FunctionRef<void(int)> work) {
  std::latch start(count);
  std::vector<std::jthread> threads(count);
  for (int index = 0; index < count; ++index) {
    threads[index] = std::jthread([&, index] {
      start.arrive_and_wait();
      work(index);
    });
  }
}

// The same, several times on each of the callers' threads.
void repeatedly(FunctionRef<void(int caller, int round)> work, int rounds = kRounds) {
  on_threads(kCallers, [&](int caller) {
    for (int round = 0; round < rounds; ++round) work(caller, round);
  });
}

Tensor filled(int64_t size, int value) {
  return from_values(std::vector(size, static_cast<float>(value)), {size});
}

double total(const Tensor& x) { return values_of(sum(x))[0]; }

class Concurrency : public testing::Test {
  void SetUp() override {
    set_num_threads(3);
    set_task_runner(on_threads);
  }

  void TearDown() override {
    set_num_threads(0);
    set_task_runner(nullptr);
    set_cpu_cache_limit(kDefaultCpuCacheLimit);
    set_isa(best_isa());
  }
};

TEST_F(Concurrency, OpsShareTheirInputs) {
  const Tensor ones = filled(kLong, 1);
  const Tensor rows = from_values<int64_t>({1, 1, 0}, {3});
  repeatedly([&](int caller, int /*round*/) {
    const Tensor pair = stack({ones, multiply(ones, filled(1, caller))});
    EXPECT_EQ(total(take(pair, rows, 0)), kLong * (2 * caller + 1));
    EXPECT_EQ(total(sum(pair, 0)), kLong * (caller + 1));
  });
}

TEST_F(Concurrency, OpsWriteToTheirOwnPartsOfOneTensor) {
  const Tensor whole = filled(kCallers * kLong, 0);
  const Tensor step = filled(1, 1);
  repeatedly([&](int caller, int /*round*/) {
    const Tensor part = views::slice(whole, 0, caller * kLong, (caller + 1) * kLong);
    add_into(part, part, step);
  });
  EXPECT_EQ(total(whole), kCallers * kLong * kRounds);
}

TEST_F(Concurrency, SettingsChangeWhileOpsRun) {
  const Tensor ones = filled(kLong, 1);
  repeatedly([&](int caller, int round) {
    set_num_threads(1 + (caller + round) % 3);
    set_isa(round % 2 == 0 ? Isa::kBaseline : best_isa());
    EXPECT_EQ(total(add(ones, ones)), 2 * kLong);
  });
}

TEST_F(Concurrency, EachCallerGetsItsOwnError) {
  const Tensor x = filled(2, 1);
  repeatedly([&](int caller, int /*round*/) {
    const Tensor index = from_values<int64_t>({caller + 2}, {1});
    EXPECT_THAT(message_of<IndexError>([&] { take(x, index); }),
                testing::StartsWith(text("take: index ", caller + 2)));
  });
}

TEST_F(Concurrency, TheCacheGivesABlockToOneThreadAtATime) {
  constexpr size_t kLimit = 1 << 20;
  set_cpu_cache_limit(kLimit);
  std::mutex mutex;
  Tensor passed_on;  // So that blocks are freed by other threads than took them.
  repeatedly(
      [&](int caller, int round) {
        const int64_t size = 10000 * (1 + round % 5);
        Tensor x = filled(size, caller);
        if (round % 16 == caller) release_cached_memory(Device::cpu());
        EXPECT_EQ(total(x), size * caller);
        EXPECT_LE(cpu_cached_bytes(), kLimit);
        const std::lock_guard lock(mutex);
        std::swap(x, passed_on);
      },
      100);
}

TEST_F(Concurrency, GradientsSaveTheSameTensors) {
  const Tensor weight = filled(kLong, 2);
  const Tensor index = from_values<int64_t>({0, 0, 0}, {3});
  const auto slope = grad([&](const Tensor& w, const Tensor& x) {
    return sum(take(stack({multiply(multiply(w, w), x)}), index, 0));
  });
  repeatedly([&](int caller, int /*round*/) {
    EXPECT_EQ(total(slope(weight, filled(1, caller))), kLong * 12 * caller);
  });
  EXPECT_EQ(weight.storage()->pins(), 0);
}

TEST_F(Concurrency, OnePullbackServesAll) {
  const Tensor x = filled(100, 3);
  const auto pull = vjp([](const Tensor& t) { return multiply(t, t); }, x).second;
  repeatedly([&](int caller, int /*round*/) {
    EXPECT_EQ(values_of(std::get<0>(pull(filled(100, caller)))), Values(100, 6 * caller));
  });
  EXPECT_EQ(x.storage()->pins(), 0);
}

// With more shapes than a graph keeps traces or plans for, so that some are dropped while in use.
TEST_F(Concurrency, OneGraphServesAll) {
  const Tensor scale = filled(1, 3);
  const auto slope = grad([&](const Tensor& x) { return sum(multiply(multiply(x, x), scale)); });
  for (const auto& shared : {graph(slope), graph(slope, spec({kUnknown}, float32))}) {
    repeatedly(
        [&](int caller, int round) {
          const int64_t size = round % 40 == 0 ? kLong : 1 + round / 2;
          EXPECT_EQ(total(shared(filled(size, caller))), size * 6 * caller);
        },
        160);
  }
}

TEST_F(Concurrency, EachThreadHasItsOwnCurrentStream) {
  const Stream shared(Device::cpu());
  const Event start(shared);
  int handles[kCallers] = {};
  repeatedly([&](int caller, int /*round*/) {
    const StreamScope outer(shared);
    const StreamScope inner(Stream::borrow(&handles[caller], Device::cpu()));
    const Stream own = Stream::current(Device::cpu());
    own.wait(start);
    EXPECT_EQ(total(filled(1000, caller)), 1000 * caller);
    EXPECT_EQ(own.handle(), &handles[caller]);
    EXPECT_GE(Event(own).seconds_since(start), 0);
  });
}

// All ranges but the first throw.
void expect_first_error_after_all_ranges() {
  std::atomic<int64_t> covered = 0;
  const auto body = [&](int64_t begin, int64_t end) {
    covered += end - begin;
    if (begin > 0) fail<MemoryError>("from ", begin);
  };
  EXPECT_EQ(message_of<MemoryError>([&] { parallel_for(30, 1, body); }), "from 10");
  EXPECT_EQ(covered, 30);
}

TEST_F(Concurrency, AWorkersExceptionReachesTheCaller) { expect_first_error_after_all_ranges(); }

// These two are not for the sanitizers, which follow neither OpenMP nor a fork among threads.
using Unsanitized = Concurrency;

TEST_F(Unsanitized, AnOpenMpWorkersExceptionReachesTheCaller) {
  set_task_runner(nullptr);
  expect_first_error_after_all_ranges();
}

TEST_F(Unsanitized, AChildForkedWhileOthersWorkInheritsNoLock) {
  const Tensor x = filled(1, 3);
  const auto slope = grad([](const Tensor& t) { return t; });
  const auto works = [&] {
    return allocate({kLong}, float32).has_data() && values_of(slope(x)) == Values{1};
  };
  ASSERT_TRUE(works());
  const std::jthread other([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) works();
  });
  for (int round = 0; round < 100; ++round) {
    const pid_t child = fork();
    if (child == 0) {
      alarm(60);  // A hang becomes a failure.
      _exit(works() ? 0 : 1);
    }
    int status = -1;
    ASSERT_EQ(waitpid(child, &status, 0), child);
    ASSERT_EQ(status, 0);
  }
}

}  // namespace
}  // namespace opforge
