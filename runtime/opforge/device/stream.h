// Streams and events. CPU ops finish before they return, so on the CPU these only keep time.
#pragma once

#include <chrono>
#include <memory>

#include "opforge/core/device.h"

namespace opforge {

class Event;

// A queue of work on one device. Copies refer to the same queue.
class Stream {
 public:
  // A new stream, which does not synchronize with the default one.
  explicit Stream(Device device);

  // The caller's cudaStream_t. It must outlive every tensor that is used on it.
  static Stream borrow(void* handle, Device device);

  // The calling thread's stream for `device`: the innermost StreamScope's, else CUDA's default.
  static Stream current(Device device);

  Device device() const { return device_; }
  void* handle() const { return handle_.get(); }

  void synchronize() const;
  // Work queued from now on waits for the event. The host does not.
  void wait(const Event& event) const;

  bool operator==(const Stream&) const = default;

 private:
  Stream(Device device, std::shared_ptr<void> handle);

  Device device_;
  std::shared_ptr<void> handle_;
};

// Sends the calling thread's ops to a stream, until the end of the scope.
class StreamScope {
 public:
  explicit StreamScope(Stream stream);
  StreamScope(const StreamScope&) = delete;
  StreamScope& operator=(const StreamScope&) = delete;
  ~StreamScope();

 private:
  friend class Stream;
  Stream stream_;
  const StreamScope* outer_;
};

// The point that a stream's queue had reached when the event was made.
class Event {
 public:
  explicit Event(const Stream& stream);

  bool done() const;
  void synchronize() const;
  // Waits for both events, which must be of one device.
  double seconds_since(const Event& start) const;

 private:
  friend class Stream;
  Device device_;
  std::shared_ptr<void> handle_;
  std::chrono::steady_clock::time_point host_time_ = std::chrono::steady_clock::now();
};

// Waits for the calling thread's current stream on `device`.
void synchronize(Device device);

}  // namespace opforge
