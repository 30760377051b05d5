#include "gil.h"

#include <unistd.h>

#include <chrono>
#include <thread>

#include "parts.h"

namespace opforge::python {
namespace {

// The GIL guards both.
int working = 0;  // Threads that gave it up for long work, and do not have it back yet.
int holds = 0;    // While there is one, long work keeps the GIL.

constexpr LongWorkHooks kGilHooks = {
    []() -> void* {
      if (PyGILState_Check() == 0 || holds > 0) return nullptr;
      ++working;
      return PyEval_SaveThread();
    },
    [](void* state) {
      if (state == nullptr) return;
      PyEval_RestoreThread(static_cast<PyThreadState*>(state));
      --working;
    },
};

// After this no other thread is inside a kernel while the caller has the GIL. A fork would copy
// its locks, and an exit would free its memory under it.
void hold_long_work() {
  ++holds;
  while (working > 0) {
    const nb::gil_scoped_release released;
    std::this_thread::sleep_for(std::chrono::microseconds(100));
  }
}

}  // namespace

void sleep_until_exit() {
  while (true) pause();
}

void bind_gil() {
  set_long_work_hooks(&kGilHooks);
  const nb::object hold = nb::cpp_function(hold_long_work);
  nb::module_::import_("atexit").attr("register")(hold);
  nb::module_::import_("os").attr("register_at_fork")(
      nb::arg("before") = hold, nb::arg("after_in_parent") = nb::cpp_function([] { --holds; }),
      nb::arg("after_in_child") = nb::cpp_function([] { holds = 0; }));
}

}  // namespace opforge::python
