#pragma once

#include <exception>
#include <string>
#include <utility>

#include "opforge/core/text.h"

namespace opforge {

// The base of all of opforge's exceptions. One that leaves an op starts with the op's name.
class Error : public std::exception {
 public:
  explicit Error(std::string message) : message_(std::move(message)) {}
  const char* what() const noexcept override { return message_.c_str(); }

  // Lets helpers throw without knowing which op they serve.
  virtual void blame(std::string_view op) { message_ = text(op, ": ", message_); }

 private:
  std::string message_;
};

// A shape, an attribute or an output that the op cannot take.
class ValueError : public Error {
  using Error::Error;
};

// An axis that the tensor lacks. In Python it is an IndexError too, as in NumPy.
class AxisError : public ValueError {
  using ValueError::ValueError;
};

// An integer that its dtype cannot hold.
class OverflowError : public ValueError {
  using ValueError::ValueError;
};

// A dtype, or a kind of argument, that the op cannot take.
class TypeError : public Error {
  using Error::Error;
};

class IndexError : public Error {
  using Error::Error;
};

class MemoryError : public Error {
  using Error::Error;
};

// A GPU that is missing or has failed.
class DeviceError : public Error {
  using Error::Error;
};

// A compiler that is missing or has failed, for a kernel that is compiled at its first use.
class CompilerError : public Error {
  using Error::Error;
};

template <class Exception>
[[noreturn]] __attribute__((cold, noinline)) void throw_joined(
    std::initializer_list<TextPart> parts) {
  throw Exception(joined(parts));
}

// The message is built out of line, so that it costs its caller no registers.
template <class Exception, class... Parts>
[[noreturn]] __attribute__((always_inline)) inline void fail(const Parts&... parts) {
  throw_joined<Exception>({parts...});
}

}  // namespace opforge
