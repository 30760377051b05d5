#include "opforge/graph/layout.h"

#include <unordered_map>

#include "opforge/core/overlap.h"
#include "opforge/graph/arena.h"
#include "opforge/graph/interpreter.h"

namespace opforge::graphs {
namespace {

// A kernel's way through memory can depend on an address's remainder by this.
constexpr intptr_t kPackBytes = 16;

// The memory of an external, or one allocation of an op.
struct Buffer {
  Device device;
  Extent extent;  // Its addresses in the run that is watched.
  size_t first_use = 0;
  size_t last_use = 0;
  Place place = {};
};

class Watcher {
 public:
  // Each external gets a storage of its own, because in the next replay two that share one may not.
  Watcher(const Recording& recording, std::span<const Tensor> externals)
      : recording_(recording),
        values_(infer_values(recording, externals)),
        buffer_of_(recording.values, -1) {
    layout_.places.resize(values_.size());
    layout_.is_view.resize(values_.size());
    for (const Tensor& value : values_) layout_.tensors.push_back(value.without_data());
    for (const int value : recording.externals) {
      Tensor& x = values_[value];
      const auto first = reinterpret_cast<intptr_t>(x.data());
      buffers_.push_back(
          {x.device(), {first, first}, 0, 0, {static_cast<int>(buffers_.size()), 0}});
      if (!x.has_data()) continue;
      if (x.device().is_cuda()) x.storage()->record_use();
      x = on_storage(x, std::make_shared<Storage>());
      note(value, static_cast<int>(buffers_.size() - 1));
    }
  }

  Layout run(std::span<const Tensor> externals, std::vector<Tensor>& results) {
    run_live(recording_, values_, [this](size_t position) { watch(position); });
    results = pick(recording_.results, values_);
    for (size_t i = 0; i < results.size(); ++i) {
      if (!results[i].defined()) continue;
      const auto buffer = static_cast<size_t>(buffer_of_[recording_.results[i]]);
      if (buffer < externals.size())
        results[i] = on_storage(results[i], externals[buffer].shared_storage());
    }
    layout_.fusions = fuse(recording_, layout_);
    for (const Fusion& fusion : layout_.fusions) keep_inputs_through(fusion);
    place_buffers();
    place_values();
    return std::move(layout_);
  }

 private:
  static Tensor on_storage(const Tensor& x, std::shared_ptr<Storage> storage) {
    const Tensor moved(std::move(storage), x.data(), x.dtype(), x.shape(), x.strides(), x.device());
    return x.is_read_only() ? moved.as_read_only() : moved;
  }

  void note(int value, int buffer) {
    const Tensor& x = values_[value];
    buffer_of_[value] = buffer;
    layout_.tensors[value] =
        Tensor(placeholder_, x.data(), x.dtype(), x.shape(), x.strides(), x.device());
    const size_t last_need = recording_.last_need[value];
    buffers_[buffer].last_use = std::max(buffers_[buffer].last_use, last_need);
  }

  void watch(size_t position) {
    const Node& node = recording_.nodes[position];
    std::unordered_map<const Storage*, int> buffers;
    node.for_each_needed([&](int value) {
      if (value != kNoValue) buffers[values_[value].storage()] = buffer_of_[value];
    });
    const auto first_new = static_cast<int>(buffers_.size());
    for (const Node::Output& output : node.outputs) {
      for (const int value : output.values) {
        if (output.is_written || value == kNoValue || !values_[value].has_data()) continue;
        const Tensor& y = values_[value];
        const auto [entry, is_new] = buffers.emplace(y.storage(), buffers_.size());
        if (is_new) buffers_.push_back({y.device(), {INTPTR_MAX, 0}, position});
        layout_.is_view[value] = entry->second < first_new;
        if (!layout_.is_view[value] && y.size() > 0)
          cover(buffers_[entry->second].extent, extent(y));
        note(value, entry->second);
      }
    }
  }

  // Its last op writes its first tile before its first op has read all of its inputs.
  void keep_inputs_through(const Fusion& fusion) {
    for (size_t position = fusion.first; position <= fusion.last; ++position) {
      const Node& node = recording_.nodes[position];
      if (!node.is_live) continue;
      node.for_each_needed([&](int value) {
        if (value == kNoValue || buffer_of_[value] < 0) return;
        Buffer& buffer = buffers_[buffer_of_[value]];
        if (buffer.first_use < fusion.first) {
          buffer.last_use = std::max(buffer.last_use, fusion.last);
        }
      });
    }
  }

  static void cover(Extent& whole, const Extent& part) {
    whole = {std::min(whole.begin, part.begin / kPackBytes * kPackBytes),
             std::max(whole.end, part.end)};
  }

  static int64_t bytes_of(const Buffer& buffer) {
    return std::max<int64_t>(buffer.extent.end - buffer.extent.begin, 0);
  }

  int add_block(Device device, int64_t bytes) {
    layout_.blocks.push_back({device, bytes});
    return static_cast<int>(recording_.externals.size() + layout_.blocks.size() - 1);
  }

  void place_buffers() {
    std::vector<Buffer*> waiting;
    for (Buffer& buffer : std::span(buffers_).subspan(recording_.externals.size())) {
      if (buffer.last_use < recording_.nodes.size()) {
        waiting.push_back(&buffer);
      } else {
        buffer.place = {add_block(buffer.device, bytes_of(buffer)), 0};
      }
    }
    while (!waiting.empty()) {
      const Device device = waiting[0]->device;
      const int block = add_block(device, 0);
      Arena arena;
      for (Buffer* buffer : waiting) {
        if (buffer->device != device) continue;
        buffer->place = {block,
                         arena.place(bytes_of(*buffer), buffer->first_use, buffer->last_use)};
      }
      layout_.blocks.back().bytes = arena.bytes();
      std::erase_if(waiting, [&](const Buffer* buffer) { return buffer->device == device; });
    }
  }

  void place_values() {
    for (size_t value = 0; value < values_.size(); ++value) {
      if (buffer_of_[value] < 0) continue;
      const Buffer& buffer = buffers_[buffer_of_[value]];
      const Tensor& x = layout_.tensors[value];
      const int64_t within =
          x.size() > 0 ? reinterpret_cast<intptr_t>(x.data()) - buffer.extent.begin : 0;
      layout_.places[value] = {buffer.place.block, buffer.place.offset + within};
    }
  }

  const Recording& recording_;
  std::vector<Tensor> values_;
  std::vector<int> buffer_of_;  // By value.
  std::vector<Buffer> buffers_;
  std::shared_ptr<Storage> placeholder_ = std::make_shared<Storage>();
  Layout layout_;
};

}  // namespace

Layout run_and_lay_out(const Recording& recording, std::span<const Tensor> externals,
                       std::vector<Tensor>& results) {
  return Watcher(recording, externals).run(externals, results);
}

}  // namespace opforge::graphs
