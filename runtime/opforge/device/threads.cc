#include "opforge/device/threads.h"

#include <omp.h>
#include <pthread.h>

#include <atomic>
#include <exception>
#include <mutex>
#include <utility>

#include "opforge/core/error.h"

namespace opforge {
namespace {

std::atomic<int> chosen_threads = 0;
std::atomic<TaskRunner> lent_runner = nullptr;

// libgomp hangs in the child of a process that has used it, also if the host program was the user.
std::atomic<bool> forked = false;
[[maybe_unused]] const int fork_handler = pthread_atfork(nullptr, nullptr, [] { forked = true; });

thread_local bool is_in_task = false;

void run_with_openmp(int count, FunctionRef<void(int)> task) {
#pragma omp parallel for num_threads(count) schedule(static, 1)
  for (int index = 0; index < count; ++index) task(index);
}

// An exception must not leave a worker: OpenMP would end the program. That of the first task is
// thrown again here, so that the error does not depend on timing.
void run_tasks(int count, FunctionRef<void(int)> task) {
  std::mutex mutex;
  std::exception_ptr error;
  int first_failed = count;
  const TaskRunner lent = lent_runner;
  (lent != nullptr ? lent : run_with_openmp)(count, [&](int index) {
    const bool was_in_task = std::exchange(is_in_task, true);
    try {
      task(index);
      is_in_task = was_in_task;
    } catch (...) {
      is_in_task = was_in_task;
      const std::lock_guard lock(mutex);
      if (index > first_failed) return;
      first_failed = index;
      error = std::current_exception();
    }
  });
  if (error) std::rethrow_exception(error);
}

}  // namespace

int num_threads() {
  if (is_in_task || (forked && lent_runner == nullptr)) return 1;
  const int chosen = chosen_threads;
  return chosen > 0 ? chosen : omp_get_max_threads();
}

void set_num_threads(int count) {
  if (count < 0) fail<ValueError>("set_num_threads: the count is ", count);
  chosen_threads = count;
}

void set_task_runner(TaskRunner runner) { lent_runner = runner; }

void parallel_for(int64_t count, int64_t grain, FunctionRef<void(int64_t, int64_t)> body) {
  grain = std::max<int64_t>(grain, 1);
  const int64_t threads = count < 2 * grain ? 1 : std::min<int64_t>(num_threads(), count / grain);
  if (threads == 1) return body(0, count);
  const auto boundary = [&](int64_t index) {
    return count / threads * index + std::min(index, count % threads);
  };
  run_tasks(static_cast<int>(threads),
            [&](int index) { body(boundary(index), boundary(index + 1)); });
}

}  // namespace opforge
