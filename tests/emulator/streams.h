// Streams, and the host's captures of them.
#pragma once

#include <set>
#include <thread>

#include "devices.h"
#include "work.h"

namespace emulator {

struct Capture {
  uint64_t id;
  cudaStreamCaptureMode mode;
  std::thread::id thread;
  Stream* origin;
  Graph graph = {};
  bool is_invalid = false;
  bool has_ended = false;
};

struct Stream {
  uint64_t id;
  int device;
  bool is_blocking;  // It waits for the default stream, and that one for it.
  WorkPtr last = nullptr;
  int queued = 0;
  std::shared_ptr<Capture> capture = nullptr;
  WorkPtr last_captured = nullptr;
};

// All that exist, the default ones too.
std::set<Stream*>& streams();

// The special handles mean the current device's streams.
Stream& find_stream(cudaStream_t handle);
bool is_legacy(const Stream& stream);

// Adds to the stream, or to its capture. `also_after` is from another stream.
WorkPtr enqueue(Stream& stream, Action action, WorkPtr also_after = nullptr);

// Spoils the capture, as a call that conflicts with it does.
[[noreturn]] void invalidate(Capture& capture, cudaError_t status, const char* detail);

// Throws if a capture forbids the calling thread the calls that CUDA calls potentially unsafe.
void require_unsafe_calls_allowed();

// A capture of a stream that synchronizes with this default stream, or null.
Capture* implicit_capture(const Stream& stream);

}  // namespace emulator
