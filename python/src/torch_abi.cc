#include "torch_abi.h"

#include <map>
#include <mutex>
#include <unordered_map>

#include "opforge/dispatch/transfer.h"

namespace opforge::python::torch {
namespace {

using Status = int32_t;

// As torch/csrc/stable/c/shim.h declares them, with void* for each kind of handle.
struct Functions {
  Status (*from_python)(void* object, void** tensor);
  Status (*to_python)(void* tensor, void* type, void** object);
  Status (*release)(void* tensor);
  Status (*rank)(void* tensor, int64_t*);
  Status (*sizes)(void* tensor, int64_t**);
  Status (*strides)(void* tensor, int64_t**);
  Status (*dtype)(void* tensor, int32_t*);
  Status (*layout)(void* tensor, int32_t*);
  Status (*device_type)(void* tensor, int32_t*);
  Status (*device_index)(void* tensor, int32_t*);
  Status (*has_storage)(void* tensor, bool*);
  Status (*negates)(void* tensor, bool*);
  Status (*data_to_read)(void* tensor, void**);
  Status (*data_to_write)(void* tensor, void**);
  Status (*empty)(int64_t rank, const int64_t* sizes, const int64_t* strides, int32_t dtype,
                  int32_t device_type, int32_t device_index, void** tensor);
  Status (*dtype_from_python)(void* object, int32_t*);
  Status (*dtype_to_python)(int32_t dtype, void** object);
  Status (*current_stream)(int32_t device_index, void** stream);
  Status (*native_stream)(void* stream, void**);
  Status (*release_stream)(void* stream);
  bool (*is_grad_enabled)();
  const char* (*last_error)();
  int32_t cpu;
  int32_t cuda;
  int32_t strided;
} api;

nb::handle counterpart_of;

template <class Result, class Function, class... Arguments>
Result get(Function function, Arguments... arguments) {
  Result result{};
  if (function(arguments..., &result) != 0) fail<TypeError>("PyTorch: ", api.last_error());
  return result;
}

constexpr int32_t kNoCode = -1;

// The GIL guards the table.
int32_t code_of(const DTypeInfo* dtype) {
  static auto* codes = new std::unordered_map<const DTypeInfo*, int32_t>;
  if (const auto known = codes->find(dtype); known != codes->end()) return known->second;
  const nb::object theirs = call_helper(counterpart_of, wrap(DType(dtype)));
  return (*codes)[dtype] =
             theirs.is_none() ? kNoCode : get<int32_t>(api.dtype_from_python, theirs.ptr());
}

DType dtype_for(int32_t code, DTypeLists lists) {
  for (const auto& dtypes : lists) {
    for (const DTypeInfo* info : dtypes) {
      if (code_of(info) == code) return DType(info);
    }
  }
  const nb::object theirs =
      nb::steal(static_cast<PyObject*>(get<void*>(api.dtype_to_python, code)));
  fail<TypeError>("no loaded catalogue has a dtype for ", nb::str(theirs).c_str());
}

std::shared_ptr<void> new_tensor(const Shape& shape, const Strides& strides, int32_t dtype,
                                 Device device) {
  void* tensor = nullptr;
  if (api.empty(std::ssize(shape), shape.data(), strides.data(), dtype,
                device.is_cuda() ? api.cuda : api.cpu, device.index, &tensor) != 0) {
    fail<MemoryError>(api.last_error());
  }
  return {tensor, api.release};
}

// It needs no GIL, which a long op has given up.
class TheirAllocator final : public Allocator {
 public:
  explicit TheirAllocator(Device device)
      : device_(device), byte_(code_of(dtype_of<uint8_t>().info())) {}

  void* allocate(size_t bytes, const Stream& /*stream*/) override {
    std::shared_ptr<void> block = new_tensor({static_cast<int64_t>(bytes)}, {1}, byte_, device_);
    void* data = get<void*>(api.data_to_write, block.get());
    const std::lock_guard lock(mutex_);
    blocks_.emplace(data, std::move(block));
    return data;
  }

  void release(void* data, size_t /*bytes*/, const Stream& /*stream*/) noexcept override {
    const std::lock_guard lock(mutex_);
    blocks_.erase(data);
  }

 private:
  Device device_;
  int32_t byte_;
  std::mutex mutex_;
  std::unordered_map<void*, std::shared_ptr<void>> blocks_;
};

}  // namespace

void connect(nb::handle address_of, nb::handle counterpart) {
  const auto find = [&]<class Function>(Function*& function, const char* name) {
    function = reinterpret_cast<Function*>(nb::cast<uintptr_t>(address_of(name)));  // NOLINT
  };
  const auto constant = [&](const char* name) {
    int32_t (*function)() = nullptr;
    find(function, name);
    return function();
  };
  find(api.from_python, "torch_tensor_from_pyobject");
  find(api.to_python, "torch_tensor_to_pyobject");
  find(api.release, "aoti_torch_delete_tensor_object");
  find(api.rank, "aoti_torch_get_dim");
  find(api.sizes, "aoti_torch_get_sizes");
  find(api.strides, "aoti_torch_get_strides");
  find(api.dtype, "aoti_torch_get_dtype");
  find(api.layout, "aoti_torch_get_layout");
  find(api.device_type, "aoti_torch_get_device_type");
  find(api.device_index, "aoti_torch_get_device_index");
  find(api.has_storage, "torch_has_storage");
  find(api.negates, "torch_is_neg");
  find(api.data_to_read, "torch_get_const_data_ptr");
  find(api.data_to_write, "torch_get_mutable_data_ptr");
  find(api.empty, "aoti_torch_empty_strided");
  find(api.dtype_from_python, "torch_dtype_from_pyobject");
  find(api.dtype_to_python, "torch_dtype_to_pyobject");
  find(api.current_stream, "aoti_torch_get_current_stream");
  find(api.native_stream, "torch_stream_native_handle");
  find(api.release_stream, "aoti_torch_delete_stream");
  find(api.is_grad_enabled, "aoti_torch_grad_mode_is_enabled");
  find(api.last_error, "torch_exception_get_what_without_backtrace");
  api.cpu = constant("aoti_torch_device_type_cpu");
  api.cuda = constant("aoti_torch_device_type_cuda");
  api.strided = constant("aoti_torch_layout_strided");
  counterpart_of = counterpart.inc_ref();
}

bool is_grad_enabled() { return api.is_grad_enabled(); }

Handle::Handle(nb::handle tensor)
    : handle_(get<void*>(api.from_python, tensor.ptr()), api.release) {}

Handle::Handle(const Tensor& like, const std::optional<Ints>& order) {
  const int32_t code = code_of(like.dtype().info());
  if (code == kNoCode) fail<TypeError>("PyTorch has no dtype like ", like.dtype());
  const Shape& shape = like.shape();
  Strides strides(shape.size(), 1);
  int64_t stride = 1;
  for (int64_t place = std::ssize(shape); place-- > 0;) {
    const int64_t axis = order ? (*order)[place] : place;
    strides[axis] = stride;
    stride *= std::max<int64_t>(shape[axis], 1);
  }
  handle_ = new_tensor(shape, strides, code, like.device());
}

bool Handle::is_plain() const {
  void* own = handle_.get();
  const auto type = get<int32_t>(api.device_type, own);
  // Without memory it may be a tensor of zeros, which only the dispatcher can fill in.
  return (type == api.cpu || type == api.cuda) && get<int32_t>(api.layout, own) == api.strided &&
         get<bool>(api.has_storage, own) && !get<bool>(api.negates, own) &&
         get<void*>(api.data_to_read, own) != nullptr;
}

Tensor Handle::view(DTypeLists dtypes, bool is_written) const {
  void* own = handle_.get();
  const auto type = get<int32_t>(api.device_type, own);
  if (type != api.cpu && type != api.cuda)
    fail<TypeError>("opforge takes only tensors on the CPU or on CUDA");
  const auto rank = get<int64_t>(api.rank, own);
  const auto* sizes = get<int64_t*>(api.sizes, own);
  const auto* strides = get<int64_t*>(api.strides, own);
  const Device device =
      type == api.cpu ? Device::cpu() : Device::cuda(get<int32_t>(api.device_index, own));
  return Tensor::borrow(get<void*>(is_written ? api.data_to_write : api.data_to_read, own),
                        dtype_for(get<int32_t>(api.dtype, own), dtypes), Shape(sizes, sizes + rank),
                        Strides(strides, strides + rank), {device, false, handle_});
}

nb::object Handle::to_python() const {
  return nb::steal(static_cast<PyObject*>(get<void*>(api.to_python, handle_.get(), nullptr)));
}

WorkingOn::WorkingOn(Device device) {
  if (!device.is_cuda()) return;
  const std::unique_ptr<void, Status (*)(void*)> theirs(
      get<void*>(api.current_stream, device.index), api.release_stream);
  stream_.emplace(Stream::borrow(get<void*>(api.native_stream, theirs.get()), device));
  // Never destroyed, as tensors may outlive any static object. The GIL guards it.
  static auto* allocators = new std::map<int, TheirAllocator>;
  memory_.emplace(device, allocators->try_emplace(device.index, device).first->second);
}

nb::object copied(const Tensor& x) {
  const Handle result(x, std::nullopt);
  const DTypeInfo* dtype = x.dtype().info();
  copy_into(result.view({std::span(&dtype, 1)}, /*is_written=*/true), x);
  return result.to_python();
}

}  // namespace opforge::python::torch
