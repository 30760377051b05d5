// Stream capture, by the rules of cudaStreamBeginCapture and cudaThreadExchangeStreamCaptureMode.
#include <algorithm>

#include "streams.h"

namespace emulator {
namespace {

thread_local cudaStreamCaptureMode thread_mode = cudaStreamCaptureModeGlobal;

bool forbids_unsafe_calls(const Capture& capture) {
  if (thread_mode == cudaStreamCaptureModeRelaxed) return false;
  if (capture.thread == std::this_thread::get_id()) {
    return capture.mode != cudaStreamCaptureModeRelaxed;
  }
  return thread_mode == cudaStreamCaptureModeGlobal && capture.mode == cudaStreamCaptureModeGlobal;
}

// Takes all of its streams out of the capture, and says whether each had been joined to the origin.
bool release_streams(Capture& capture) {
  const std::vector<Work*> reached = in_order({&capture.origin->last_captured, 1});
  bool are_joined = true;
  for (Stream* stream : streams()) {
    if (stream->capture.get() != &capture) continue;
    const Work* last = stream->last_captured.get();
    are_joined &= last == nullptr || std::count(reached.begin(), reached.end(), last) > 0;
    stream->capture = nullptr;
    stream->last_captured = nullptr;
  }
  capture.has_ended = true;
  return are_joined;
}

}  // namespace

void invalidate(Capture& capture, cudaError_t status, const char* detail) {
  capture.is_invalid = true;
  throw Failure{status, detail};
}

void require_unsafe_calls_allowed() {
  for (const Stream* stream : streams()) {
    if (stream->capture && forbids_unsafe_calls(*stream->capture)) {
      invalidate(*stream->capture, cudaErrorStreamCaptureUnsupported,
                 "this call is not permitted while a stream is captured");
    }
  }
}

cudaError_t potentially_unsafe_call() { return call(require_unsafe_calls_allowed); }

}  // namespace emulator

using namespace emulator;  // NOLINT(google-build-using-namespace)

cudaError_t cudaStreamBeginCapture(cudaStream_t stream, cudaStreamCaptureMode mode) {
  return call([&] {
    static uint64_t last_id = 0;
    Stream& found = find_stream(stream);
    require(!is_legacy(found), cudaErrorStreamCaptureUnsupported,
            "the default stream cannot be captured");
    require(!found.capture, cudaErrorIllegalState, "the stream is captured already");
    found.capture =
        std::make_shared<Capture>(Capture{++last_id, mode, std::this_thread::get_id(), &found});
  });
}

cudaError_t cudaStreamEndCapture(cudaStream_t stream, cudaGraph_t* graph) {
  *graph = nullptr;
  return call([&] {
    const Stream& found = find_stream(stream);
    const std::shared_ptr<Capture> capture = found.capture;
    require(capture != nullptr, cudaErrorIllegalState, "the stream is not captured");
    require(capture->origin == &found, cudaErrorStreamCaptureUnmatched,
            "the capture began on another stream");
    require(capture->mode == cudaStreamCaptureModeRelaxed ||
                capture->thread == std::this_thread::get_id(),
            cudaErrorStreamCaptureWrongThread, "the capture began on another thread");
    const bool are_joined = release_streams(*capture);
    require(!capture->is_invalid, cudaErrorStreamCaptureInvalidated,
            "an earlier error has spoilt the capture");
    require(are_joined, cudaErrorStreamCaptureUnjoined, "a stream was not joined to the first");
    *graph = new Graph(std::move(capture->graph));
  });
}

cudaError_t cudaStreamGetCaptureInfo(cudaStream_t stream, cudaStreamCaptureStatus* status,
                                     unsigned long long* id) {
  return call([&] {
    const Stream& found = find_stream(stream);
    require(implicit_capture(found) == nullptr, cudaErrorStreamCaptureImplicit,
            "a blocking stream is captured");
    *status = cudaStreamCaptureStatusNone;
    if (!found.capture) return;
    *status = found.capture->is_invalid ? cudaStreamCaptureStatusInvalidated
                                        : cudaStreamCaptureStatusActive;
    *id = found.capture->id;
  });
}

cudaError_t cudaThreadExchangeStreamCaptureMode(cudaStreamCaptureMode* mode) {
  return query([&] {
    enter_context();
    std::swap(thread_mode, *mode);
  });
}
