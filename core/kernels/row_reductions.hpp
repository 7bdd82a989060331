// What the reductions share: one result for each row, and for each of a value's numbers.
#pragma once

#include <algorithm>
#include <array>

#include "support/lanes.hpp"

namespace daskops::kernels {

// One number of each value of a row.
template <class T>
struct Strided {
  In<T> numbers;
  size_t first;
  size_t step;
  size_t length;

  T operator[](size_t position) const { return numbers[first + position * step]; }
};

// Sets each result to `reduce(strided, its place)`.
template <class T, class Result, class Reduce>
void reduce_rows(In<T> values, size_t width, Lengths lengths, Out<Result> out, Reduce reduce) {
  require(entries_in(out.size(), width) == lengths.size());
  const size_t total = entries_in(values.size(), width);
  for_each_row(lengths, total, [&](size_t row, size_t start, size_t length) {
    for (size_t lane = 0; lane < width; ++lane) {
      const size_t place = row * width + lane;
      out[place] = Result(reduce(Strided<T>{values, start * width + lane, width, length}, place));
    }
  });
}

// For values of one number. `partial(start, length)` reduces a row to one vector, and
// `finish(partials, lengths)` reduces `Count` of those at once to a vector of their results.
template <size_t Count, class T, class Result, class Partial, class Finish>
void reduce_in_batches(In<T> values, Lengths lengths, Out<Result> out, Partial partial,
                       Finish finish) {
  require(out.size() == lengths.size());
  std::array<decltype(partial(0, 0)), Count> partials{};
  const size_t total = values.size();
  size_t start = 0;
  const auto reduce = [&](Lengths batch) {
    for (size_t i = 0; i < Count; ++i) {
      const size_t length = as_size(batch[i]);
      require(length <= total - start, lengths_differ);
      partials.at(i) = partial(start, length);
      start += length;
    }
    return finish(partials, batch);
  };
  const size_t whole = lengths.size() - lengths.size() % Count;
  for (size_t row = 0; row < whole; row += Count) {
    store(out, row, reduce(lengths.subspan(row, Count)));
  }
  std::array<int64_t, Count> last{};
  std::ranges::copy(lengths.subspan(whole), last.begin());
  const auto results = reduce(last);
  for (size_t row = whole; row < lengths.size(); ++row) {
    out[row] = results[row - whole];
  }
  require(start == total, lengths_differ);
}

}  // namespace daskops::kernels
