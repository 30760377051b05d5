// The cases that the generator wrote for one op and dtype.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "opforge/core/op.h"

namespace opforge::matrix {

struct Source {
  const Catalogue& catalogue;
  std::string cases_directory;
};

struct InputData {
  DType dtype;
  Shape shape;
  Shape distinct;     // Size 1 on the axes along which the values repeat.
  const char* bytes;  // Row-major, of the shape `distinct`.
};

// Each element must lie from `low` to `high`. Two NaNs ask for NaN; NaN as `low` alone, for
// nothing.
struct OutputData {
  DType dtype;
  Shape shape;
  const char* low;
  const char* high;
};

struct Case {
  std::string name;
  std::vector<std::string> layouts;
  std::vector<std::vector<InputData>> inputs;
  std::vector<Attr> attrs;
  std::vector<std::optional<std::vector<OutputData>>>
      outputs;  // Nothing where one is not asked for.
  std::string raises;
  std::string message;
};

// Calls visit with the dtype's size as a constant, which makes loops over its bytes fast.
template <class Visit>
auto with_width(DType dtype, Visit visit) {
  if (dtype.bytes() == 1) return visit(std::integral_constant<int64_t, 1>());
  if (dtype.bytes() == 2) return visit(std::integral_constant<int64_t, 2>());
  if (dtype.bytes() == 4) return visit(std::integral_constant<int64_t, 4>());
  return visit(std::integral_constant<int64_t, 8>());
}

// Valid until the next call: the rows of one op and dtype run in a row, and share one reading.
const std::vector<Case>& cases_of(const Source& source, const Op& op, const std::string& dtype);

}  // namespace opforge::matrix
