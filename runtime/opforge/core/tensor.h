#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <string>

#include "opforge/core/device.h"
#include "opforge/core/dtype.h"
#include "opforge/core/shape.h"

namespace opforge {

// The other storages of a storage's memory. There may be some once it has crossed to or from
// another library.
class Aliases {
 public:
  Aliases() = default;
  Aliases(const Aliases&) = delete;
  Aliases& operator=(const Aliases&) = delete;
  virtual ~Aliases() = default;

  virtual bool has_pinned() const = 0;
  virtual void mark_written() const = 0;
};

// Keeps memory alive for all the tensors that view it.
class Storage {
 public:
  Storage() = default;
  Storage(const Storage&) = delete;
  Storage& operator=(const Storage&) = delete;
  virtual ~Storage() { delete aliases(); }

  // Changes whenever an op writes to this memory.
  uint64_t version() const { return version_.load(std::memory_order_relaxed); }
  // Not an atomic increment, which is slow: racing writers still leave a changed number.
  void change_version() { version_.store(version() + 1, std::memory_order_relaxed); }
  void mark_written() {
    change_version();
    if (const Aliases* others = aliases()) others->mark_written();
  }

  // How many times it is saved for a gradient. Ops refuse to write to it until that is zero again.
  int pins() const { return pins_.load(std::memory_order_relaxed); }
  void add_pins(int count) { pins_.fetch_add(count, std::memory_order_relaxed); }

  // Whether it, or an alias of it, is pinned.
  bool is_saved() const { return pins() > 0 || (aliases() != nullptr && aliases()->has_pinned()); }

  Aliases* aliases() const { return aliases_.load(std::memory_order_acquire); }
  // At most once.
  void set_aliases(std::unique_ptr<Aliases> aliases) { aliases_ = aliases.release(); }

  // Whether something other than a Tensor may view this memory.
  virtual bool is_borrowed() const { return true; }

  // Says that work on the calling thread's current CUDA stream uses this memory.
  virtual void record_use() {}

 private:
  std::atomic<uint64_t> version_ = 0;
  std::atomic<int> pins_ = 0;
  std::atomic<Aliases*> aliases_ = nullptr;
};

// How `Tensor::borrow` sees its memory.
struct BorrowOptions {
  Device device = Device::cpu();
  bool read_only = false;
  // Released when the last view is gone. Without one, the lender keeps the memory alive.
  std::shared_ptr<const void> owner = nullptr;
};

// A strided view of memory. Copies share the elements, and `const` does not protect them.
class Tensor {
 public:
  // An undefined tensor. As an op's output, it asks the op to allocate.
  Tensor() = default;
  Tensor(std::shared_ptr<Storage> storage, void* data, DType dtype, Shape shape, Strides strides,
         Device device);

  // Views the caller's memory; `data` is the element whose coordinates are all zero.
  static Tensor borrow(void* data, DType dtype, Shape shape, Strides strides,
                       BorrowOptions options = {});
  static Tensor borrow(void* data, DType dtype, const Shape& shape);

  // A shape and a dtype without elements. Dimensions may be kUnknown.
  static Tensor shape_only(Shape shape, DType dtype, Device device = Device::cpu());

  // What stands for a tensor while a graph is traced. It has no elements either, but like a real
  // one it shares its storage with its views, so that writes to it can be checked.
  static Tensor symbolic(Shape shape, DType dtype, Device device, std::shared_ptr<Storage> storage);

  bool defined() const { return dtype_.defined(); }
  bool has_data() const { return storage_ != nullptr && !symbolic_; }
  bool is_symbolic() const { return symbolic_; }
  DType dtype() const { return dtype_; }
  Device device() const { return device_; }
  const Shape& shape() const { return shape_; }
  const Strides& strides() const { return strides_; }
  size_t ndim() const { return shape_.size(); }
  int64_t size() const { return size_; }
  int64_t nbytes() const { return size_ * dtype_.bytes(); }
  bool is_contiguous() const { return contiguous_; }
  bool is_read_only() const { return read_only_; }
  void* data() const { return data_; }
  Storage* storage() const { return storage_.get(); }
  const std::shared_ptr<Storage>& shared_storage() const { return storage_; }

  // What a tape or a tracer knows this value by, or 0. Copies keep it.
  uint64_t id() const { return id_; }
  void set_id(uint64_t id) { id_ = id; }
  // In the id of a view that no op made, and that a tape therefore cannot follow.
  static constexpr uint64_t kUnrecordedView = 1;

  // The shape, dtype, device and id alone.
  Tensor without_data() const;
  Tensor as_read_only() const;

  // Moves the view within its storage. Bounds are the caller's duty.
  void set_data(void* data) { data_ = data; }

  // Another view of the same memory, starting `offset` elements on. Bounds are the caller's duty.
  Tensor as_strided(Shape shape, Strides strides, int64_t offset = 0) const;

 private:
  std::shared_ptr<Storage> storage_;
  void* data_ = nullptr;
  DType dtype_;
  int64_t size_ = 0;
  uint64_t id_ = 0;
  Device device_;
  bool contiguous_ = false;
  bool read_only_ = false;
  bool symbolic_ = false;
  Shape shape_;
  Strides strides_;
};

// The dtype and the shape, as in "float32(2, 3)".
std::string to_string(const Tensor& tensor);

}  // namespace opforge
