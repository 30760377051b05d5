#include "opforge/graph/state.h"

#include <map>
#include <set>

#include "opforge/core/error.h"

namespace opforge::graphs {
namespace {

// Answers for all the values of one storage alike. It tells storages apart after they have died.
class StorageSet {
 public:
  explicit StorageSet(const Recording& recording) : recording_(recording) {}

  void add(int value) {
    if (value != kNoValue) storages_.insert(recording_.storages[value]);
  }
  bool has(int value) const {
    return value != kNoValue && storages_.contains(recording_.storages[value]);
  }

 private:
  const Recording& recording_;
  std::set<std::weak_ptr<Storage>, std::owner_less<>> storages_;
};

int value_of_captured(const Recording& recording, size_t index) {
  return recording.externals[recording.specs.size() + index];
}

StorageSet written_storages(const Recording& recording) {
  StorageSet written(recording);
  for (const Node& node : recording.nodes) {
    for (const Node::Output& output : node.outputs) {
      for (const int value : output.values) {
        if (output.is_written) written.add(value);
      }
    }
  }
  return written;
}

// The storages that may hold other values at the next call: arguments, what is written, tensors
// that the function has let go of, as in `count = count + 1`, and all that follows from those.
StorageSet changing_storages(const Recording& recording) {
  StorageSet changing = written_storages(recording);
  for (size_t i = 0; i < recording.specs.size(); ++i) changing.add(recording.externals[i]);
  std::map<const Storage*, long> uses;
  for (const Tensor& x : recording.captured) ++uses[x.storage()];
  for (size_t i = 0; i < recording.captured.size(); ++i) {
    const Tensor& x = recording.captured[i];
    if (!x.has_data() || x.is_read_only() || x.storage()->is_borrowed()) continue;
    if (x.shared_storage().use_count() == uses[x.storage()])
      changing.add(value_of_captured(recording, i));
  }
  for (const Node& node : recording.nodes) {
    bool changes = false;
    node.for_each_needed([&](int value) { changes = changes || changing.has(value); });
    for (const Node::Output& output : node.outputs) {
      for (const int value : output.values) {
        if (changes) changing.add(value);
      }
    }
  }
  return changing;
}

// Whether the function has kept a traced value that is not the same at every call.
bool keeps_changing_value(const Recording& recording) {
  StorageSet captured(recording);
  for (size_t i = 0; i < recording.captured.size(); ++i)
    captured.add(value_of_captured(recording, i));
  const StorageSet changing = changing_storages(recording);
  for (int value = 0; value < recording.values; ++value) {
    if (!recording.storages[value].expired() && !captured.has(value) && changing.has(value))
      return true;
  }
  return false;
}

}  // namespace

void check_state(Recording& recording, FlatFunction function, std::span<const Tensor> specs) {
  const StorageSet written = written_storages(recording);
  StorageSet returned(recording);
  for (const int value : recording.results) returned.add(value);
  // Another library's memory, which may be a buffer that the function has just made.
  std::vector<size_t> doubtful;
  for (size_t i = 0; i < recording.captured.size(); ++i) {
    const Tensor& x = recording.captured[i];
    const int value = value_of_captured(recording, i);
    if (x.has_data() && x.size() > 0 && x.storage()->is_borrowed() && !x.is_read_only() &&
        (written.has(value) || returned.has(value))) {
      doubtful.push_back(i);
    }
  }
  if (doubtful.empty() && !keeps_changing_value(recording)) return;
  const Recording second = trace_calls(function, specs, /*only_shapes=*/false);
  for (const size_t i : doubtful) {
    Tensor& x = recording.captured[i];
    const auto is_same = [&](const Tensor& other) { return other.data() == x.data(); };
    if (std::any_of(second.captured.begin(), second.captured.end(), is_same)) continue;
    if (written.has(value_of_captured(recording, i))) {
      fail<ValueError>("graph: it writes to ", x,
                       ", a buffer of another library's that its function makes anew at each call, "
                       "which a replay cannot do; make it with opforge, or copy it");
    }
    x = x.as_read_only();  // Every replay returns this one buffer.
  }
}

}  // namespace opforge::graphs
