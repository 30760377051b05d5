#pragma once

#include <algorithm>
#include <cstddef>
#include <initializer_list>
#include <memory>
#include <new>
#include <utility>

namespace opforge {

// A vector whose first N elements need no allocation, which keeps a call on small tensors cheap.
template <class T, size_t N>
class SmallVector {
 public:
  using value_type = T;
  using iterator = T*;
  using const_iterator = const T*;

  SmallVector() {}  // NOLINT(modernize-use-equals-default): `= default` would zero the buffer.
  SmallVector(std::initializer_list<T> values) { append(values.begin(), values.end()); }
  SmallVector(size_t count, const T& value) {
    reserve(count);
    while (size_ < count) push_back(value);
  }
  template <class Iterator>
  requires requires(Iterator i) { *i; }
  SmallVector(Iterator first, Iterator last) { append(first, last); }
  SmallVector(const SmallVector& other) { append(other.begin(), other.end()); }
  SmallVector(SmallVector&& other) noexcept { take(other); }
  ~SmallVector() { release(); }

  SmallVector& operator=(const SmallVector& other) {
    if (this != &other) *this = SmallVector(other);
    return *this;
  }
  SmallVector& operator=(SmallVector&& other) noexcept {
    if (this == &other) return *this;
    release();
    data_ = local();
    size_ = 0;
    capacity_ = N;
    take(other);
    return *this;
  }

  size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }
  T* data() { return data_; }
  const T* data() const { return data_; }
  T* begin() { return data_; }
  T* end() { return data_ + size_; }
  const T* begin() const { return data_; }
  const T* end() const { return data_ + size_; }
  T& operator[](size_t index) { return data_[index]; }
  const T& operator[](size_t index) const { return data_[index]; }
  T& back() { return data_[size_ - 1]; }
  const T& back() const { return data_[size_ - 1]; }

  void reserve(size_t capacity) {
    if (capacity > capacity_) grow(capacity);
  }
  // The arguments must not refer to this vector's elements.
  template <class... Args>
  T& emplace_back(Args&&... args) {
    if (size_ == capacity_) grow(2 * capacity_);
    T* element = new (data_ + size_) T(std::forward<Args>(args)...);
    ++size_;
    return *element;
  }
  void push_back(T value) { emplace_back(std::move(value)); }
  template <class Iterator>
  void append(Iterator first, Iterator last) {
    for (; first != last; ++first) emplace_back(*first);
  }
  void insert(size_t index, T value) {
    push_back(std::move(value));
    std::rotate(begin() + index, end() - 1, end());
  }
  void erase(size_t index) {
    std::move(begin() + index + 1, end(), begin() + index);
    data_[--size_].~T();
  }

  friend bool operator==(const SmallVector& a, const SmallVector& b) {
    if (a.size_ != b.size_) return false;
    for (size_t i = 0; i < a.size_; ++i) {  // Not std::equal: a call to memcmp costs more.
      if (!(a[i] == b[i])) return false;
    }
    return true;
  }

 private:
  T* local() { return reinterpret_cast<T*>(buffer_); }

  void release() {
    for (T& element : *this) element.~T();
    if (data_ != local()) std::allocator<T>().deallocate(data_, capacity_);
  }

  void take(SmallVector& other) {
    if (other.data_ == other.local()) {
      for (T& element : other) new (data_ + size_++) T(std::move(element));
    } else {
      data_ = std::exchange(other.data_, other.local());
      size_ = std::exchange(other.size_, 0);
      capacity_ = std::exchange(other.capacity_, N);
    }
  }

  __attribute__((noinline)) void grow(size_t capacity) {
    T* larger = std::allocator<T>().allocate(capacity);
    for (size_t i = 0; i < size_; ++i) new (larger + i) T(std::move(data_[i]));
    release();
    data_ = larger;
    capacity_ = capacity;
  }

  static constexpr size_t kItemBytes =
      sizeof(T);  // NOLINT(bugprone-sizeof-expression): T may be a pointer.

  T* data_ = local();
  size_t size_ = 0;
  size_t capacity_ = N;
  alignas(T) std::byte buffer_[N * kItemBytes];
};

}  // namespace opforge
