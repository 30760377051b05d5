#include "opforge/dispatch/recorder.h"

#include <pthread.h>

#include <map>
#include <mutex>
#include <thread>

#include "opforge/core/error.h"

namespace opforge {
namespace {

// An id's upper half numbers the outermost recorder, so the ids of two never meet.
constexpr int kSerialShift = 32;

// The outermost recorders of all threads.
struct OpenRecorders {
  std::mutex mutex;
  std::map<uint64_t, std::thread::id> threads;  // By serial.
  uint32_t last_serial = 0;
};

// Never destroyed: threads may outlive static destructors.
OpenRecorders& open_recorders() {
  static auto* instance = new OpenRecorders;
  return *instance;
}

// A forked child must not inherit the lock from a thread that it does not have.
void lock_recorders() { open_recorders().mutex.lock(); }
void unlock_recorders() { open_recorders().mutex.unlock(); }
[[maybe_unused]] const int fork_handler =
    pthread_atfork(lock_recorders, unlock_recorders, unlock_recorders);

// Also set while the recorder has passed a call on, whose body may open an outermost one of its
// own.
thread_local uint64_t own_serial = 0;

}  // namespace

thread_local constinit Recorder* Recorder::current = nullptr;

Recorder::Recorder() : outer_(current), outermost_(outer_ != nullptr ? outer_->outermost_ : this) {
  if (outer_ == nullptr) {
    OpenRecorders& open = open_recorders();
    const std::lock_guard lock(open.mutex);
    earlier_serial_ = std::exchange(own_serial, ++open.last_serial);
    open.threads.emplace(own_serial, std::this_thread::get_id());
    last_id_ = own_serial << kSerialShift;
  }
  current = this;
}

Recorder::~Recorder() {
  current = outer_;
  if (outer_ != nullptr) return;
  OpenRecorders& open = open_recorders();
  const std::lock_guard lock(open.mutex);
  open.threads.erase(std::exchange(own_serial, earlier_serial_));
}

uint64_t Recorder::new_id() { return outermost_->last_id_ += 2 * Tensor::kUnrecordedView; }

Recorder* Recorder::tracer() {
  Recorder* recorder = current;
  while (recorder != nullptr && !recorder->traces()) recorder = recorder->outer_;
  return recorder;
}

bool Recorder::is_traced_under_tape() {
  const Recorder* recorder = tracer();
  while (recorder != nullptr && recorder->traces()) recorder = recorder->outer_;
  return recorder != nullptr;
}

bool Recorder::is_taped(const Tensor& x) {
  const Recorder* recorder = current;
  while (recorder != nullptr && !recorder->follows(x)) recorder = recorder->outer_;
  return recorder != nullptr;
}

void Recorder::check_thread(const char* name, const Tensor& x) {
  const uint64_t serial = x.id() >> kSerialShift;
  if (serial == own_serial) return;
  OpenRecorders& open = open_recorders();
  const std::lock_guard lock(open.mutex);
  const auto found = open.threads.find(serial);
  if (found != open.threads.end() && found->second != std::this_thread::get_id()) {
    fail<ValueError>(name, " belongs to a gradient or a trace that another thread is recording");
  }
}

Tensor Recorder::alias(const Tensor& x) {
  Tensor result = x;
  result.set_id(current->new_id());
  for (Recorder* recorder = current; recorder != nullptr; recorder = recorder->outer_) {
    recorder->add_alias(result.id(), x);
  }
  return result;
}

std::vector<Attr> lasting_attrs(const Op& op, std::span<const Attr> attrs) {
  std::vector<Attr> result(attrs.begin(), attrs.end());
  for (size_t i = 0; i < result.size(); ++i) {
    if (auto* word = std::get_if<std::string_view>(&result[i])) {
      *word = *std::find(op.attrs[i].words.begin(), op.attrs[i].words.end(), *word);
    }
  }
  return result;
}

}  // namespace opforge
