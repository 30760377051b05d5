#include "opforge/kernels/cpu/mapper.h"

#include <cstring>

namespace opforge::cpu {
namespace {

bool stored_as(const Repr* types, Sources sources, Sinks sinks) {
  for (const Source& source : sources) {
    if (source.tensor->dtype().repr() != *types++ || !source.is_as_stored()) return false;
  }
  for (const Tensor* sink : sinks) {
    if (sink == nullptr || sink->dtype().repr() != *types++) return false;
  }
  return true;
}

Tile tile_of(const Tensor& tensor, const Access& access) {
  for (size_t k = 0; k < access.storages.size(); ++k) {
    // NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): each storage has a tile.
    if (access.storages[k] == tensor.storage()) return access.tiles[k];
  }
  return {};
}

// A weight beside a large tensor stays in the cache, and so does what an earlier map has fetched.
Traffic traffic_of(const Tensor& tensor, const Shape& elements, const Access& access) {
  constexpr int64_t kLeastReuse = 64;
  const bool is_near = tile_of(tensor, access).data != nullptr ||
                       tensor.size() * kLeastReuse <= element_count(elements) ||
                       std::count(access.fetched.begin(), access.fetched.end(), tensor.data()) > 0;
  return is_near ? Traffic::kCached : access.traffic;
}

}  // namespace

size_t ChosenLoop::prefer_direct(const BoundKernel& kernel, Sources sources, Sinks sinks) {
  const Kernel& table = kernel.kernel;
  for (size_t i = 0; i < table.direct.size(); ++i) {
    const Variant& direct = table.direct[i];
    if (direct.key != table.variants[kernel.variant].key ||
        !stored_as(direct.types, sources, sinks))
      continue;
    types_ = direct.types;
    return table.variants.size() + i;
  }
  return kernel.variant;
}

int64_t elements_per_thread(const BoundKernel* kernel) {
  return kernel != nullptr && kernel->kernel.is_costly ? kCostlyElementsPerThread
                                                       : kElementsPerThread;
}

bool is_in_place(Sources sources, Sinks sinks) {
  for (const Tensor* sink : sinks) {
    for (const Source& source : sources) {
      if (sink != nullptr && sink->data() == source.tensor->data()) return true;
    }
  }
  return false;
}

Traffic traffic_for(Sources sources, Sinks sinks) {
  const Traffic traffic = traffic_for(total_bytes(sources), total_bytes(sinks));
  return traffic == Traffic::kStream && is_in_place(sources, sinks) ? Traffic::kPrefetch : traffic;
}

Mapper::Mapper(const BoundKernel* kernel, Sources sources, Sinks sinks, DType term,
               const Shape& elements, const Ints& axes, const Access& access)
    : sinks_(sinks),
      term_bytes_(term.defined() ? term.bytes() : 0),
      pace_{.distance = kPrefetchDistance},
      is_in_place_(is_in_place(sources, sinks)) {
  readers_.reserve(sources.size());
  writers_.reserve(sinks.size());
  if (kernel != nullptr) loop_.emplace(*kernel, sources, sinks);
  const DType copied = loop_ || term.defined() ? term : sources[0].tensor->dtype();
  size_t operand = 0;
  const auto type_of = [&](const Tensor& x) {
    return loop_ ? loop_->type(operand, x.dtype()) : copied;
  };
  for (const Source& source : sources) {
    const Tensor& x = *source.tensor;
    const Traffic traffic = traffic_of(x, elements, access);
    Reader& reader =
        readers_.emplace_back(source, type_of(x), elements, axes, traffic, tile_of(x, access));
    if (traffic != Traffic::kCached && reader.is_direct()) pace_.prefetched |= 1U << operand;
    if (access.is_in_order) reader.expect_order();
    // What a loop takes where it lies, the loop prefetches.
    if (loop_ && reader.is_direct()) reader.set_traffic(Traffic::kCached);
    has_plain_runs_ &= reader.has_plain_runs();
    ++operand;
  }
  for (const Tensor* sink : sinks) {
    if (sink != nullptr) {
      const Traffic traffic = traffic_of(*sink, elements, access);
      Writer& writer = writers_.emplace_back(*sink, type_of(*sink), elements, axes, traffic,
                                             tile_of(*sink, access));
      if (traffic != Traffic::kCached && writer.is_direct()) pace_.prefetched |= 1U << operand;
      if (loop_ && writer.is_direct()) writer.set_traffic(Traffic::kCached);
      has_plain_runs_ &= writer.is_direct();
    }
    ++operand;
  }
  const auto is_repeated = [](const Reader& reader) { return reader.is_repeated(); };
  fills_ = sinks.size() == 1 && writers_.size() == 1 && writers_[0].has_plain_runs() &&
           std::all_of(readers_.begin(), readers_.end(), is_repeated);
}

int64_t Mapper::step(int64_t position, int64_t most, void* terms) {
  int64_t count = has_plain_runs_ || fills_ ? plain_run(position, most) : 0;
  if (count >= kGranule) {
    fills_ ? fill(count) : compute_plain(count, terms);
  } else {
    count = reach(position, most);
    compute(position, count, terms);
  }
  return count;
}

int64_t Mapper::plain_run(int64_t position, int64_t most) {
  const auto limit = [&](Cursor& cursor) {
    cursor.seek(position);
    most = std::min(most, cursor.run());
  };
  for (Reader& reader : readers_) limit(reader.cursor());
  for (Writer& writer : writers_) limit(writer.cursor());
  return is_in_place_ ? whole_granules(most) : most;
}

// The last granule overlaps the one before, so that no tail is staged.
void Mapper::compute_plain(int64_t count, void* terms) {
  void* operands[kMaxOperands];
  void* last[kMaxOperands];
  Pace pace = pace_;
  size_t k = 0;
  const auto add = [&](const void* first, int64_t width) {
    operands[k] = const_cast<void*>(first);
    last[k] = static_cast<char*>(operands[k]) + (count - kGranule) * width;
    pace.repeated |= uint32_t{width == 0} << k++;
  };
  const auto add_run = [&](Cursor& cursor) {
    add(cursor.address(), cursor.element_bytes());
    cursor.advance(count);
  };
  for (Reader& reader : readers_) {
    reader.is_direct() ? add_run(reader.cursor()) : add(reader.read_repeated(count), 0);
  }
  if (terms != nullptr) add(terms, term_bytes_);
  size_t w = 0;
  for (const Tensor* sink : sinks_)
    sink != nullptr ? add_run(writers_[w++].cursor()) : add(dropped_, 0);
  (*loop_)(operands, whole_granules(count), pace);
  if (count % kGranule != 0) (*loop_)(last, kGranule, pace);
}

// The value is computed and rounded once for the whole run.
void Mapper::fill(int64_t count) {
  alignas(64) char values[kGranule * 8];
  void* operands[kMaxOperands];
  size_t k = 0;
  for (Reader& reader : readers_) operands[k++] = const_cast<void*>(reader.read_repeated(count));
  operands[k] = values;
  (*loop_)(operands, kGranule);
  writers_[0].fill(values, count);
}

// The longest stretch that every operand takes in one piece. Where a run ends within a granule,
// that one granule is staged.
int64_t Mapper::reach(int64_t position, int64_t most) {
  int64_t count = most;
  for (Reader& reader : readers_) count = std::min(count, reader.reach(position));
  for (Writer& writer : writers_) count = std::min(count, writer.reach(position, most));
  return count == most ? most : std::min(std::max(whole_granules(count), kGranule), most);
}

void Mapper::compute(int64_t position, int64_t count, void* terms) {
  void* operands[kMaxOperands];
  Pace pace = pace_;
  const bool is_tail = terms == nullptr && count < kGranule;
  size_t k = 0;
  for (Reader& reader : readers_) {
    const void* values = reader.read_repeated(count);
    pace.repeated |= uint32_t{values != nullptr} << k;
    if (values == nullptr) {
      values = is_tail ? reader.read_tail(position, count) : reader.read(position, count);
    }
    operands[k++] = const_cast<void*>(values);
  }
  if (terms != nullptr) operands[k++] = terms;
  void* opened[kMaxOperands];
  size_t w = 0;
  for (const Tensor* sink : sinks_) {
    if (sink != nullptr) opened[w] = writers_[w].open(position, count);
    pace.repeated |= uint32_t{sink == nullptr} << k;
    operands[k++] = sink != nullptr ? opened[w++] : dropped_;
  }
  (*loop_)(operands, padded(count), pace);
  while (w-- > 0) writers_[w].close(opened[w], count);
}

void Mapper::copy(int64_t begin, int64_t end) {
  for (int64_t position = begin; position < end; position += kBlock) {
    const int64_t count = std::min(kBlock, end - position);
    char* room = static_cast<char*>(writers_[0].open(position, count));
    writers_[0].close(readers_[0].read(position, count, room), count);
  }
}

void Mapper::run(int64_t begin, int64_t end) {
  if (!loop_) return copy(begin, end);
  while (begin < end) begin += step(begin, end - begin, nullptr);
}

Mapper::Terms Mapper::terms(int64_t position, int64_t count, char* room) {
  if (!loop_) {
    if (const void* values = readers_[0].read_in_place(position, count)) {
      return {values, pace_.prefetched != 0};
    }
  }
  for (int64_t done = 0, part = 0; done < count; done += part) {
    char* to = room + done * term_bytes_;
    if (loop_) {
      part = step(position + done, count - done, to);
      continue;
    }
    part = std::min(kBlock, count - done);
    const void* values = readers_[0].read(position + done, part, to);
    if (values != to) std::memcpy(to, values, part * term_bytes_);
  }
  return {room, false};
}

}  // namespace opforge::cpu
