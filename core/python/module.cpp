// The extension module `daskops._core`. `daskops/_core.pyi` has its signatures.
#include <cstdlib>
#include <string_view>

#include "python/casters.hpp"
#include "support/processor.hpp"

// NOLINTNEXTLINE
NB_MODULE(_core, module) {
  using namespace daskops;
  const char* baseline = std::getenv("DASKOPS_BASELINE");  // NOLINT(concurrency-mt-unsafe)
  if (baseline != nullptr && std::string_view(baseline) == "1") {
    uses_wide_vectors() = false;
  }
  python::bind_kernels(module);
  python::bind_parquet(module);
  module.def(
      "use_wide_vectors",
      [](bool is_wanted) { return uses_wide_vectors().exchange(is_wanted && has_wide_vectors()); },
      nanobind::arg("is_wanted"));
}
