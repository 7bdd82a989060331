// Takes NumPy's arrays as spans. One of another dtype or layout is refused, and never converted.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/ndarray.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/variant.h>

#include "python/gil.hpp"
#include "support/spans.hpp"

namespace nanobind::detail {

// The span lasts for as long as the caller holds the array, which is throughout a call.
template <class T>
struct type_caster<std::span<T>> {
  using Array = ndarray<T, c_contig, device::cpu>;
  NB_TYPE_CASTER(std::span<T>, make_caster<Array>::Name)

  bool from_python(handle source, uint32_t /*flags*/, cleanup_list* /*cleanup*/) noexcept {
    Array array;
    if (!try_cast(source, array, false)) {
      return false;
    }
    value = {array.data(), array.size()};
    return value.empty() || std::bit_cast<uintptr_t>(value.data()) % alignof(T) == 0;
  }
};

}  // namespace nanobind::detail

namespace daskops::python {

using nb::literals::operator""_a;

void bind_kernels(nb::module_& module);
void bind_parquet(nb::module_& module);

// Other threads run meanwhile.
template <class Function, class... Names>
void bind_loop(nb::module_& module, const char* name, Function function, Names... arguments) {
  module.def(name, function, arguments..., nb::call_guard<WithoutGil>());
}

}  // namespace daskops::python
