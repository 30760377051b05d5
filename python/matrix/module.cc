// The test matrix for `opforge test`: the same cases, checks and table as under GoogleTest. It is a
// module of its own so that nothing else needs yaml-cpp.
#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "../src/catalogues.h"
#include "matrix/table.h"

namespace opforge::matrix {
namespace {

namespace nb = nanobind;

class Run {
 public:
  Run(const Catalogue& catalogue, const nb::bytes& folder) : source_{catalogue, folder.c_str()} {}

  // Gives each failure, and then the line of the table.
  std::string line(const python::Descriptor& descriptor, const std::string& dtype,
                   const std::vector<std::string>& layouts) {
    std::string failures;
    for (const char* backend : kBackends) {
      const std::string reason = select_backend(backend);
      for (const std::string& layout : layouts) {
        const Row row = {&descriptor.op, dtype, backend, layout};
        if (!reason.empty()) {
          table_.add(row, Table::kSkipped, reason);
          continue;
        }
        const std::string fault = first_fault(row, cases_of(source_, *row.op, dtype));
        table_.add(row, fault.empty() ? Table::kPassed : Table::kFailed);
        if (!fault.empty()) failures += text("FAILED ", fault, "\n");
      }
    }
    return failures + table_.take_lines();
  }

  const Table& table() const { return table_; }

 private:
  Source source_;
  Table table_;
};

}  // namespace
}  // namespace opforge::matrix

NB_MODULE(_matrix, module) {
  namespace matrix = opforge::matrix;
  using matrix::Run;
  nanobind::class_<Run>(module, "Run")
      .def(nanobind::init<const opforge::Catalogue&, const nanobind::bytes&>())
      .def("line", &Run::line)
      .def_prop_ro("totals", [](const Run& run) { return run.table().totals(); })
      .def_prop_ro("has_passed", [](const Run& run) { return run.table().has_passed(); });
  module.def("heading", matrix::Table::heading);
  module.def("select_backend", matrix::select_backend);
  module.attr("backends") =
      std::vector<std::string>(std::begin(matrix::kBackends), std::end(matrix::kBackends));
}
