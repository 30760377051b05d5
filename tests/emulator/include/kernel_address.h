// What both device code and the emulator know of a kernel. It includes nothing, as the kernels that
// are compiled at their first use have no standard library.
#pragma once

struct uint3 {
  unsigned x, y, z;
};

namespace emulator {

// CUDA looks a kernel's parameters up by its address. Here the address carries them.
struct KernelAddress {
  using Size = decltype(sizeof 0);

  template <class... Parameter>
  explicit KernelAddress(void (*kernel)(Parameter...))
      : function(reinterpret_cast<void (*)()>(kernel)),
        call(Caller<Parameter...>::template from<>),
        sizes(kSizes<Parameter...>),
        count(sizeof...(Parameter)) {}

  template <class... Parameter>
  static constexpr Size kSizes[] = {sizeof(Parameter)..., 0};

  // It counts the indices up to the parameters. Copying the arguments is no access of the kernel's.
  template <class... Parameter>
  struct Caller {
    template <Size... I>
    __attribute__((no_sanitize("thread", "alignment"))) static void from(
        void (*kernel)(), [[maybe_unused]] void* const* arguments) {
      if constexpr (sizeof...(I) < sizeof...(Parameter)) {
        from<I..., sizeof...(I)>(kernel, arguments);
      } else {
        reinterpret_cast<void (*)(Parameter...)>(kernel)(*static_cast<Parameter*>(arguments[I])...);
      }
    }
  };

  void (*function)();
  void (*call)(void (*kernel)(), void* const* arguments);
  const Size* sizes;
  Size count;
};

}  // namespace emulator
