#include "machine_code.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <atomic>
#include <cstdio>

#include "opforge/compile/cache.h"
#include "opforge/compile/unit.h"

namespace opforge::python {
namespace {

using Command = std::vector<std::string>;

std::string bytes_of(nb::handle value) {
  const auto bytes = nb::cast<nb::bytes>(value);
  return {bytes.c_str(), bytes.size()};
}

Command command_from(nb::handle words) {
  Command command;
  for (const nb::handle word : words) command.push_back(bytes_of(word));
  return command;
}

compile::GpuCode compiled_for([[maybe_unused]] const std::string& source,
                              [[maybe_unused]] GpuTarget gpu) {
  if constexpr (OPFORGE_WITH_CUDA) return compile::for_gpu(source, gpu.capability, gpu.is_ptx);
  fail<CompilerError>("opforge was built without CUDA");
}

class Compiler final : public CodeSource {
 public:
  // From a Toolchain, as _loading/compiler.py has it.
  explicit Compiler(nb::handle own)
      : identity_(nb::cast<std::string>(own.attr("identity"))),
        host_(command_from(own.attr("host"))),
        libraries_(command_from(own.attr("libraries"))),
        has_cuda_(nb::cast<bool>(own.attr("has_cuda"))) {
    for (const nb::handle command : own.attr("loops")) loops_.push_back(command_from(command));
  }

  std::string image(const Piece& piece) const override {
    if (const auto* gpu = std::get_if<GpuTarget>(&piece.target)) {
      const compile::GpuCode code = compiled_for(piece.source, *gpu);
      return text(code.symbol, "\n", code.image);
    }
    const Isa* isa = std::get_if<Isa>(&piece.target);
    const Command& command =
        isa != nullptr ? loops_[std::min(static_cast<size_t>(*isa), loops_.size() - 1)] : host_;
    std::string key = identity_;
    for (const std::string& word : command) key += " " + word;
    return compile::cached(text(key, "\n", piece.source), [&] {
      if (!is_quiet) std::fprintf(stderr, "opforge: compiling %s\n", piece.label.c_str());
      return compile::build_library(piece.source, command, libraries_);
    });
  }

  compile::GpuCode gpu_code(const std::string& source, int capability) const override {
    return compiled_for(source, {capability, false});
  }

  bool has_cuda() const override { return has_cuda_; }

  std::atomic<bool> is_quiet = false;  // NOLINT(misc-non-private-member-variables-in-classes)

 private:
  std::string identity_;
  Command host_;
  std::vector<Command> loops_;  // By Isa.
  Command libraries_;
  bool has_cuda_;
};

// It has machine code for each of its GPUs, and PTX for the oldest.
class WheelFiles final : public CodeSource {
 public:
  WheelFiles(const nb::bytes& folder, std::vector<int> capabilities)
      : folder_(bytes_of(folder)), capabilities_(std::move(capabilities)) {}

  std::string image(const Piece& piece) const override {
    const std::filesystem::path path = folder_ / piece.file_name();
    std::string content = compile::read_file(path);
    // The loops of second derivatives are large and seldom called, so only these are there.
    if (content.empty() && std::holds_alternative<Isa>(piece.target))
      content = compile::read_file(folder_ / Piece{"", piece.source, kAllIsas[0]}.file_name());
    if (content.empty())
      fail<CompilerError>("the wheel lacks ", path.string(), "; install it again");
    return content;
  }

  compile::GpuCode gpu_code(const std::string& source, int capability) const override {
    if (capability < capabilities_[0]) {
      fail<DeviceError>("its wheel was built for the compute capabilities ",
                        comma_separated(capabilities_), ", and this GPU has ", capability);
    }
    const bool is_named = std::count(capabilities_.begin(), capabilities_.end(), capability) > 0;
    const Piece piece = {"", source,
                         GpuTarget{is_named ? capability : capabilities_[0], !is_named}};
    const std::string both = compile::read_file(folder_ / piece.file_name());
    if (both.empty()) {
      fail<TypeError>(
          "its wheel has no CUDA kernel for these dtypes. It has those of its "
          "`--dtypes`, where the inputs of one type variable have one dtype");
    }
    const size_t end = both.find('\n');
    return {both.substr(end + 1), both.substr(0, end)};
  }

  bool has_cuda() const override { return !capabilities_.empty(); }

 private:
  std::filesystem::path folder_;
  std::vector<int> capabilities_;  // In order.
};

nb::bytes as_bytes(const std::string& value) { return nb::bytes(value.data(), value.size()); }

}  // namespace

std::string Piece::file_name() const {
  const uint64_t digest = std::hash<std::string>()(source);
  if (const auto* gpu = std::get_if<GpuTarget>(&target))
    return text(digest, ".", gpu->capability, gpu->is_ptx ? ".ptx" : ".cubin");
  const Isa* isa = std::get_if<Isa>(&target);
  return text(digest, ".", isa != nullptr ? to_string(*isa) : "host", ".so");
}

void bind_machine_code(nb::module_& module) {
  nb::class_<GpuTarget>(module, "GpuTarget").def(nb::init<int, bool>());
  nb::class_<Piece>(module, "Piece").def_prop_ro("file_name", &Piece::file_name);
  nb::class_<CodeSource>(module, "CodeSource")
      .def("image",
           [](const CodeSource& code, const Piece& piece) { return as_bytes(code.image(piece)); });
  nb::class_<Compiler, CodeSource>(module, "Compiler")
      .def(nb::init<nb::handle>())
      .def("set_quiet", [](Compiler& compiler, bool quiet) { compiler.is_quiet = quiet; });
  nb::class_<WheelFiles, CodeSource>(module, "WheelFiles")
      .def(nb::init<const nb::bytes&, std::vector<int>>());
  module.def("cached", [](const nb::bytes& key, nb::handle make) {
    return as_bytes(compile::cached(bytes_of(key), [&] { return bytes_of(make()); }));
  });
  module.def("check_cache_folder", [] { compile::cache_folder(); });
  module.def("require_nvrtc", [] {
    if constexpr (OPFORGE_WITH_CUDA) compile::require_nvrtc();
  });
}

}  // namespace opforge::python
