#include <algorithm>
#include <chrono>

#include "streams.h"

namespace emulator {

using Clock = std::chrono::steady_clock;

struct Event {
  int device;
  bool keeps_time;
  WorkPtr work = nullptr;                      // Null until it is recorded.
  std::shared_ptr<Capture> capture = nullptr;  // The one in which it was recorded last.
  std::shared_ptr<Clock::time_point> time = nullptr;
  int polls = 0;
};

namespace {

// A loop that polls must end, but one look should not make up for a missing wait.
constexpr int kPollsBeforeDone = 8;

std::set<Event*>& events() {
  static auto* all = new std::set<Event*>;
  return *all;
}

Event& find_event(cudaEvent_t handle) {
  require(events().contains(handle), cudaErrorInvalidResourceHandle, "there is no such event");
  return *handle;
}

Event& event_for_host(cudaEvent_t handle) {
  Event& event = find_event(handle);
  if (event.capture) {
    invalidate(*event.capture, cudaErrorCapturedEvent, "the event was recorded in a capture");
  }
  require_unsafe_calls_allowed();
  return event;
}

bool is_done(const Event& event) { return !event.work || event.work->is_done; }

// Waiting for an event of a capture makes the stream part of that capture.
void join_capture(Stream& stream, const Event& event) {
  require(!event.capture->has_ended, cudaErrorInvalidValue, "the event's capture has ended");
  if (is_legacy(stream)) {
    invalidate(*event.capture, cudaErrorStreamCaptureImplicit,
               "the default stream cannot join a capture");
  }
  if (stream.capture && stream.capture != event.capture) {
    invalidate(*stream.capture, cudaErrorStreamCaptureMerge, "two captures cannot be merged");
  }
  stream.capture = event.capture;
}

}  // namespace
}  // namespace emulator

using namespace emulator;  // NOLINT(google-build-using-namespace)

cudaError_t cudaEventCreate(cudaEvent_t* event) { return cudaEventCreateWithFlags(event, 0); }

cudaError_t cudaEventCreateWithFlags(cudaEvent_t* event, unsigned flags) {
  return call([&] {
    *event = *events().insert(new Event{current_device(), flags != cudaEventDisableTiming}).first;
  });
}

cudaError_t cudaEventDestroy(cudaEvent_t event) {
  return call([&] {
    events().erase(&find_event(event));
    delete event;
  });
}

cudaError_t cudaEventRecord(cudaEvent_t event, cudaStream_t stream) {
  return call([&] {
    Stream& found = find_stream(stream);
    require(find_event(event).device == found.device, cudaErrorInvalidResourceHandle,
            "the event and the stream are of different devices");
    const auto time = std::make_shared<Clock::time_point>();
    const WorkPtr work = enqueue(found, [time] { *time = Clock::now(); });
    const auto has_run = [](const WorkPtr& earlier) { return !earlier || earlier->is_done; };
    // On an idle stream it is done at once.
    if (!found.capture && std::all_of(work->after.begin(), work->after.end(), has_run))
      finish(work);
    *event = {event->device, event->keeps_time, work, found.capture, time};
  });
}

cudaError_t cudaStreamWaitEvent(cudaStream_t stream, cudaEvent_t event) {
  return call([&] {
    Stream& found = find_stream(stream);
    if (find_event(event).capture) {
      join_capture(found, *event);
    } else if (found.capture && event->work) {
      invalidate(*found.capture, cudaErrorStreamCaptureIsolation,
                 "a captured stream cannot wait for work outside its capture");
    }
    enqueue(found, nullptr, event->work);
  });
}

cudaError_t cudaEventQuery(cudaEvent_t event) {
  return call([&] {
    if (++event_for_host(event).polls > kPollsBeforeDone) finish(event->work);
    require_no_fault(event->device);
    require(is_done(*event), cudaErrorNotReady, "");
  });
}

cudaError_t cudaEventSynchronize(cudaEvent_t event) {
  return call([&] {
    finish(event_for_host(event).work);
    require_no_fault(event->device);
  });
}

cudaError_t cudaEventElapsedTime(float* milliseconds, cudaEvent_t start, cudaEvent_t end) {
  return call([&] {
    for (cudaEvent_t event : {start, end}) {
      require(event_for_host(event).keeps_time && event->work, cudaErrorInvalidResourceHandle,
              "the event has no time");
      require(is_done(*event), cudaErrorNotReady, "");
    }
    *milliseconds = std::chrono::duration<float, std::milli>(*end->time - *start->time).count();
  });
}
