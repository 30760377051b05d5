// The move family's drivers. Each writes its output once, from start to end.
#include <bit>
#include <cstring>

#include "opforge/device/threads.h"
#include "opforge/kernels/cpu/copy_short.h"
#include "opforge/kernels/cpu/staging.h"
#include "opforge/kernels/jobs.h"

namespace opforge::cpu {
namespace {

constexpr int64_t kChunkBytes = 4096;
constexpr int64_t kMostBorder = 16;

struct Prefetcher {
  Traffic traffic;

  void input(const void* at, int64_t bytes) const {
    if (traffic != Traffic::kCached) prefetch_ahead(at, bytes);
  }
  void output(const void* at, int64_t bytes) const {
    if (traffic == Traffic::kPrefetch) prefetch_ahead(at, bytes);
  }

  // A copy with the prefetches spread through it, which for short runs also beats calling memcpy.
  void copy(void* to, const void* from, int64_t bytes) const {
    constexpr int64_t kLine = 64;
    auto* out = static_cast<char*>(to);
    const auto* in = static_cast<const char*>(from);
    if (bytes < kLine) {
      input(in, 1);
      output(out, 1);
      if (bytes > 0) copy_short<kLine / 2>(out, in, bytes);
      return;
    }
    if (traffic == Traffic::kCached) {
      std::memcpy(out, in, bytes);
      return;
    }
    // A streamed output is a buffer here, and prefetching past that is useless but harmless.
    const auto copy_line = [=](int64_t at) {
      prefetch_ahead(in + at, kLine);
      prefetch_ahead(out + at, kLine);
      std::memcpy(out + at, in + at, kLine);
    };
    for (int64_t at = 0; at < bytes - kLine; at += kLine) copy_line(at);
    copy_line(bytes - kLine);  // It may overlap the one before.
  }
};

// Writes `count` units in chunks, on several threads. A producer is made from its first unit, and
// its produce(to, units) writes the units that come next, and prefetches as its Traffic says.
template <class MakeProducer>
void write_output(void* out, int64_t count, int64_t unit_bytes, MakeProducer make_producer) {
  const int64_t chunk = kChunkBytes / unit_bytes / 16 * 16;  // Keeps every chunk aligned alike.
  Traffic traffic = traffic_for(count * unit_bytes, count * unit_bytes);
  if (traffic == Traffic::kStream && reinterpret_cast<uintptr_t>(out) % 16 != 0) {
    traffic = Traffic::kPrefetch;
  }
  parallel_for(ceil_div(count, chunk), kBytesPerThread / kChunkBytes,
               [&](int64_t first, int64_t last) {
                 auto producer = make_producer(first * chunk, Prefetcher{traffic});
                 Buffer staged;
                 for (int64_t at = first * chunk; at < std::min(last * chunk, count); at += chunk) {
                   const int64_t units = std::min(chunk, count - at);
                   char* to = static_cast<char*>(out) + at * unit_bytes;
                   producer.produce(traffic == Traffic::kStream ? staged.bytes : to, units);
                   if (traffic == Traffic::kStream) {
                     routines().stream(to, staged.bytes, units * unit_bytes);
                   }
                 }
                 finish_traffic(traffic);
               });
}

template <class Word>
class WindowProducer {
 public:
  WindowProducer(const WindowJob& job, int64_t position, Prefetcher prefetch)
      : job_(job), inner_(job.axes[0]), prefetch_(prefetch) {
    std::memcpy(&fill_, job.fill, sizeof fill_);
    for (size_t axis = 0; axis < job.axes.size(); ++axis) {
      index_[axis] = position % job.axes[axis].size;
      position /= job.axes[axis].size;
    }
    find_row(job.axes.size() - 1);
    plan_borders();
  }

  void produce(char* to, int64_t count) {
    auto* out = reinterpret_cast<Word*>(to);
    while (count > 0) {
      if (const int64_t rows = plain_rows(count); rows > 0) {
        write_rows(out, rows);
        out += rows * inner_.size;
        count -= rows * inner_.size;
        index_[1] += rows - 1;
        index_[0] = inner_.size;
      } else {
        const int64_t part = std::min(count, inner_.size - index_[0]);
        write_row(out, inner_.start + index_[0], part);
        out += part;
        count -= part;
        index_[0] += part;
      }
      if (index_[0] == inner_.size) next_row();
    }
  }

 private:
  // Follows the source's coordinates from `axis` inwards. Null stands for the fill value.
  void find_row(size_t axis) {
    for (; axis > 0; --axis) {
      const WindowAxis& a = job_.axes[axis];
      const int64_t coordinate =
          source_coordinate(job_.edge, a.start + index_[axis], a.source_size);
      const Word* outer = origin(axis);
      origins_[axis - 1] =
          outer == nullptr || coordinate < 0 ? nullptr : outer + coordinate * a.stride;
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

  // The common row is the whole source row between two narrow borders, which are worked out once.
  void plan_borders() {
    before_ = -inner_.start;
    after_ = inner_.size - before_ - inner_.source_size;
    has_borders_ = job_.axes.size() > 1 && inner_.stride == 1 && before_ >= 0 && after_ >= 0 &&
                   before_ + after_ <= kMostBorder;
    for (int64_t i = 0; has_borders_ && i < before_ + after_; ++i) {
      const int64_t column = inner_.start + i + (i < before_ ? 0 : inner_.source_size);
      border_[i] = source_coordinate(job_.edge, column, inner_.source_size);
    }
  }

  // How many such rows follow one another in the source, and fit `count` elements.
  int64_t plain_rows(int64_t count) const {
    if (!has_borders_ || index_[0] != 0 || count < inner_.size || origin(0) == nullptr) return 0;
    const WindowAxis& axis = job_.axes[1];
    const int64_t row = axis.start + index_[1];
    if (row < 0 || row >= axis.source_size) return 1;
    const int64_t fit = static_cast<uint32_t>(count) / static_cast<uint32_t>(inner_.size);
    return std::min({fit, axis.source_size - row, axis.size - index_[1]});
  }

  void write_rows(Word* __restrict out, int64_t rows) const {
    const Word* row = origin(0);
    const int64_t inside = inner_.source_size;
    for (const int64_t step = job_.axes[1].stride; rows > 0;
         --rows, row += step, out += inner_.size) {
      prefetch_.copy(out + before_, row, inside * sizeof(Word));
      for (int64_t i = 0; i < before_ + after_; ++i) {
        out[i < before_ ? i : i + inside] = border_[i] < 0 ? fill_ : row[border_[i]];
      }
    }
  }

  // Source columns [first, first + count) of the current row.
  void write_row(Word* out, int64_t first, int64_t count) const {
    const Word* row = origin(0);
    if (row == nullptr) return write_fill(out, count);
    const int64_t before = std::clamp<int64_t>(-first, 0, count);
    const int64_t inside =
        std::clamp<int64_t>(inner_.source_size - first - before, 0, count - before);
    write_outside(out, row, first, before);
    if (inside > 0) write_inside(out + before, row + (first + before) * inner_.stride, inside);
    write_outside(out + before + inside, row, first + before + inside, count - before - inside);
  }

  void write_fill(Word* out, int64_t count) const {
    prefetch_.output(out, count * sizeof(Word));
    std::fill_n(out, count, fill_);
  }

  void write_inside(Word* out, const Word* in, int64_t count) const {
    if (inner_.stride == 1) {
      prefetch_.copy(out, in, count * sizeof(Word));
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
  Prefetcher prefetch_;
  Word fill_;
  bool has_borders_ = false;
  int64_t before_ = 0;
  int64_t after_ = 0;
  int64_t border_[kMostBorder] = {};  // The source's columns, as source_coordinate gives them.
  int64_t index_[kMaxRank] = {};
  const Word* origins_[kMaxRank] = {};  // Of the sub-tensor whose outermost axis is the index.
};

template <class Word>
void run_window(const WindowJob& job) {
  write_output(job.out, job.count, sizeof(Word), [&](int64_t position, Prefetcher prefetch) {
    return WindowProducer<Word>(job, position, prefetch);
  });
}

// Its units are bytes.
class RunProducer {
 public:
  RunProducer(const JoinJob& job, int64_t position, Prefetcher prefetch)
      : job_(job),
        prefetch_(prefetch),
        row_(position / job.row_bytes),
        done_(position % job.row_bytes) {
    while (done_ >= job.inputs[input_].run_bytes) done_ -= job.inputs[input_++].run_bytes;
  }

  void produce(char* to, int64_t count) {
    while (count > 0) {
      if (input_ == 0 && done_ == 0 && count >= 2 * job_.row_bytes) {
        const int64_t rows = count / job_.row_bytes;
        write_rows(to, rows);
        to += rows * job_.row_bytes;
        count -= rows * job_.row_bytes;
        continue;
      }
      const JoinJob::Input& input = job_.inputs[input_];
      const int64_t part = std::min(count, input.run_bytes - done_);
      const char* from = static_cast<const char*>(input.data) + row_ * input.run_bytes + done_;
      prefetch_.copy(to, from, part);
      to += part;
      count -= part;
      done_ += part;
      if (done_ == input.run_bytes) next_run();
    }
  }

 private:
  // Input by input, so that each loop copies runs of one length.
  void write_rows(char* to, int64_t rows) {
    const Prefetcher prefetch = prefetch_;
    const int64_t pitch = job_.row_bytes;
    for (const auto [data, bytes] : job_.inputs) {
      const char* from = static_cast<const char*>(data) + row_ * bytes;
      for (int64_t i = 0; i < rows; ++i) prefetch.copy(to + i * pitch, from + i * bytes, bytes);
      to += bytes;
    }
    row_ += rows;
  }

  void next_run() {
    done_ = 0;
    if (++input_ < job_.inputs.size()) return;
    input_ = 0;
    ++row_;
  }

  const JoinJob& job_;
  Prefetcher prefetch_;
  int64_t row_;
  int64_t done_;  // Bytes of the current run.
  size_t input_ = 0;
};

// For runs of one word each. Its units are rows.
class InterleaveProducer {
 public:
  static constexpr int64_t kLongestRow = 128;
  static constexpr int64_t kBurstBytes = 256;  // Prefetched from each input at a time.

  static bool suits(const JoinJob& job) {
    const int64_t word = job.inputs[0].run_bytes;
    if (word > 8 || !std::has_single_bit<uint64_t>(word) || job.row_bytes > kLongestRow) {
      return false;
    }
    const auto aligned = [&](const void* data) {
      return reinterpret_cast<uintptr_t>(data) % word == 0;
    };
    return aligned(job.out) && std::all_of(job.inputs.begin(), job.inputs.end(), [&](auto input) {
             return input.run_bytes == word && aligned(input.data);
           });
  }

  InterleaveProducer(const JoinJob& job, int64_t row, Prefetcher prefetch)
      : word_(job.inputs[0].run_bytes),
        loop_(routines().interleave[std::countr_zero<uint64_t>(word_)]),
        prefetch_(prefetch),
        step_(prefetch.traffic == Traffic::kCached ? kChunkBytes : kBurstBytes / word_),
        row_(row) {
    for (const JoinJob::Input& input : job.inputs) inputs_.push_back(input.data);
  }

  void produce(char* to, int64_t rows) {
    const int64_t row_bytes = word_ * std::ssize(inputs_);
    for (const int64_t end = row_ + rows; row_ < end;) {
      const int64_t part = std::min(step_, end - row_);
      for (const void* input : inputs_) {
        prefetch_.input(static_cast<const char*>(input) + row_ * word_, part * word_);
      }
      prefetch_.output(to, part * row_bytes);
      loop_(to, inputs_.data(), inputs_.size(), row_, part);
      to += part * row_bytes;
      row_ += part;
    }
  }

 private:
  int64_t word_;
  InterleaveLoop loop_;
  Prefetcher prefetch_;
  int64_t step_;  // Rows.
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
    return write_output(job.out, job.rows, job.row_bytes, [&](int64_t row, Prefetcher prefetch) {
      return InterleaveProducer(job, row, prefetch);
    });
  }
  write_output(job.out, job.rows * job.row_bytes, 1, [&](int64_t position, Prefetcher prefetch) {
    return RunProducer(job, position, prefetch);
  });
}

}  // namespace opforge::cpu
