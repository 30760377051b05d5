#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <thread>

#include "support.h"

namespace opforge {
namespace {

class Threads : public testing::Test {
  void TearDown() override {
    set_num_threads(0);
    set_task_runner(nullptr);
    set_isa(best_isa());
  }
};

// Its sum cancels almost wholly, so any change in the order of the additions shows.
Tensor cancelling(const Shape& shape) {
  std::vector<float> values(element_count(shape));
  for (size_t i = 0; i < values.size(); ++i) {
    values[i] = static_cast<float>(1.1 * (static_cast<double>(i) - 655360.5));
  }
  return from_values(values, shape);
}

TEST_F(Threads, SumsHaveTheSameBitsOnAnyNumberAndInstructionSet) {
  const Tensor x = cancelling({2, 655361});
  const Tensor columns = cancelling({131072, 10});
  const auto sums = [&] {
    return std::tuple(values_of(sum(x)), values_of(sum(x, 1)), values_of(sum(columns, 0)));
  };
  set_num_threads(1);
  const auto expected = sums();
  for (const Isa isa : kAllIsas) {
    for (const int threads : {2, 3, 7}) {
      set_isa(std::min(isa, best_isa()));
      set_num_threads(threads);
      EXPECT_EQ(sums(), expected) << text(isa, " on ", threads, " threads");
    }
  }
}

std::atomic<int> lent_tasks = 0;

TEST_F(Threads, ALentRunnerGetsTheWork) {
  set_num_threads(3);
  set_task_runner([](int count, FunctionRef<void(int)> task) {
    for (int index = count; index-- > 0; ++lent_tasks) task(index);
  });
  const Tensor ones = ones_like(Tensor::shape_only({1 << 20}, float32));
  EXPECT_EQ(lent_tasks, 3);
  EXPECT_EQ(values_of(sum(ones)), Values{1 << 20});
}

TEST_F(Threads, ManyMayCallOpsAtOnce) {
  const Tensor ones = ones_like(Tensor::shape_only({100000}, float16));
  std::vector<std::jthread> callers(4);
  for (std::jthread& caller : callers) {
    caller = std::jthread([&] {
      for (int i = 0; i < 20; ++i) {
        EXPECT_EQ(values_of(sum(add(ones, ones), 0, float32)), Values{200000});
      }
    });
  }
}

TEST_F(Threads, AForkedChildCanStillCompute) {
  set_num_threads(2);
  const Tensor ones = ones_like(Tensor::shape_only({1 << 20}, float32));
  const pid_t child = fork();
  if (child == 0) {
    alarm(60);  // A hang becomes a failure.
    _exit(values_of(sum(add(ones, ones))) == Values{2 << 20} ? 0 : 1);
  }
  int status = -1;
  ASSERT_EQ(waitpid(child, &status, 0), child);
  EXPECT_EQ(status, 0);
}

}  // namespace
}  // namespace opforge
