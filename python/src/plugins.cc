// Loaded catalogues, whose ops and kernels are compiled at their first calls. Nothing of one is
// ever freed: tensors, tapes and graphs point at its dtypes and ops.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <cstdio>
#include <map>

#include "catalogues.h"
#include "gil.h"
#include "opforge/compile/cache.h"
#include "opforge/compile/instances.h"
#include "opforge/compile/nvrtc.h"
#include "opforge/compile/unit.h"
#include "opforge/kernels/cuda/instances.h"
#include "outlines.h"
#include "parts.h"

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

std::vector<const char*> texts_from(nb::handle list) {
  std::vector<const char*> texts;
  for (const nb::handle item : list) texts.push_back(nb::cast<const char*>(item));
  return texts;
}

// As _compiler.py has it.
struct Toolchain {
  explicit Toolchain(nb::handle own)
      : identity(nb::cast<std::string>(own.attr("identity"))),
        host(command_from(own.attr("host"))),
        libraries(command_from(own.attr("libraries"))),
        has_cuda(nb::cast<bool>(own.attr("has_cuda"))) {
    for (const nb::handle command : own.attr("loops")) loops.push_back(command_from(command));
  }

  std::string identity;
  Command host;
  std::vector<Command> loops;  // By Isa.
  Command libraries;
  bool has_cuda;
};

class LoadedOp;

struct Plugin : Catalogue {
  Plugin(nb::handle data, nb::handle own_toolchain, nb::handle derive);

  Toolchain toolchain;
  nb::handle derivative;  // From an op's name and an order, to the data of that derivative.
  std::atomic<bool> is_quiet = false;
  std::vector<const DTypeInfo*> own_dtypes;
  std::vector<const Op*> own_ops;
  std::map<std::string_view, std::unique_ptr<LoadedOp>> by_name;
};

class LoadedOp final : public compile::Linker {
 public:
  // For a higher derivative, `origin` is the op that it comes from.
  LoadedOp(const Plugin& plugin, nb::handle data, const char* origin = nullptr, int order = 1)
      : plugin_(plugin),
        origin_(origin),
        order_(order),
        text_(nb::cast<const char*>(data["text"])),
        ends_(texts_from(data["ends"])),
        kernels_(texts_from(data["kernels"])) {
    const auto outlines = nb::borrow<nb::dict>(data["outlines"]);
    const auto outline = [&](const char* role, const Op* Op::*member) {
      if (!outlines.contains(role)) return static_cast<Part*>(nullptr);
      return &parts_.emplace_back(*this, outlines[role], member);
    };
    Part& forward = *outline("forward", nullptr);
    forward.backward = outline("backward", &Op::backward);
    forward.saving = outline("saving", &Op::saving);
    forward.from_saved = outline("from_saved", &Op::from_saved);
  }

  const Op& forward() const { return parts_.front(); }

  // Every CPU loop for this processor, and the likely CUDA kernels for these compute capabilities.
  void compile_ahead([[maybe_unused]] const std::vector<int>& capabilities) const {
    if (*ends_[kWithExpansion] != 0) unit(kWithExpansion);
    for (const Kernel* const* next = unit().kernels; *next != nullptr; ++next) {
      const Kernel& kernel = **next;
      for (size_t k = 0; k < kernel.variants.size() + kernel.direct.size(); ++k) {
        loop(kernel, current_isa(), k);
      }
      if constexpr (OPFORGE_WITH_CUDA) {
        for (const cuda::Launcher* row = kernel.launchers; row->variant >= 0; ++row) {
          for (const int capability : capabilities) cuda::compile_ahead(kernel, *row, capability);
        }
      }
    }
  }

  const Op& op(std::string_view name) const override { return plugin_.by_name.at(name)->forward(); }

  DType dtype(std::string_view name) const override {
    return DType(*std::find_if(plugin_.dtypes.begin(), plugin_.dtypes.end(),
                               [&](const DTypeInfo* info) { return info->name == name; }));
  }

  void* loop(const Kernel& kernel, Isa isa, size_t index) const override {
    const compile::Key key = {static_cast<uint16_t>(isa), static_cast<uint16_t>(index)};
    return compile::instance(kernel, key, [&] {
      const std::vector<Command>& commands = plugin_.toolchain.loops;
      const Command& command = commands[std::min(static_cast<size_t>(isa), commands.size() - 1)];
      return *static_cast<void**>(
          load(compile::loop_source(kernel, index), command, "a kernel of "));
    });
  }

  const char* text(int kernel) const override { return kernels_[kernel]; }
  void expand(const Call& call) const override { unit(kWithExpansion).op->backward->expand(call); }

  // It takes no lock, which a thread might hold while it waits for the GIL. Two may both make it.
  const Op& next_derivative() const override {
    if (next_ == nullptr) {
      const char* origin = origin_ != nullptr ? origin_ : forward().name;
      const nb::gil_scoped_acquire gil;
      const nb::handle data =
          run_python([&] { return plugin_.derivative(origin, order_ + 1); }).release();
      next_ = new LoadedOp(plugin_, data, origin, order_ + 1);
    }
    return *next_.load()->unit().op;
  }

  bool allows_cuda() const override { return plugin_.toolchain.has_cuda; }

 private:
  enum Extent : uint8_t { kUsual, kWithExpansion };

  struct Part : Outline {
    Part(const LoadedOp& own, nb::handle data, const Op* Op::*place)
        : Outline(data, own.plugin_.dtypes), owner(own), member(place) {
      compiled = [](const Op& outline) -> const Op& {
        const auto& part = static_cast<const Part&>(outline);
        const Op& whole = *part.owner.unit().op;
        return part.member == nullptr ? whole : *(whole.*part.member);
      };
    }

    const LoadedOp& owner;
    const Op* Op::*member;  // Where the forward op points to it.
  };

  // Two threads may both load it. The cache lets one of them compile, and both use the first copy.
  const compile::Unit& unit(Extent extent = kUsual) const {
    const compile::Unit* known = units_[extent];
    if (known != nullptr) return *known;
    const std::string source = std::string(text_) + ends_[extent];
    const auto* loaded = static_cast<compile::Unit*>(load(source, plugin_.toolchain.host, ""));
    return units_[extent].compare_exchange_strong(known, loaded) ? *loaded : *known;
  }

  void* load(const std::string& source, const Command& command, const char* what) const {
    std::string key = plugin_.toolchain.identity;
    for (const std::string& word : command) key += " " + word;
    const std::string image = compile::cached(opforge::text(key, "\n", source), [&] {
      if (!plugin_.is_quiet) {
        std::fprintf(stderr, "opforge: compiling %s%s.%s\n", what, plugin_.name, forward().name);
      }
      return compile::build_library(source, command, plugin_.toolchain.libraries);
    });
    return compile::load_library(image, *this);
  }

  const Plugin& plugin_;
  const char* origin_;
  int order_;
  const char* text_;
  std::vector<const char*> ends_;  // Of that text, by Extent.
  std::vector<const char*> kernels_;
  std::deque<Part> parts_;
  mutable std::atomic<const compile::Unit*> units_[2] = {};
  mutable std::atomic<const LoadedOp*> next_ = nullptr;
};

Plugin::Plugin(nb::handle data, nb::handle own_toolchain, nb::handle derive)
    : Catalogue{nb::cast<const char*>(data["name"]), {}, {}},
      toolchain(own_toolchain),
      derivative(derive.inc_ref()) {
  data.inc_ref();
  for (const nb::handle dtype : data["dtypes"]) own_dtypes.push_back(dtype_from(dtype));
  dtypes = own_dtypes;
  for (const nb::handle op : data["ops"]) {
    auto loaded = std::make_unique<LoadedOp>(*this, op);
    own_ops.push_back(&loaded->forward());
    by_name[own_ops.back()->name] = std::move(loaded);
  }
  ops = own_ops;
}

const Catalogue* add_plugin(nb::handle data, nb::handle toolchain, nb::handle derive) {
  const Catalogue* plugin = new Plugin(data, toolchain, derive);
  add_known_dtypes(plugin->dtypes);
  return plugin;
}

nb::bytes cached(const nb::bytes& key, nb::handle make) {
  const std::string value = compile::cached(bytes_of(key), [&] { return bytes_of(make()); });
  return nb::bytes(value.data(), value.size());
}

}  // namespace

void bind_plugins(nb::module_& module) {
  module.def("add_plugin", add_plugin, nb::rv_policy::reference);
  module.def("set_quiet",
             [](Catalogue& plugin, bool quiet) { static_cast<Plugin&>(plugin).is_quiet = quiet; });
  module.def("compile_ahead", [](const Descriptor& op, const std::vector<int>& capabilities) {
    static_cast<const Plugin&>(op.catalogue).by_name.at(op.op.name)->compile_ahead(capabilities);
  });
  module.def("cached", cached);
  module.def("check_cache_folder", [] { compile::cache_folder(); });
  module.def("require_nvrtc", [] {
    if constexpr (OPFORGE_WITH_CUDA) compile::require_nvrtc();
  });
}

}  // namespace opforge::python
