#pragma once

#include <type_traits>

namespace opforge {

template <class Signature>
class FunctionRef;

// A borrowed callable: std::function without the allocation. It must not outlive its target.
template <class Result, class... Args>
class FunctionRef<Result(Args...)> {
 public:
  template <class Function>
  requires(!std::is_same_v<Function, FunctionRef>)
      FunctionRef(const Function& function)  // NOLINT(google-explicit-constructor)
      : target_(&function), invoke_([](const void* target, Args... args) -> Result {
          return (*static_cast<const Function*>(target))(args...);
        }) {}

  Result operator()(Args... args) const { return invoke_(target_, args...); }

 private:
  const void* target_;
  Result (*invoke_)(const void*, Args...);
};

}  // namespace opforge
