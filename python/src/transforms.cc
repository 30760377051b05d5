// Gradients and graphs of functions of flat lists. _gradients.py and _graphs.py add the trees.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "opforge/autograd/pullback.h"
#include "opforge/dispatch/recorder.h"
#include "opforge/graph/trace.h"
#include "parts.h"

namespace opforge::python {
namespace {

using autograd::Pullback;
using graphs::Trace;

// None stands for an undefined tensor.
std::vector<Tensor> tensors_of(nb::handle items) {
  std::vector<Tensor> tensors;
  for (const nb::handle item : items) {
    const Tensor* tensor = as_tensor(item.ptr());
    if (tensor == nullptr && !item.is_none())
      fail<TypeError>("expected a tensor, not ", type_of(item.ptr()));
    tensors.push_back(tensor != nullptr ? *tensor : Tensor());
  }
  return tensors;
}

nb::list list_of(std::vector<Tensor> tensors) {
  nb::list items;
  for (Tensor& tensor : tensors) items.append(wrap(std::move(tensor)));
  return items;
}

auto flat_function(nb::handle function) {
  return [function](const std::vector<Tensor>& tensors) {
    const nb::list arguments = list_of(tensors);
    return tensors_of(run_python([&] { return function(arguments); }));
  };
}

// The dtypes, devices and shapes as bytes, or None if anything is no tensor. They also say whether
// there is a tape, for which in-place operators are traced differently.
nb::object signature(const nb::tuple& items) {
  SmallVector<int64_t, 64> words;
  words.push_back(Recorder::innermost() != Recorder::tracer() || Recorder::is_traced_under_tape());
  for (const nb::handle item : items) {
    const Tensor* x = as_tensor(item.ptr());
    if (x == nullptr) return nb::none();
    words.push_back(reinterpret_cast<intptr_t>(x->dtype().info()));
    words.push_back(std::bit_cast<int64_t>(x->device()));
    words.push_back(std::ssize(x->shape()));
    words.append(x->shape().begin(), x->shape().end());
  }
  return nb::bytes(words.data(), words.size() * sizeof(int64_t));
}

void bind_gradients(nb::module_& module) {
  nb::class_<Pullback>(module, "Pullback")
      .def("__call__", [](const Pullback& pullback, nb::handle arriving) {
        return list_of(pullback(tensors_of(arriving)));
      });
  module.def("vjp", [](nb::handle function, nb::handle arguments) {
    std::vector<Tensor> results;
    Pullback pullback(flat_function(function), tensors_of(arguments), results);
    return nb::make_tuple(list_of(std::move(results)), std::move(pullback));
  });
  module.def("value_and_grad", [](nb::handle function, nb::handle arguments) {
    std::vector<Tensor> results;
    Pullback pullback(flat_function(function), tensors_of(arguments), results);
    return nb::make_tuple(list_of(std::move(results)),
                          list_of(std::move(pullback).gradients_of_first()));
  });
}

void bind_graphs(nb::module_& module) {
  nb::class_<Trace>(module, "Trace")
      .def("__init__",
           [](Trace* self, nb::handle function, nb::handle specs) {
             new (self) Trace(flat_function(function), tensors_of(specs));
           })
      .def("replay",
           [](const Trace& trace, nb::handle arguments) {
             return list_of(trace.replay(tensors_of(arguments)));
           })
      .def_prop_ro("is_reusable", &Trace::is_reusable)
      .def_prop_ro("live_ops", &Trace::live_ops)
      .def_prop_ro("planned_bytes", &Trace::planned_bytes);
  module.def("signature", signature);
  module.def("check_argument", [](const std::string& name, const Tensor& spec, const Tensor& x) {
    graphs::check_argument(name, spec, x);
  });
  module.def("infer", [](nb::handle function, nb::handle specs) {
    return list_of(graphs::infer_results(flat_function(function), tensors_of(specs)));
  });
}

}  // namespace

void bind_transforms(nb::module_& module) {
  bind_gradients(module);
  bind_graphs(module);
}

}  // namespace opforge::python
