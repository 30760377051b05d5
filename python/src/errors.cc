// C++ exceptions as Python's.
#include "opforge/compile/cache.h"
#include "opforge/device/memory.h"
#include "opforge/dispatch/operands.h"
#include "parts.h"

namespace opforge::python {
namespace {

PyObject* axis_error = nullptr;
PyObject* compiler_error = nullptr;
PyObject* device_error = nullptr;

template <class Kind>
bool is_a(const Error& error) {
  return dynamic_cast<const Kind*>(&error) != nullptr;
}

PyObject* python_class(const Error& error) {
  if (is_a<OverflowError>(error)) return PyExc_OverflowError;
  if (is_a<AxisError>(error)) return axis_error;
  if (is_a<ValueError>(error)) return PyExc_ValueError;
  if (is_a<TypeError>(error)) return PyExc_TypeError;
  if (is_a<IndexError>(error)) return PyExc_IndexError;
  if (is_a<CompilerError>(error)) return compiler_error;
  if (is_a<compile::UnsafeCache>(error)) return PyExc_PermissionError;
  return is_a<MemoryError>(error) ? PyExc_MemoryError : device_error;
}

}  // namespace

void raise_current_exception() {
  try {
    throw;
  } catch (const Error& error) {
    PyErr_SetString(python_class(error), error.what());
  } catch (nb::python_error& error) {
    if (error.matches(PyExc_MemoryError)) release_cached_memory(Device::cpu());
    error.restore();
  } catch (const std::bad_alloc&) {
    release_cached_memory(Device::cpu());  // Or the next call would fail in the same way.
    PyErr_NoMemory();
  } catch (const std::filesystem::filesystem_error& error) {
    errno = error.code().value();
    PyErr_SetFromErrnoWithFilename(PyExc_OSError, error.path1().c_str());
  } catch (const std::exception& error) {
    PyErr_SetString(PyExc_RuntimeError, error.what());
  }
}

void bind_errors(nb::module_& module) {
  const nb::tuple bases =
      nb::make_tuple(nb::handle(PyExc_ValueError), nb::handle(PyExc_IndexError));
  axis_error = PyErr_NewException("opforge.AxisError", bases.ptr(), nullptr);
  module.attr("AxisError") = nb::handle(axis_error);
  device_error = PyErr_NewExceptionWithDoc("opforge.DeviceError", "A GPU is missing or has failed.",
                                           PyExc_RuntimeError, nullptr);
  module.attr("DeviceError") = nb::handle(device_error);
  compiler_error =
      PyErr_NewExceptionWithDoc("opforge.CompilerError", "A compiler is missing, or has failed.",
                                PyExc_RuntimeError, nullptr);
  module.attr("CompilerError") = nb::handle(compiler_error);
  nb::register_exception_translator([](const std::exception_ptr& exception, void* /*payload*/) {
    try {
      std::rethrow_exception(exception);
    } catch (const Error&) {
      raise_current_exception();
    } catch (const std::filesystem::filesystem_error&) {
      raise_current_exception();
    } catch (const std::bad_alloc&) {
      raise_current_exception();
    }
  });
}

}  // namespace opforge::python
