// PyTorch's tensors, streams and memory, through its stable C interface. Its functions are looked
// up when the adapter is imported, so opforge links no PyTorch, and works with later releases.
#pragma once

#include <optional>

#include "objects.h"
#include "opforge/device/memory.h"
#include "opforge/device/stream.h"

namespace opforge::python::torch {

using DTypeLists = std::initializer_list<std::span<const DTypeInfo* const>>;

// `address_of(name)` gives a function's address, and `counterpart(dtype)` a torch.dtype or None.
void connect(nb::handle address_of, nb::handle counterpart);

bool is_grad_enabled();

// A reference to one of PyTorch's tensors.
class Handle {
 public:
  explicit Handle(nb::handle tensor);
  // A new one. `order` has its axes, the outermost first.
  Handle(const Tensor& like, const std::optional<Ints>& order);

  // Whether its memory holds its values, on a device that opforge has.
  bool is_plain() const;

  // A view that keeps it alive. Its dtype is the first of the lists that has its layout.
  Tensor view(DTypeLists dtypes, bool is_written) const;

  nb::object to_python() const;

 private:
  std::shared_ptr<void> handle_;
};

// On a GPU, opforge then uses PyTorch's stream, and its memory: that cache may hold it all.
class WorkingOn {
 public:
  explicit WorkingOn(Device device);

 private:
  std::optional<StreamScope> stream_;
  std::optional<AllocatorScope> memory_;
};

// A copy in PyTorch's memory.
nb::object copied(const Tensor& x);

}  // namespace opforge::python::torch
