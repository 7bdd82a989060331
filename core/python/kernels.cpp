#include "kernels/kernels.hpp"

#include "python/casters.hpp"

namespace daskops::python {

void bind_kernels(nb::module_& module) {
  module.attr("LONGEST_RANKED") = kernels::longest_ranked;
  bind_loop(module, "copy_runs", kernels::copy_runs, "source"_a, "width"_a, "starts"_a, "counts"_a,
            "places"_a, "out"_a);
  bind_loop(module, "gather_runs", kernels::gather_runs, "source"_a, "width"_a, "starts"_a,
            "counts"_a, "out"_a);
  bind_loop(module, "repeat", kernels::repeat, "entries"_a, "width"_a, "counts"_a, "out"_a);
  bind_loop(module, "count_up", kernels::count_up, "firsts"_a, "counts"_a, "step"_a, "out"_a);
  bind_loop(module, "interleave", kernels::interleave, "first"_a, "second"_a, "width"_a, "out"_a);
  bind_loop(module, "fill_where_empty", kernels::fill_where_empty, "lengths"_a, "entry"_a, "out"_a);
  bind_loop(module, "count_marked", kernels::count_marked, "mask"_a, "lengths"_a, "counts"_a);
  bind_loop(module, "keep_marked", kernels::keep_marked, "source"_a, "width"_a, "mask"_a, "out"_a);
  bind_loop(module, "gather", kernels::gather, "table"_a, "width"_a, "indices"_a, "out"_a);
  bind_loop(module, "take_within", kernels::take_within, "values"_a, "width"_a, "lengths"_a,
            "indices"_a, "counts"_a, "empty"_a, "out"_a);
  bind_loop(module, "first_outside", kernels::first_outside, "indices"_a, "size"_a);
  bind_loop(module, "sum_bags", kernels::sum_bags, "table"_a, "width"_a, "ids"_a, "lengths"_a,
            "is_mean"_a, "out"_a);
  bind_loop(module, "max_bags", kernels::max_bags, "table"_a, "width"_a, "ids"_a, "lengths"_a,
            "out"_a);
  bind_loop(module, "sums", kernels::sums, "values"_a, "width"_a, "lengths"_a, "is_mean"_a,
            "out"_a);
  bind_loop(module, "products", kernels::products, "values"_a, "width"_a, "lengths"_a, "out"_a);
  bind_loop(module, "squared_deviations", kernels::squared_deviations, "values"_a, "width"_a,
            "lengths"_a, "means"_a, "out"_a);
  bind_loop(module, "largest_keys", kernels::largest_keys, "bits"_a, "width"_a, "lengths"_a,
            "flip"_a, "fold"_a, "shift"_a, "empty"_a, "out"_a);
  bind_loop(module, "extreme_positions", kernels::extreme_positions, "values"_a, "width"_a,
            "lengths"_a, "largest"_a, "out"_a);
  bind_loop(module, "accumulate", kernels::accumulate, "values"_a, "width"_a, "lengths"_a,
            "multiplies"_a, "out"_a);
  bind_loop(module, "unwrap", kernels::unwrap, "values"_a, "width"_a, "lengths"_a, "period"_a,
            "least_jump"_a, "out"_a);
  bind_loop(module, "convolve", kernels::convolve, "values"_a, "lengths"_a, "taps"_a, "skips"_a,
            "counts"_a, "out"_a);
  bind_loop(module, "interpolate", kernels::interpolate, "places"_a, "heights"_a, "width"_a,
            "lengths"_a, "queries"_a, "counts"_a, "left"_a, "right"_a, "out"_a);
  bind_loop(module, "float_keys", kernels::float_keys, "bits"_a, "infinity"_a, "descending"_a,
            "out"_a);
  bind_loop(module, "sort_short_rows", kernels::sort_short_rows, "keys"_a, "lengths"_a, "values"_a,
            "out"_a);
  bind_loop(module, "argsort_short_rows", kernels::argsort_short_rows, "keys"_a, "lengths"_a,
            "out"_a);
  bind_loop(module, "quantiles", kernels::quantiles, "ordered"_a, "lengths"_a, "q"_a, "is_median"_a,
            "out"_a);
  bind_loop(module, "sorted_places", kernels::sorted_places, "keys"_a, "lengths"_a, "queries"_a,
            "counts"_a, "is_right"_a, "out"_a);
  bind_loop(module, "sorted_contain", kernels::sorted_contain, "keys"_a, "lengths"_a, "queries"_a,
            "counts"_a, "out"_a);
  bind_loop(module, "count_combinations", kernels::count_combinations, "lengths"_a, "k"_a, "out"_a);
  bind_loop(module, "combination_members", kernels::combination_members, "values"_a, "width"_a,
            "lengths"_a, "k"_a, "member"_a, "out"_a);
  bind_loop(module, "magnitudes", kernels::magnitudes, "parts"_a, "out"_a);
  bind_loop(module, "every_other", kernels::every_other, "parts"_a, "out"_a);
  bind_loop(module, "magnitude_bits_between", kernels::magnitude_bits_between, "bits"_a, "step"_a,
            "low"_a, "high"_a, "out"_a);
  bind_loop(module, "fill_table", kernels::fill_table, "words"_a, "table"_a);
  bind_loop(module, "look_up", kernels::look_up, "table"_a, "words"_a, "out"_a);
  bind_loop(module, "tally", kernels::tally, "values"_a, "least"_a, "counts"_a);
  bind_loop(module, "best_fit", kernels::best_fit, "sizes"_a, "capacity"_a, "lines"_a);
  bind_loop(module, "fill_batches", kernels::fill_batches, "lengths"_a, "most_values"_a,
            "most_rows"_a, "is_padded"_a, "sizes"_a);
  bind_loop(module, "hash_numbers", kernels::hash_numbers, "first"_a, "key"_a, "other_key"_a,
            "out"_a);
  bind_loop(module, "hash_runs", kernels::hash_runs, "integers"_a, "lengths"_a, "out"_a);
  bind_loop(module, "hash_bytes", kernels::hash_bytes, "data"_a, "offsets"_a, "out"_a);
}

}  // namespace daskops::python
