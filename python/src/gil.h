// Giving up the GIL, in a way that survives fork and the interpreter's exit.
#pragma once

#include <cxxabi.h>
#include <nanobind/nanobind.h>

#include "opforge/device/long_work.h"

namespace opforge::python {

namespace nb = nanobind;

// Gives it up for a scope, as a long op does.
struct WithoutGil : LongWork {
  WithoutGil() : LongWork(kElements) {}
};

[[noreturn]] void sleep_until_exit();

// For C++ that runs Python code. At exit, Python ends a daemon thread by unwinding its stack, which
// would free objects without the GIL and abort at the first noexcept frame. So it stops here.
template <class Body>
nb::object run_python(Body body) {
  try {
    return body();
  } catch (const abi::__forced_unwind&) {
    sleep_until_exit();
  }
}

}  // namespace opforge::python
