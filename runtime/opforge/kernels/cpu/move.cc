// The move family's drivers. Each writes its output once, from start to end.
#include <bit>
#include <cstring>

#include "opforge/device/threads.h"
#include "opforge/kernels/cpu/staging.h"
#include "opforge/kernels/jobs.h"

namespace opforge::cpu {
namespace {

constexpr int64_t kChunkBytes = 2048;

// Writes `count` units in chunks, on several threads. A producer is made from its first unit, and
// its produce(to, units) writes the units that come next.
template <class MakeProducer>
void write_output(void* out, int64_t count, int64_t unit_bytes, MakeProducer make_producer) {
  const int64_t chunk = kChunkBytes / unit_bytes / 16 * 16;  // Keeps every chunk aligned alike.
  Traffic traffic = traffic_for(count * unit_bytes, count * unit_bytes);
  if (traffic == Traffic::kStream && reinterpret_cast<uintptr_t>(out) % 16 != 0) {
    traffic = Traffic::kPrefetch;
  }
  parallel_for(ceil_div(count, chunk), kBytesPerThread / kChunkBytes, [&](int64_t first, int64_t last) {
    auto producer = make_producer(first * chunk, traffic != Traffic::kCached);
    Buffer staged;
    for (int64_t at = first * chunk; at < std::min(last * chunk, count); at += chunk) {
      const int64_t units = std::min(chunk, count - at);
      char* to = static_cast<char*>(out) + at * unit_bytes;
      if (traffic == Traffic::kPrefetch) prefetch_ahead(to, units * unit_bytes);
      producer.produce(traffic == Traffic::kStream ? staged.bytes : to, units);
      if (traffic == Traffic::kStream) routines().stream(to, staged.bytes, units * unit_bytes);
    }
    finish_traffic(traffic);
  });
}

template <class Word>
class WindowProducer {
 public:
  WindowProducer(const WindowJob& job, int64_t position, bool prefetch)
      : job_(job), inner_(job.axes[0]), prefetch_(prefetch) {
    std::memcpy(&fill_, job.fill, sizeof fill_);
    for (size_t axis = 0; axis < job.axes.size(); ++axis) {
      index_[axis] = position % job.axes[axis].size;
      position /= job.axes[axis].size;
    }
    find_row(job.axes.size() - 1);
  }

  void produce(char* to, int64_t count) {
    auto* out = reinterpret_cast<Word*>(to);
    while (count > 0) {
      const int64_t part = std::min(count, inner_.size - index_[0]);
      write_row(out, inner_.start + index_[0], part);
      out += part;
      count -= part;
      index_[0] += part;
      if (index_[0] == inner_.size) next_row();
    }
  }

 private:
  // Follows the source's coordinates from `axis` inwards. Null stands for the fill value.
  void find_row(size_t axis) {
    for (; axis > 0; --axis) {
      const WindowAxis& a = job_.axes[axis];
      const int64_t coordinate = source_coordinate(job_.edge, a.start + index_[axis], a.source_size);
      const Word* outer = origin(axis);
      origins_[axis - 1] = outer == nullptr || coordinate < 0 ? nullptr : outer + coordinate * a.stride;
    }
  }

  const Word* origin(size_t axis) const {
    return axis + 1 == job_.axes.size() ? static_cast<const Word*>(job_.in) : origins_[axis];
  }

  void next_row() {
    size_t axis = 0;
    while (axis + 1 < job_.axes.size() && index_[axis] == job_.axes[axis].size) {
      index_[axis] = 0;
      ++index_[++axis];
    }
    find_row(axis);
  }

  // Source columns [first, first + count) of the current row.
  void write_row(Word* out, int64_t first, int64_t count) const {
    const Word* row = origin(0);
    if (row == nullptr) return write_fill(out, count);
    const int64_t before = std::clamp<int64_t>(-first, 0, count);
    const int64_t inside = std::clamp<int64_t>(inner_.source_size - first - before, 0, count - before);
    write_outside(out, row, first, before);
    if (inside > 0) write_inside(out + before, row + (first + before) * inner_.stride, inside);
    write_outside(out + before + inside, row, first + before + inside, count - before - inside);
  }

  void write_fill(Word* out, int64_t count) const { std::fill_n(out, count, fill_); }

  void write_inside(Word* out, const Word* in, int64_t count) const {
    if (inner_.stride == 1) {
      if (prefetch_) prefetch_ahead(in, count * sizeof(Word));
      std::memcpy(out, in, count * sizeof(Word));
    } else {
      for (int64_t i = 0; i < count; ++i) out[i] = in[i * inner_.stride];
    }
  }

  void write_outside(Word* out, const Word* row, int64_t first, int64_t count) const {
    if (job_.edge == Edge::kConstant) return write_fill(out, count);
    for (int64_t i = 0; i < count; ++i) {
      out[i] = row[source_coordinate(job_.edge, first + i, inner_.source_size) * inner_.stride];
    }
  }

  const WindowJob& job_;
  WindowAxis inner_;
  bool prefetch_;
  Word fill_;
  int64_t index_[kMaxRank] = {};
  const Word* origins_[kMaxRank] = {};  // Of the sub-tensor whose outermost axis is the index.
};

template <class Word>
void run_window(const WindowJob& job) {
  write_output(job.out, job.count, sizeof(Word), [&](int64_t position, bool prefetch) {
    return WindowProducer<Word>(job, position, prefetch);
  });
}

// Its units are bytes.
class RunProducer {
 public:
  RunProducer(const JoinJob& job, int64_t position, bool prefetch)
      : job_(job), prefetch_(prefetch), row_(position / job.row_bytes), done_(position % job.row_bytes) {
    while (done_ >= job.inputs[input_].run_bytes) done_ -= job.inputs[input_++].run_bytes;
  }

  void produce(char* to, int64_t count) {
    while (count > 0) {
      const JoinJob::Input& input = job_.inputs[input_];
      const int64_t part = std::min(count, input.run_bytes - done_);
      const char* from = static_cast<const char*>(input.data) + row_ * input.run_bytes + done_;
      if (prefetch_) prefetch_ahead(from, part);
      std::memcpy(to, from, part);
      to += part;
      count -= part;
      done_ += part;
      if (done_ == input.run_bytes) next_run();
    }
  }

 private:
  void next_run() {
    done_ = 0;
    if (++input_ < job_.inputs.size()) return;
    input_ = 0;
    ++row_;
  }

  const JoinJob& job_;
  bool prefetch_;
  int64_t row_;
  int64_t done_;  // Bytes of the current run.
  size_t input_ = 0;
};

// For runs of one word each. Its units are rows.
class InterleaveProducer {
 public:
  static constexpr int64_t kLongestRow = kChunkBytes / 16;

  static bool suits(const JoinJob& job) {
    const int64_t word = job.inputs[0].run_bytes;
    if (word > 8 || !std::has_single_bit<uint64_t>(word) || job.row_bytes > kLongestRow) return false;
    const auto aligned = [&](const void* data) { return reinterpret_cast<uintptr_t>(data) % word == 0; };
    return aligned(job.out) && std::all_of(job.inputs.begin(), job.inputs.end(), [&](auto input) {
             return input.run_bytes == word && aligned(input.data);
           });
  }

  InterleaveProducer(const JoinJob& job, int64_t row, bool prefetch)
      : word_(job.inputs[0].run_bytes),
        loop_(routines().interleave[std::countr_zero<uint64_t>(word_)]),
        prefetch_(prefetch),
        row_(row) {
    for (const JoinJob::Input& input : job.inputs) inputs_.push_back(input.data);
  }

  void produce(char* to, int64_t rows) {
    for (const void* input : inputs_) {
      if (prefetch_) prefetch_ahead(static_cast<const char*>(input) + row_ * word_, rows * word_);
    }
    loop_(to, inputs_.data(), inputs_.size(), row_, rows);
    row_ += rows;
  }

 private:
  int64_t word_;
  InterleaveLoop loop_;
  bool prefetch_;
  int64_t row_;
  SmallVector<const void*, kLongestRow> inputs_;
};

}  // namespace

void run(const WindowJob& job) {
  if (job.element_bytes == 1) return run_window<uint8_t>(job);
  if (job.element_bytes == 2) return run_window<uint16_t>(job);
  if (job.element_bytes == 4) return run_window<uint32_t>(job);
  run_window<uint64_t>(job);
}

void run(const JoinJob& job) {
  if (InterleaveProducer::suits(job)) {
    return write_output(job.out, job.rows, job.row_bytes, [&](int64_t row, bool prefetch) {
      return InterleaveProducer(job, row, prefetch);
    });
  }
  write_output(job.out, job.rows * job.row_bytes, 1,
               [&](int64_t position, bool prefetch) { return RunProducer(job, position, prefetch); });
}

}  // namespace opforge::cpu
