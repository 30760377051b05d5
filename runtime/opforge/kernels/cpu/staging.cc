#include "opforge/kernels/cpu/staging.h"

#include <cstring>

#include "opforge/device/isa.h"

namespace opforge::cpu {

OPFORGE_DECLARE_FOR_EACH_ISA(Routines kRoutines[])

namespace {

// Shorter runs cost less to gather than to give a loop one by one.
constexpr int64_t kLongRun = 256;

bool has_long_runs(const Cursor& cursor) {
  return cursor.walk().rank == 1 || cursor.walk().size[0] >= kLongRun;
}

int index_of(Repr repr) { return static_cast<int>(repr); }
int narrow_index_of(Repr repr) { return static_cast<int>(repr) - kMachineReprs; }

}  // namespace

const Routines& routines() {
  static constexpr const Routines* kByIsa[] = {OPFORGE_FOR_EACH_ISA(kRoutines)};
  return *kByIsa[static_cast<int>(current_isa())];
}

int64_t total_bytes(Sources sources) {
  int64_t bytes = 0;
  for (const Source& source : sources) bytes += source.tensor->nbytes();
  return bytes;
}

int64_t total_bytes(Sinks sinks) {
  int64_t bytes = 0;
  for (const Tensor* sink : sinks) bytes += sink != nullptr ? sink->nbytes() : 0;
  return bytes;
}

void Conversion::append(DType from, DType to) {
  if (from == to) return;
  const Routines& loops = routines();
  const FloatFormat* format = &to.info()->format;
  Repr repr = from.repr();
  if (from.is_narrow()) {
    steps_.push_back({loops.widen[narrow_index_of(repr)], &from.info()->format});
    repr = Repr::kFloat32;
  }
  if (to.is_narrow()) {
    if (repr != Repr::kFloat32) steps_.push_back({loops.round_to_odd[index_of(repr)], format});
    steps_.push_back({loops.narrow[narrow_index_of(to.repr())], format});
  } else if (repr != to.repr()) {
    steps_.push_back({loops.convert[index_of(to.repr())][index_of(repr)], format});
  }
}

void Conversion::run(void* to, const void* from, int64_t count) const {
  Buffer between[2];
  for (size_t i = 0; i < steps_.size(); ++i) {
    void* next = i + 1 == steps_.size() ? to : between[i % 2].bytes;
    steps_[i].loop(next, from, padded(count), *steps_[i].format);
    from = next;
  }
}

Reader::Reader(const Source& source, DType type, const Shape& elements, const Ints& axes,
               Traffic traffic, Tile tile)
    : cursor_(*source.tensor, elements, axes, tile),
      traffic_(traffic),
      is_position_(source.is_position),
      width_(type.bytes()) {
  const DType cast = source.rounds() ? source.as : source.tensor->dtype();
  conversion_.append(source.tensor->dtype(), cast);
  conversion_.append(cast, type);
  const Walk& walk = cursor_.walk();
  if (has_long_runs(cursor_)) {
    if (walk.stride[0] == 0) way_ = Way::kRepeated;
    if (walk.stride[0] == 1 && conversion_.empty() && !is_position_) way_ = Way::kDirect;
  } else if (walk.rank == 2 && walk.stride[1] == 0 && walk.size[0] * walk.size[1] > 4 * kBlock) {
    const int64_t bytes = padded(walk.size[0] + kBlock) * std::max(width_, cursor_.element_bytes());
    if (bytes <= int64_t{sizeof(Buffer)} && conversion_.empty()) period_ = walk.size[0];
  }
}

void Reader::expect_order() {
  if (way_ != Way::kStaged || is_position_) return;
  panel_ = Panel::for_walk(cursor_);
  if (panel_ && conversion_.empty()) way_ = Way::kPanel;
}

int64_t Reader::panel_reach(int64_t position) {
  return whole_granules(std::ssize(panel_->from(position)) / width_);
}

const void* Reader::read(int64_t position, int64_t count, char* room) {
  if (period_ != 0) return read_period(position);
  const char* first = nullptr;
  if (panel_) {
    const std::span<const char> held = panel_->from(position);
    if (std::ssize(held) >= padded(count) * cursor_.element_bytes()) first = held.data();
  } else {
    cursor_.seek(position);
    const bool in_a_row = cursor_.stride() == 1 && !is_position_;
    if (in_a_row && traffic_ != Traffic::kCached) {
      prefetch_ahead(cursor_.address(), count * cursor_.element_bytes());
    }
    if (in_a_row && cursor_.run() >= padded(count)) {
      first = cursor_.address();
      cursor_.advance(count);
    }
  }
  if (first == nullptr) return stage(position, count, room);
  if (conversion_.empty()) return first;
  conversion_.run(room, first, count);
  return room;
}

const void* Reader::read_in_place(int64_t position, int64_t count) {
  if (way_ != Way::kDirect) return nullptr;
  cursor_.seek(position);
  if (cursor_.run() < count) return nullptr;
  const char* first = cursor_.address();
  cursor_.advance(count);
  return first;
}

const void* Reader::repeat(int64_t count) {
  if (is_position_ || !conversion_.empty()) {
    const int64_t part = std::min(count, kGranule);
    if (repeated_ == nullptr || repeated_ != cursor_.address()) {
      repeated_ = part == kGranule && !is_position_ ? cursor_.address() : nullptr;
      stage(cursor_.position(), part, granule_);
      count -= part;
    }
  } else if (repeated_ != cursor_.address()) {
    repeated_ = cursor_.address();
    cursor_.repeat(granule_, kGranule);
  }
  cursor_.advance(count);
  return granule_;
}

const void* Reader::read_period(int64_t position) {
  if (!holds_period_) {
    cursor_.seek(0);
    stage(0, padded(period_ + kBlock), buffer_.bytes);
    holds_period_ = true;
  }
  return buffer_.bytes + position % period_ * width_;
}

const void* Reader::stage(int64_t position, int64_t count, char* room) {
  Buffer raw;
  char* gathered = conversion_.empty() ? room : raw.bytes;
  if (panel_) {
    panel_->gather(gathered, position, count);
  } else if (is_position_) {
    cursor_.list_offsets(reinterpret_cast<int64_t*>(gathered), count);
  } else {
    cursor_.gather(gathered, count);
  }
  // Leftover bytes could be denormals, on which arithmetic is slow.
  const int64_t width = cursor_.element_bytes();
  if (count != padded(count)) {
    std::memset(gathered + count * width, 0, (padded(count) - count) * width);
  }
  if (!conversion_.empty()) conversion_.run(room, gathered, count);
  return room;
}

Writer::Writer(const Tensor& tensor, DType type, const Shape& elements, const Ints& axes,
               Traffic traffic, Tile tile)
    : cursor_(tensor, elements, axes, tile),
      traffic_(traffic),
      has_plain_runs_(cursor_.stride() == 1 && has_long_runs(cursor_) &&
                      traffic != Traffic::kStream) {
  conversion_.append(type, tensor.dtype());
}

void* Writer::open(int64_t position, int64_t count) {
  cursor_.seek(position);
  char* first = cursor_.address();
  in_one_run_ = cursor_.stride() == 1 && cursor_.run() >= count && count == padded(count);
  streams_ =
      in_one_run_ && traffic_ == Traffic::kStream && reinterpret_cast<uintptr_t>(first) % 16 == 0;
  if (cursor_.stride() == 1 && traffic_ != Traffic::kCached && !streams_) {
    prefetch_ahead(first, count * cursor_.element_bytes());
  }
  return in_one_run_ && !streams_ && conversion_.empty() ? first : buffer_.bytes;
}

void Writer::close(const void* values, int64_t count) {
  char* first = cursor_.address();
  Buffer converted;
  if (!conversion_.empty()) {
    char* to = in_one_run_ && !streams_ ? first : converted.bytes;
    conversion_.run(to, values, count);
    values = to;
  }
  if (streams_) {
    routines().stream(first, values, count * cursor_.element_bytes());
  } else if (!in_one_run_ || values != first) {
    return cursor_.scatter(static_cast<const char*>(values), count);
  }
  cursor_.advance(count);
}

void Writer::fill(const void* values, int64_t count) {
  conversion_.run(buffer_.bytes, values, kGranule);
  cursor_.fill(conversion_.empty() ? values : buffer_.bytes, count);
}

}  // namespace opforge::cpu
