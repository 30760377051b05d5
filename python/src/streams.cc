#include <nanobind/stl/string.h>

#include <list>

#include "opforge/device/stream.h"
#include "parts.h"

namespace opforge::python {
namespace {

using Waits = nb::call_guard<WithoutGil>;

// One for each `with stream:` that this thread is in.
thread_local std::list<StreamScope> open_streams;

uintptr_t handle_of(const Stream& stream) { return reinterpret_cast<uintptr_t>(stream.handle()); }

bool same_queue(const Stream& a, nb::handle b) {
  return nb::isinstance<Stream>(b) && a == nb::cast<const Stream&>(b);
}

void bind_stream(nb::module_& module) {
  nb::class_<Stream> type(
      module, "Stream",
      "A queue of work on one device. Within `with stream:`, the thread's ops go to it.");
  type.def(
          "__init__",
          [](Stream* self, nb::handle device) { new (self) Stream(to_device_value(device)); },
          nb::arg("device") = "cuda")
      .def_static(
          "borrow",
          [](uintptr_t handle, nb::handle device) {
            return Stream::borrow(reinterpret_cast<void*>(handle), to_device_value(device));
          },
          nb::arg("handle"), nb::arg("device") = "cuda",
          "Another library's cudaStream_t, which must outlive every tensor that is used on it.")
      .def_prop_ro("device", &Stream::device)
      .def_prop_ro("handle", handle_of, "The cudaStream_t, as an integer.")
      .def("synchronize", &Stream::synchronize, Waits(), "Waits until its work is done.")
      .def("wait", &Stream::wait, nb::arg("event"), Waits(),
           "Makes work that is queued from now on wait for the event.")
      .def("__eq__", same_queue, nb::arg().none())
      .def("__hash__", handle_of)
      .def("__repr__",
           [](const Stream& stream) {
             return text("Stream('", stream.device(), "', handle=", handle_of(stream), ")");
           })
      .def("__enter__",
           [](nb::handle_t<Stream> self) {
             open_streams.emplace_back(nb::cast<const Stream&>(self));
             return nb::borrow(self);
           })
      .def("__exit__", [](const Stream& stream, const nb::args& /*exception*/) {
        if (open_streams.empty() || Stream::current(stream.device()) != stream) {
          fail<ValueError>("this stream is not the last one that the thread entered");
        }
        open_streams.pop_back();
      });
  type.attr("__module__") = "opforge";
}

void bind_event(nb::module_& module) {
  nb::class_<Event> type(module, "Event",
                         "The point that a stream's queue had reached when the event was made.");
  type.def(nb::init<const Stream&>(), nb::arg("stream"))
      .def("done", &Event::done, "Whether the work before it has finished.")
      .def("synchronize", &Event::synchronize, Waits(), "Waits for the work before it.")
      .def("seconds_since", &Event::seconds_since, nb::arg("start"), Waits(),
           "The time between two events of one device. It waits for both.");
  type.attr("__module__") = "opforge";
}

}  // namespace

void bind_streams(nb::module_& module) {
  bind_stream(module);
  bind_event(module);
  module.def(
      "current_stream", [](nb::handle device) { return Stream::current(to_device_value(device)); },
      nb::arg("device") = "cuda", "The stream to which this thread's ops on the device go.");
  module.def(
      "synchronize",
      [](nb::handle device) {
        const Stream stream = Stream::current(to_device_value(device));
        const WithoutGil released;
        stream.synchronize();
      },
      nb::arg("device") = "cuda", "Waits for this thread's current stream on the device.");
}

}  // namespace opforge::python
