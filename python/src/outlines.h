// The dtypes and the outlines of a loaded catalogue, from the data that codegen/units.py makes.
#pragma once

#include <deque>
#include <vector>

#include "objects.h"
#include "opforge/core/op.h"

namespace opforge::python {

// All of these point into the data, which must never be freed.

const DTypeInfo* dtype_from(nb::handle data);

// An op's descriptor without its functions: enough to read arguments, and to describe it.
class Outline : public Op {
 public:
  Outline(nb::handle data, std::span<const DTypeInfo* const> dtypes);
  Outline(const Outline&) = delete;
  Outline& operator=(const Outline&) = delete;

 private:
  void add_attr(nb::handle data, std::span<const DTypeInfo* const> dtypes);
  void add_type(nb::handle data, std::span<const DTypeInfo* const> dtypes);

  std::vector<TensorSpec> inputs_;
  std::vector<TensorSpec> outputs_;
  std::vector<AttrSpec> attrs_;
  std::vector<TypeVariable> types_;
  std::vector<int> positional_;
  std::deque<Attr> defaults_;
  std::deque<std::vector<std::string_view>> word_lists_;
  std::deque<std::vector<const DTypeInfo*>> dtype_lists_;
};

inline constexpr const char* kAttrTypeNames[] = {"bool",  "int",   "float", "scalar", "ints",
                                                 "pairs", "dtype", "word",  "device", "floats"};

}  // namespace opforge::python
