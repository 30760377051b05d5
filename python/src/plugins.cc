// Loaded catalogues, whose ops and kernels are compiled at their first calls. Nothing of one is
// ever freed: tensors, tapes and graphs point at its dtypes and ops.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include <map>

#include "catalogues.h"
#include "gil.h"
#include "machine_code.h"
#include "opforge/autograd/expansion.h"
#include "opforge/compile/instances.h"
#include "opforge/compile/unit.h"
#include "opforge/kernels/cuda/instances.h"
#include "outlines.h"
#include "parts.h"

namespace opforge::python {
namespace {

std::vector<const char*> texts_from(nb::handle list) {
  std::vector<const char*> texts;
  for (const nb::handle item : list) texts.push_back(nb::cast<const char*>(item));
  return texts;
}

class LoadedOp;

struct Plugin : Catalogue {
  Plugin(nb::handle data, const CodeSource& own_code, nb::handle derive);

  const CodeSource& code;
  nb::handle derivative;  // From an op's name and an order, to the data of that derivative.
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

  // All that its calls can need. Finding the kernels compiles and loads its unit.
  std::vector<Piece> pieces(std::span<const Isa> isas,
                            [[maybe_unused]] std::span<const GpuTarget> gpus) const {
    std::vector<Piece> found = {unit_piece(kUsual)};
    if (*ends_[kWithExpansion] != 0) found.push_back(unit_piece(kWithExpansion));
    for (const Kernel* const* next = unit().kernels; *next != nullptr; ++next) {
      const Kernel& kernel = **next;
      for (size_t k = 0; k < kernel.variants.size() + kernel.direct.size(); ++k) {
        for (const Isa isa : isas) found.push_back(loop_piece(kernel, isa, k));
      }
      if constexpr (OPFORGE_WITH_CUDA) {
        for (const cuda::Launcher* row = kernel.launchers; !gpus.empty() && row->variant >= 0;
             ++row) {
          for (const GpuTarget gpu : gpus)
            found.push_back({label(), cuda::source_of(kernel, *row), gpu});
        }
      }
    }
    return found;
  }

  const Op& op(std::string_view name) const override { return plugin_.by_name.at(name)->forward(); }

  DType dtype(std::string_view name) const override {
    return DType(*std::find_if(plugin_.dtypes.begin(), plugin_.dtypes.end(),
                               [&](const DTypeInfo* info) { return info->name == name; }));
  }

  void* loop(const Kernel& kernel, Isa isa, size_t index) const override {
    const compile::Key key = {static_cast<uint16_t>(isa), static_cast<uint16_t>(index)};
    return compile::instance(
        kernel, key, [&] { return *static_cast<void**>(load(loop_piece(kernel, isa, index))); });
  }

  const char* text(int kernel) const override { return kernels_[kernel]; }
  void expand(const Call& call) const override { unit(kWithExpansion).op->backward->expand(call); }

  // It takes no lock, which a thread might hold while it waits for the GIL. Two may both make it.
  const LoadedOp& next() const {
    if (next_ == nullptr) {
      next_ = derivative(plugin_, origin_ != nullptr ? origin_ : forward().name, order_ + 1);
    }
    return *next_;
  }

  static const LoadedOp* derivative(const Plugin& plugin, const char* origin, int order) {
    const nb::gil_scoped_acquire gil;
    return new LoadedOp(plugin, call_helper(plugin.derivative, origin, order).release(), origin,
                        order);
  }

  const Op& whole() const { return *unit().op; }
  const Op& next_derivative() const override { return next().whole(); }

  bool allows_cuda() const override { return plugin_.code.has_cuda(); }

  compile::GpuCode gpu_code(const std::string& source, int capability) const override {
    return plugin_.code.gpu_code(source, capability);
  }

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
    const auto* loaded = static_cast<compile::Unit*>(load(unit_piece(extent)));
    return units_[extent].compare_exchange_strong(known, loaded) ? *loaded : *known;
  }

  std::string label() const { return opforge::text(plugin_.name, ".", forward().name); }

  Piece unit_piece(Extent extent) const {
    return {label(), std::string(text_) + ends_[extent], HostTarget()};
  }

  Piece loop_piece(const Kernel& kernel, Isa isa, size_t index) const {
    return {"a kernel of " + label(), compile::loop_source(kernel, index), isa};
  }

  void* load(const Piece& piece) const {
    return compile::load_library(plugin_.code.image(piece), *this);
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

Plugin::Plugin(nb::handle data, const CodeSource& own_code, nb::handle derive)
    : Catalogue{nb::cast<const char*>(data["name"]), {}, {}},
      code(own_code),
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

const Catalogue* add_plugin(nb::handle data, nb::handle_t<CodeSource> code, nb::handle derive) {
  const Catalogue* plugin = new Plugin(data, nb::cast<CodeSource&>(code.inc_ref()), derive);
  add_known_dtypes(plugin->dtypes);
  return plugin;
}

// Of the op, or with an `order` of 2 of its second derivative.
std::vector<Piece> pieces_of(const Descriptor& op, int order, const std::vector<std::string>& names,
                             const std::vector<GpuTarget>& gpus) {
  const LoadedOp& own = *static_cast<const Plugin&>(op.catalogue).by_name.at(op.op.name);
  std::vector<Isa> isas;
  std::copy_if(std::begin(kAllIsas), std::end(kAllIsas), std::back_inserter(isas),
               [&](Isa isa) { return std::count(names.begin(), names.end(), to_string(isa)) > 0; });
  return (order == 2 ? own.next() : own).pieces(isas, gpus);
}

// Only a program that takes a third derivative of a built-in op needs a compiler for it.
const Op& third_derivative(const char* name) {
  static auto* known = new std::map<std::string_view, const LoadedOp*>;
  const LoadedOp* found = nullptr;
  {
    const nb::gil_scoped_acquire gil;
    if (!known->contains(name)) {
      const auto& plugin = nb::cast<const Catalogue&>(call_helper(helpers.built_in_derivatives));
      known->emplace(name, LoadedOp::derivative(static_cast<const Plugin&>(plugin), name, 3));
    }
    found = known->at(name);
  }
  return found->whole();
}

}  // namespace

void bind_plugins(nb::module_& module) {
  bind_machine_code(module);
  module.def("add_plugin", add_plugin, nb::rv_policy::reference);
  module.def("pieces", pieces_of);
  expansion::make_third_derivative = third_derivative;
}

}  // namespace opforge::python
