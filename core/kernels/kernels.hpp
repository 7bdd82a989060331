// The loops behind daskops.kernels, whose functions say what each is for.
//
// All write to memory that the caller owns. Those that only move entries take bytes, and the
// `width` of one. For the others, a value is `width` numbers, each with a result of its own.
#pragma once

#include <optional>

#include "support/spans.hpp"

namespace daskops::kernels {

// They may count from the end, as NumPy's do.
using Indices = std::variant<In<int64_t>, In<int32_t>, In<uint32_t>>;

// runs.cpp
void copy_runs(Bytes source, size_t width, Lengths starts, Lengths counts, Lengths places,
               Out<uint8_t> out);
void gather_runs(Bytes source, size_t width, Lengths starts, Lengths counts, Out<uint8_t> out);
void repeat(Bytes entries, size_t width, Lengths counts, Out<uint8_t> out);
void count_up(Lengths firsts, Lengths counts, int64_t step,
              std::variant<Out<int64_t>, Out<int32_t>> out);
void interleave(Bytes first, Bytes second, size_t width, Out<uint8_t> out);
void fill_where_empty(Lengths lengths, Bytes entry, Out<uint8_t> out);

// masks.cpp
size_t count_marked(Bytes mask, Lengths lengths, Out<int64_t> counts);
void keep_marked(Bytes source, size_t width, Bytes mask, Out<uint8_t> out);

// lookups.cpp. Each gives the place of the first index that is out of range, if one is.
std::optional<size_t> gather(Bytes table, size_t width, Indices indices, Out<uint8_t> out);
std::optional<size_t> take_within(Bytes values, size_t width, Lengths lengths, Indices indices,
                                  Lengths counts, Bytes empty, Out<uint8_t> out);
std::optional<size_t> first_outside(Indices indices, size_t size);

// embedding_bags.cpp
void sum_bags(Reals<In> table, size_t width, Indices ids, Lengths lengths, bool is_mean,
              Totals out);
void max_bags(Reals<In> table, size_t width, Indices ids, Lengths lengths, Reals<Out> out);

// sums.cpp
void sums(Reals<In> values, size_t width, Lengths lengths, bool is_mean, Totals out);
void products(Reals<In> values, size_t width, Lengths lengths, Totals out);
void squared_deviations(Reals<In> values, size_t width, Lengths lengths, In<double> means,
                        Out<double> out);

// extremes.cpp. See `daskops.kernels.reductions._ordering` for `flip`, `fold` and `shift`.
void largest_keys(Words<In> bits, size_t width, Lengths lengths, int64_t flip, int64_t fold,
                  int64_t shift, int64_t empty, Words<Out> out);
void extreme_positions(Reals<In> values, size_t width, Lengths lengths, bool largest,
                       Out<int64_t> out);

// scans.cpp. Integers come as unsigned ones.
template <template <class> class Span>
using Scanned = std::variant<Span<float>, Span<double>, Span<uint64_t>, Span<uint32_t>,
                             Span<uint16_t>, Span<uint8_t>>;
void accumulate(Scanned<In> values, size_t width, Lengths lengths, bool multiplies,
                Scanned<Out> out);
void unwrap(Floats<In> values, size_t width, Lengths lengths, double period, double least_jump,
            Floats<Out> out);

// convolution.cpp. A row gives `counts` entries of its full convolution, after the first `skips`.
void convolve(Scanned<In> values, Lengths lengths, Scanned<In> taps, Lengths skips, Lengths counts,
              Scanned<Out> out);

// interpolation.cpp. A row has `lengths` points and `counts` queries. An empty `left` or `right`
// stands for the height at that end.
void interpolate(In<double> places, In<double> heights, size_t width, Lengths lengths,
                 In<double> queries, Lengths counts, In<double> left, In<double> right,
                 Out<double> out);

// sorting.cpp. Ranking takes the square of a row's length, so longer rows are left unset.
inline constexpr size_t longest_ranked = 32;
void float_keys(Words<In> bits, int64_t infinity, bool descending, Words<Out> out);
void sort_short_rows(Words<In> keys, Lengths lengths, Words<In> values, Words<Out> out);
void argsort_short_rows(Words<In> keys, Lengths lengths, Out<int64_t> out);
void quantiles(Reals<In> ordered, Lengths lengths, double q, bool is_median, Floats<Out> out);

// searching.cpp. Each row has `lengths` keys in ascending order, and `counts` queries.
void sorted_places(Words<In> keys, Lengths lengths, Words<In> queries, Lengths counts,
                   bool is_right, Out<int64_t> out);
void sorted_contain(Words<In> keys, Lengths lengths, Words<In> queries, Lengths counts,
                    Out<uint8_t> out);

// combinations.cpp
void count_combinations(Lengths lengths, size_t k, Out<int64_t> out);
void combination_members(Bytes values, size_t width, Lengths lengths, size_t k, size_t member,
                         Out<uint8_t> out);

// elementwise.cpp. A `step` of 2 takes one part of complex numbers.
void magnitudes(In<float> parts, Floats<Out> out);
void every_other(In<float> parts, Out<float> out);
void magnitude_bits_between(Words<In> bits, size_t step, int64_t low, int64_t high,
                            Out<uint8_t> out);

// hash_tables.cpp. A table starts as zeros, and a word that it lacks is at -1.
void fill_table(In<uint64_t> words, Out<uint64_t> table);
void look_up(In<uint64_t> table, In<uint64_t> words, Out<int64_t> out);
void tally(Words<In> values, int64_t least, Out<int64_t> counts);

// packing.cpp. Both give how many lines or batches they made.
int64_t best_fit(Lengths sizes, int64_t capacity, Out<int64_t> lines);
size_t fill_batches(Lengths lengths, int64_t most_values, int64_t most_rows, bool is_padded,
                    Out<int64_t> sizes);

// hashing.cpp. Users store these hashes, so they must never change.
void hash_numbers(uint64_t first, uint64_t key, uint64_t other_key, Out<uint64_t> out);
void hash_runs(Reals<In> integers, Lengths lengths, Out<uint64_t> out);
void hash_bytes(Bytes data, Lengths offsets, Out<uint64_t> out);

}  // namespace daskops::kernels
