#include "streams.h"

#include <array>

namespace emulator {
namespace {

// A GPU's queue is finite too. Past this the host waits, so a long loop holds little memory.
constexpr int kMostQueued = 4096;

Stream* new_stream(int device, bool is_blocking) {
  static uint64_t last_id = 0;
  return *streams().insert(new Stream{++last_id, device, is_blocking}).first;
}

Stream& legacy_stream(int device) {
  static const std::array all = {new_stream(0, false), new_stream(1, false)};
  return *all[device];
}

Stream& per_thread_stream(int device) {
  thread_local Stream* own[kDevices] = {};
  if (own[device] == nullptr) own[device] = new_stream(device, true);
  return *own[device];
}

// Holds the work of destroyed streams, which a wait for the whole device must still run.
Stream& orphanage(int device) {
  static const std::array all = {new_stream(0, false), new_stream(1, false)};
  return *all[device];
}

WorkPtr add_to_capture(Stream& stream, Action action, WorkPtr also_after) {
  require(!stream.capture->is_invalid, cudaErrorStreamCaptureInvalidated,
          "an earlier error has spoilt the capture");
  stream.last_captured = std::make_shared<Work>(
      Work{stream.device, std::move(action), {stream.last_captured, std::move(also_after)}});
  return stream.capture->graph.nodes.emplace_back(stream.last_captured);
}

std::vector<WorkPtr> implicit_dependencies(const Stream& stream) {
  if (stream.is_blocking) return {legacy_stream(stream.device).last};
  if (!is_legacy(stream)) return {};
  if (Capture* capture = implicit_capture(stream)) {
    invalidate(*capture, cudaErrorStreamCaptureImplicit,
               "the default stream is used while a blocking stream is captured");
  }
  std::vector<WorkPtr> all;
  for (const Stream* other : streams()) {
    if (other->is_blocking && other->device == stream.device) all.push_back(other->last);
  }
  return all;
}

}  // namespace

std::set<Stream*>& streams() {
  static auto* all = new std::set<Stream*>;
  return *all;
}

Stream& find_stream(cudaStream_t handle) {
  if (handle == nullptr || handle == cudaStreamLegacy) return legacy_stream(current_device());
  if (handle == cudaStreamPerThread) return per_thread_stream(current_device());
  require(streams().contains(handle), cudaErrorInvalidResourceHandle, "there is no such stream");
  return *handle;
}

bool is_legacy(const Stream& stream) { return &stream == &legacy_stream(stream.device); }

Capture* implicit_capture(const Stream& stream) {
  if (!is_legacy(stream)) return nullptr;
  for (const Stream* other : streams()) {
    if (other->capture && other->is_blocking && other->device == stream.device) {
      return other->capture.get();
    }
  }
  return nullptr;
}

WorkPtr enqueue(Stream& stream, Action action, WorkPtr also_after) {
  if (stream.capture) return add_to_capture(stream, std::move(action), std::move(also_after));
  std::vector<WorkPtr> after = implicit_dependencies(stream);
  stream.queued = stream.last && !stream.last->is_done ? stream.queued + 1 : 0;
  if (stream.queued > kMostQueued) finish(stream.last);
  after.insert(after.end(), {stream.last, std::move(also_after)});
  return stream.last =
             std::make_shared<Work>(Work{stream.device, std::move(action), std::move(after)});
}

}  // namespace emulator

using namespace emulator;  // NOLINT(google-build-using-namespace)

cudaError_t cudaStreamCreateWithFlags(cudaStream_t* stream, unsigned flags) {
  return call([&] { *stream = new_stream(current_device(), flags != cudaStreamNonBlocking); });
}

// The struct stays, so that no new stream gets the handle and a use of it is always an error.
cudaError_t cudaStreamDestroy(cudaStream_t stream) {
  return call([&] {
    require(streams().contains(stream), cudaErrorInvalidResourceHandle, "there is no such stream");
    if (stream->last && !stream->last->is_done) {
      enqueue(orphanage(stream->device), nullptr, stream->last);
    }
    stream->last = nullptr;
    streams().erase(stream);
  });
}

cudaError_t cudaStreamSynchronize(cudaStream_t stream) {
  return call([&] {
    Stream& found = find_stream(stream);
    if (found.capture) {
      invalidate(*found.capture, cudaErrorStreamCaptureUnsupported,
                 "a stream that is captured cannot be waited for");
    }
    require_unsafe_calls_allowed();
    finish(is_legacy(found) ? enqueue(found, nullptr) : found.last);
    require_no_fault(found.device);
  });
}

cudaError_t cudaDeviceSynchronize() {
  return call([&] {
    for (const Stream* stream : streams()) {
      if (stream->device != current_device()) continue;
      if (stream->capture) {
        invalidate(*stream->capture, cudaErrorStreamCaptureUnsupported,
                   "a device cannot be waited for while one of its streams is captured");
      }
      finish(stream->last);
    }
    require_no_fault(current_device());
  });
}
