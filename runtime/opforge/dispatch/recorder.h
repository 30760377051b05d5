// Where a tape or a tracer attaches to `call`.
#pragma once

#include "opforge/dispatch/call.h"

namespace opforge {

// While one exists it takes every call of its thread. They nest: each passes calls on to the one
// outside it, or does not.
class Recorder {
 public:
  Recorder(const Recorder&) = delete;
  Recorder& operator=(const Recorder&) = delete;

  static Recorder* innermost() { return current; }

  // Whether calls only build a graph, so that no elements can be read.
  static bool is_tracing() { return tracer() != nullptr; }
  // Whether the innermost trace is made for a tape, which will have to follow its replay.
  static bool is_traced_under_tape();
  // The innermost recorder that does so, or null.
  static Recorder* tracer();
  // Whether a tape follows `x`.
  static bool is_taped(const Tensor& x);
  // Refuses an input that a tape of another thread follows: it would never learn of the call.
  static void check_thread(const char* name, const Tensor& x);

  // `x` under a new id, which all of the thread's recorders take for the same value.
  static Tensor alias(const Tensor& x);

  // It is still the innermost one when this is called.
  virtual void take(const Op& op, std::span<const Input> inputs, std::span<const Attr> attrs,
                    std::span<const Output> outputs) = 0;

  // Makes another recorder, or none, the innermost one for a scope.
  class Switch {
   public:
    explicit Switch(Recorder* recorder) : before_(std::exchange(current, recorder)) {}
    Switch(const Switch&) = delete;
    Switch& operator=(const Switch&) = delete;
    ~Switch() { current = before_; }

   private:
    Recorder* before_;
  };

 protected:
  Recorder();
  ~Recorder();

  Recorder* outer() const { return outer_; }
  uint64_t new_id();

  virtual bool traces() const = 0;
  virtual bool follows(const Tensor& x) const = 0;
  virtual void add_alias(uint64_t id, const Tensor& x) = 0;

 private:
  static thread_local constinit Recorder* current;

  Recorder* outer_;
  Recorder* outermost_;  // It hands out the ids of all within it.
  uint64_t last_id_ = 0;
  uint64_t earlier_serial_ = 0;  // The thread's, before this outermost recorder.
};

// Attributes that outlive their call: a word is replaced by the descriptor's own.
std::vector<Attr> lasting_attrs(const Op& op, std::span<const Attr> attrs);

}  // namespace opforge
