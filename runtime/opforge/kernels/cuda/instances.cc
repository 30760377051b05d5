#include "opforge/kernels/cuda/instances.h"

#include "opforge/compile/instances.h"
#include "opforge/compile/nvrtc.h"
#include "opforge/device/queue.h"

namespace opforge::cuda {

extern const Launcher kCopyLaunchers[];
extern const Launcher kPlainReduceLaunchers[];

namespace {

#define OPFORGE_IDENTITY(type)                                          \
  Variant {                                                             \
    variant_key({repr_of<type>()}), {repr_of<type>(), repr_of<type>()}, \
        "using Compiled = Identity<" #type ">;"                         \
  }

// In the order of Repr.
constexpr Variant kIdentities[] = {
    OPFORGE_IDENTITY(bool),     OPFORGE_IDENTITY(int8_t),   OPFORGE_IDENTITY(int16_t),
    OPFORGE_IDENTITY(int32_t),  OPFORGE_IDENTITY(int64_t),  OPFORGE_IDENTITY(uint8_t),
    OPFORGE_IDENTITY(uint16_t), OPFORGE_IDENTITY(uint32_t), OPFORGE_IDENTITY(uint64_t),
    OPFORGE_IDENTITY(float),    OPFORGE_IDENTITY(double)};
constinit const Kernel kCopy = {kIdentities, {}, {}, kCopyLaunchers, 1, 1};
constinit const Kernel kPlainReduce = {kIdentities, {}, {}, kPlainReduceLaunchers, 1, 1};

bool is_reduction(Path path) {
  return path == Path::kStrided || path == Path::kDenseRows || path == Path::kDenseColumns;
}

bool suits(const Launcher& row, const Selection& selection, uint32_t wide) {
  // A list has the forms of a single map.
  const Path path = selection.path == Path::kMapList ? Path::kMap : selection.path;
  if (row.variant != selection.kernel.variant || row.path != path ||
      row.combiner != selection.combiner) {
    return false;
  }
  for (size_t k = 0; k < selection.forms.size(); ++k) {
    const Form own = row.forms[k];
    const bool is_half = own == form_of<Float16>() || own == form_of<Bfloat16>();
    const bool stands_in = is_half && (wide >> k & 1) != 0;
    if (selection.forms[k] != own && selection.forms[k] != kAnyForm && !stands_in) return false;
  }
  return true;
}

std::string type_name(Form form) {
  if (form == kPositionForm) return "cuda::Position";
  const auto repr = static_cast<Repr>(form & 15);
  std::string own = repr == Repr::kNarrow8    ? "cuda::Narrow<uint8_t>"
                    : repr == Repr::kNarrow16 ? "cuda::Narrow<uint16_t>"
                                              : compile::type_name(repr);
  if ((form & kSummedForm) != 0) return text("cuda::Summed<", own, ">");
  if ((form & kRoundedForm) == 0) return own;
  return text("cuda::Rounded<", own, ", ", type_name(form >> 4 & 15), ">");
}

std::string source_of(const Kernel& kernel, int variant, Path path, Combiner combiner,
                      std::span<const Form> forms) {
  std::string lists[2];
  for (size_t k = 0; k < forms.size(); ++k) {
    std::string& list = lists[k < kernel.inputs ? 0 : 1];
    list += text(list.empty() ? "" : ", ", type_name(forms[k]));
  }
  const char* header = path == Path::kRowProgram ? "row"
                       : path == Path::kNests    ? "nest"
                       : is_reduction(path)      ? "reduce"
                                                 : "map";
  return text("#include \"opforge/kernels/cuda/", header, ".cuh\"\n",
              "#include \"opforge/kernels/math.h\"\n", "namespace opforge::generated {\n",
              kernel.variants[variant].text, "\nusing Instance = cuda::Grid<cuda::Path(",
              static_cast<int>(path), "), Compiled, Types<", lists[0], ">, Types<", lists[1],
              ">, Combiner(", static_cast<int>(combiner), ")>;\n}\n");
}

void* compiled_kernel(const Selection& selection, Gpu& gpu, Device device) {
  const Kernel& kernel = selection.kernel.kernel;
  const int variant = selection.kernel.variant;
  compile::Key key = {static_cast<uint16_t>(device.index + compile::kFirstGpu),
                      static_cast<uint16_t>(variant), static_cast<uint16_t>(selection.path),
                      static_cast<uint16_t>(selection.combiner)};
  // Nests may have twice as many operands, but their forms fit a byte.
  for (size_t k = 0; k < selection.forms.size(); ++k) {
    key[4 + k % kMaxOperands] |= selection.forms[k] << 8 * (k / kMaxOperands);
  }
  return compile::instance(kernel, key, [&] {
    const std::string source =
        source_of(kernel, variant, selection.path, selection.combiner, selection.forms);
    const int capability = gpu.compute_capability();
    const compile::GpuCode code = kernel.loader != nullptr
                                      ? kernel.loader->gpu_code(source, capability)
                                      : compile::for_gpu(source, capability);
    return gpu.load_kernel(code.image, code.symbol);
  });
}

}  // namespace

BoundKernel identity_kernel(DType type, bool reduces) {
  return {reduces ? kPlainReduce : kCopy, {type}};
}

uint32_t settle(Selection& selection, uint32_t wide) {
  const Kernel& kernel = selection.kernel.kernel;
  if (kernel.loader != nullptr && !kernel.loader->allows_cuda()) {
    fail<DeviceError>("it was loaded without CUDA");
  }
  const Launcher* row = kernel.launchers;
  while (row->variant >= 0 && !suits(*row, selection, wide)) ++row;
  if (row->variant >= 0 && row->path == selection.path) selection.launcher = row;
  uint32_t standing_in = 0;
  for (size_t k = 0; k < selection.forms.size(); ++k) {
    Form& form = selection.forms[k];
    if (row->variant < 0) {
      if (form == kAnyForm) form = static_cast<Form>(selection.kernel.types()[k]);
      continue;
    }
    if (form != row->forms[k]) standing_in |= wide & 1U << k;
    form = row->forms[k];
  }
  return standing_in;
}

std::vector<std::byte> arguments_of(std::span<const std::byte> plan,
                                    std::span<const std::byte> operands,
                                    const BoundKernel& kernel) {
  const auto values = std::as_bytes(std::span(kernel.constants.values, kernel.kernel.value_count));
  const auto formats =
      std::as_bytes(std::span(kernel.constants.formats, kernel.kernel.format_count));
  const size_t values_at = plan.size() + operands.size();
  const size_t formats_at = values_at + std::max(values.size(), sizeof(Scalar));
  const size_t end = formats_at + std::max(formats.size(), sizeof(FloatFormat));
  std::vector<std::byte> bytes(ceil_div(end, alignof(Scalar)) * alignof(Scalar));
  std::copy(operands.begin(), operands.end(), std::copy(plan.begin(), plan.end(), bytes.data()));
  std::copy(values.begin(), values.end(), bytes.data() + values_at);
  std::copy(formats.begin(), formats.end(), bytes.data() + formats_at);
  return bytes;
}

void launch(const Selection& selection, const LaunchShape& shape,
            const std::vector<std::byte>& arguments, Device device) {
  const Queue queue(device);
  if (selection.launcher != nullptr && selection.launcher->launch != nullptr) {
    return queue.check(selection.launcher->launch(shape, arguments.data(), queue.target()));
  }
  void* kernel = compiled_kernel(selection, queue.gpu(), device);
  queue.gpu().launch_kernel(kernel, shape, arguments.data(), queue.target());
}

std::string source_of(const Kernel& kernel, const Launcher& row) {
  const size_t count = kernel.inputs + (is_reduction(row.path) ? 0 : kernel.outputs);
  return source_of(kernel, row.variant, row.path, row.combiner, {row.forms, count});
}

}  // namespace opforge::cuda
