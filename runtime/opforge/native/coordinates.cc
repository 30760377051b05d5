#include <numeric>

#include "opforge/device/memory.h"
#include "opforge/device/threads.h"
#include "opforge/dispatch/transfer.h"
#include "opforge/kernels/divisor.h"
#include "opforge/kernels/families.h"
#include "opforge/native/cpu/flags.h"
#include "opforge/native/native.h"

namespace opforge::native {
namespace {

constexpr int64_t kPieceWords = 32;  // The positions of a piece stay in the L1 cache.
constexpr int64_t kPiecesPerThread = 32;

// A contiguous mask as bits, in pieces that know how many true elements come before them.
class Mask {
 public:
  explicit Mask(const Tensor& flags)
      : memory_(allocate({ceil_div(flags.size(), kWordFlags)}, dtype_of<uint64_t>())),
        words_(static_cast<uint64_t*>(memory_.data()), memory_.size()),
        starts_(ceil_div(memory_.size(), kPieceWords) + 1, 0) {
    parallel_for(pieces(), kPiecesPerThread, [&](int64_t begin, int64_t end) {
      for (int64_t piece = begin; piece < end; ++piece) starts_[piece + 1] = pack(flags, piece);
    });
    std::partial_sum(starts_.begin(), starts_.end(), starts_.begin());
  }

  int64_t pieces() const { return std::ssize(starts_) - 1; }
  int64_t before(int64_t piece) const { return starts_[piece]; }

  // The row-major positions of a piece's true elements.
  void list(int64_t piece, int64_t* positions) const {
    const int64_t first = piece * kPieceWords;
    flag_loops().list(positions, &words_[first], std::min(kPieceWords, std::ssize(words_) - first),
                      first * kWordFlags);
  }

 private:
  int64_t pack(const Tensor& flags, int64_t piece) {
    constexpr int64_t kPieceFlags = kPieceWords * kWordFlags;
    const int64_t first = piece * kPieceFlags;
    return flag_loops().pack(&words_[piece * kPieceWords],
                             static_cast<const uint8_t*>(flags.data()) + first,
                             std::min(kPieceFlags, flags.size() - first));
  }

  Tensor memory_;
  std::span<uint64_t> words_;
  SmallVector<int64_t, 4> starts_;
};

// Leaves each position's coordinate on an axis of `size` in `coordinates`, and the rest in place.
void split_off(std::span<int64_t> positions, int64_t* coordinates, const Divisor size) {
  for (int64_t& position : positions) *coordinates++ = size.split(position);
}

Tensor flags_on_host(const Tensor& x) {
  const bool is_plain = x.dtype() == dtype_of<bool>() && x.is_contiguous();
  return to_device(is_plain ? x : kernels::dense_copy(x, dtype_of<bool>()), Device::cpu());
}

}  // namespace

void true_coordinates(const Call& call) {
  const Shape& shape = call.input(0).shape();
  const Mask mask(flags_on_host(call.input(0)));
  const int64_t count = mask.before(mask.pieces());
  SmallVector<Tensor, 4> axes;
  SmallVector<Divisor, 4> sizes;
  for (const int64_t size : shape) {
    axes.push_back(allocate({count}, dtype_of<int64_t>()));
    sizes.emplace_back(std::max<int64_t>(size, 1));
  }
  parallel_for(mask.pieces(), kPiecesPerThread, [&](int64_t begin, int64_t end) {
    for (int64_t piece = begin; piece < end; ++piece) {
      const auto on = [&](size_t axis) {
        return static_cast<int64_t*>(axes[axis].data()) + mask.before(piece);
      };
      const std::span<int64_t> positions(on(0), mask.before(piece + 1) - mask.before(piece));
      mask.list(piece, positions.data());
      for (size_t axis = shape.size(); --axis > 0;) split_off(positions, on(axis), sizes[axis]);
    }
  });
  for (size_t axis = 0; axis < shape.size(); ++axis)
    call.outputs[0][axis] = to_device(axes[axis], call.device);
}

}  // namespace opforge::native
