// The checks of the key `dims`.
#include "opforge/rules/rules.h"

namespace opforge::rule {

void check_dims(const Call& call, std::initializer_list<Rank> ranks) {
  Shape leading;
  for (const Rank& rank : ranks) {
    if (!call.input(rank.input).defined()) continue;
    const Shape& shape = call.input(rank.input).shape();
    if (rank.is_open ? std::ssize(shape) < rank.count : std::ssize(shape) != rank.count) {
      fail<ValueError>(call.op.inputs[rank.input].name, " must have the shape ", rank.written,
                       ", not ", shape);
    }
    broadcast_with(leading, {shape.begin(), shape.end() - rank.count});
  }
}

Int dim(const Call& call, const char* name, std::initializer_list<Dim> axes, int64_t fixed) {
  const char* first = nullptr;
  int64_t size = fixed;
  for (const auto [input, axis] : axes) {
    if (!call.input(input).defined()) continue;
    const Shape& shape = call.input(input).shape();
    const char* owner = call.op.inputs[input].name;
    const int64_t own = shape.end()[axis];
    if (size < 0) {
      size = own;
      first = owner;
    } else if (own != size && own != kUnknown) {
      if (fixed >= 0)
        fail<ValueError>(owner, " has the shape ", shape, ", but axis ", axis, " must be ", fixed);
      fail<ValueError>(name, " is ", size, " in ", first, ", but ", own, " in ", owner,
                       ", whose shape is ", shape);
    }
  }
  return size == -1 ? 0 : size;
}

}  // namespace opforge::rule
