// The numbers and truth values of shape rules, any of which may be unknown.
#pragma once

#include "opforge/core/error.h"

namespace opforge::rule {

// An integer. Arithmetic on an unknown one is unknown, and overflow throws ValueError.
struct Int {
  constexpr Int(int64_t number) : value(number) {}  // NOLINT(google-explicit-constructor)
  bool known() const { return value != kUnknown; }

  int64_t value;
};

struct Truth {
  enum State : uint8_t { kFalse, kTrue, kMaybe };
  // NOLINTBEGIN(google-explicit-constructor)
  constexpr Truth(bool value) : state(value ? kTrue : kFalse) {}
  constexpr Truth(State value) : state(value) {}
  // NOLINTEND(google-explicit-constructor)
  bool is_false() const { return state == kFalse; }
  bool is_true() const { return state == kTrue; }

  State state;
};

std::string to_string(Int number);
std::string to_string(Truth truth);

// For what cannot wait for the data, such as the length of a list.
int64_t known(Int number);
bool known(Truth truth);

Int operator+(Int a, Int b);
Int operator-(Int a, Int b);
Int operator*(Int a, Int b);
Int operator-(Int a);
// As in Python, and ValueError for a zero divisor.
Int floor_divide(Int a, Int b);
Int remainder(Int a, Int b);
Int minimum(Int a, Int b);
Int maximum(Int a, Int b);
Int abs(Int a);

inline Truth negate(Truth a) { return a.state == Truth::kMaybe ? a : Truth(a.is_false()); }

// The second operand is a function, so that it is evaluated only if it is needed.
template <class Second>
Truth both(Truth first, Second second) {
  if (first.is_false()) return first;
  const Truth other = second();
  return other.is_true() ? first : other;
}

template <class Second>
Truth either(Truth first, Second second) {
  return negate(both(negate(first), [&] { return negate(second()); }));
}

inline Truth less(Int a, Int b) {
  return a.known() && b.known() ? Truth(a.value < b.value) : Truth::kMaybe;
}
inline Truth equal(Int a, Int b) {
  return a.known() && b.known() ? Truth(a.value == b.value) : Truth::kMaybe;
}
inline Truth less_equal(Int a, Int b) { return negate(less(b, a)); }
Truth equal(const Ints& a, const Ints& b);

// `a if condition else b`. While the condition is unknown, so is whatever the branches differ in.
Int merge(Int a, Int b);
Ints merge(Ints a, const Ints& b);
inline Truth merge(Truth a, Truth b) { return a.state == b.state ? a : Truth::kMaybe; }

template <class T, class Yes, class No>
T choose(Truth condition, Yes yes, No no) {
  if constexpr (std::is_same_v<T, Int> || std::is_same_v<T, Ints> || std::is_same_v<T, Truth>) {
    if (condition.state == Truth::kMaybe) return merge(T(yes()), T(no()));
  }
  return known(condition) ? T(yes()) : T(no());
}

}  // namespace opforge::rule
