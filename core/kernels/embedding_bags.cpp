// Reduce the lines of a table that each row's ids choose, without gathering them first.
#include <algorithm>
#include <vector>

#include "kernels/indices.hpp"
#include "kernels/kernels.hpp"
#include "kernels/totals.hpp"
#include "support/processor.hpp"

namespace daskops::kernels {
namespace {

// Calls `visit(row, lines)`, with where each line of that row's ids starts in the table.
template <class T, class Visit>
void for_each_bag(In<T> table, size_t width, Indices ids, Lengths lengths, Visit visit) {
  const size_t size = entries_in(table.size(), width);
  const size_t total = std::visit([](auto all) { return all.size(); }, ids);
  std::vector<size_t> lines;
  for_each_row(lengths, total, [&](size_t row, size_t start, size_t length) {
    lines.resize(length);
    const auto line_of = [&](int64_t id) {
      require(from_start(id, size) < size, "an id is outside its table");
      return from_start(id, size) * width;
    };
    std::visit(
        [&](auto all) {
          std::ranges::transform(all.subspan(start, length), lines.begin(), line_of);
        },
        ids);
    visit(row, In<size_t>(lines));
  });
}

// Lines are far apart, so the processor cannot guess which come next.
template <class T>
void prefetch_lines(In<T> table, size_t width, In<size_t> lines) {
  for (const size_t line : lines) {
    for (size_t lane = 0; lane < std::min(width, 256 / sizeof(T)); lane += 64 / sizeof(T)) {
      __builtin_prefetch(&table[line + lane]);
    }
  }
}

template <class T, class Result>
void sum_loop(In<T> table, size_t width, Indices ids, Lengths lengths, bool is_mean,
              Out<Result> out) {
  using Total = Wide<Result>;
  constexpr size_t ahead = 12;
  std::vector<Total> totals(width);
  for_each_bag(table, width, ids, lengths, [&](size_t row, In<size_t> lines) {
    const size_t length = lines.size();
    const auto line_at = [&](size_t i) { return table.subspan(lines[i], width); };
    std::ranges::fill(totals, 0);
    size_t i = 0;
    // Four at a time, so that storing costs little beside the loads.
    for (; i + 4 <= length; i += 4) {
      if (i + ahead + 4 <= length) {
        prefetch_lines(table, width, lines.subspan(i + ahead, 4));
      }
      const In<T> a = line_at(i);
      const In<T> b = line_at(i + 1);
      const In<T> c = line_at(i + 2);
      const In<T> d = line_at(i + 3);
      for (size_t lane = 0; lane < width; ++lane) {
        totals[lane] += (Total(a[lane]) + Total(b[lane])) + (Total(c[lane]) + Total(d[lane]));
      }
    }
    for (; i < length; ++i) {
      const In<T> line = line_at(i);
      for (size_t lane = 0; lane < width; ++lane) {
        totals[lane] += Total(line[lane]);
      }
    }
    const auto divisor = Total(is_mean ? std::max<size_t>(length, 1) : 1);
    for (size_t lane = 0; lane < width; ++lane) {
      out[row * width + lane] = Result(totals[lane] / divisor);
    }
  });
}

template <class T>
void max_loop(In<T> table, size_t width, Indices ids, Lengths lengths, Out<T> out) {
  for_each_bag(table, width, ids, lengths, [&](size_t row, In<size_t> lines) {
    const size_t length = lines.size();
    const auto line_at = [&](size_t i) { return table.subspan(lines[i], width); };
    const Out<T> best = out.subspan(row * width, width);
    if (length == 0) {
      std::ranges::fill(best, 0);
      return;
    }
    std::ranges::copy(line_at(0), best.begin());
    for (size_t i = 1; i < length; ++i) {
      const In<T> line = line_at(i);
      for (size_t lane = 0; lane < width; ++lane) {
        const T value = line[lane];
        best[lane] = value > best[lane] || value != value ? value : best[lane];
      }
    }
  });
}

}  // namespace

void sum_bags(Reals<In> table, size_t width, Indices ids, Lengths lengths, bool is_mean,
              Totals out) {
  with_totals(table, out, [&]<class T, class Result>(In<T> numbers, Out<Result> results) {
    require(entries_in(results.size(), width) == lengths.size());
    run_fastest<sum_loop<T, Result>>(numbers, width, ids, lengths, is_mean, results);
  });
}

void max_bags(Reals<In> table, size_t width, Indices ids, Lengths lengths, Reals<Out> out) {
  std::visit(
      [&]<class T>(In<T> numbers) {
        const auto results = same_as<Out<T>>(out);
        require(entries_in(results.size(), width) == lengths.size());
        run_fastest<max_loop<T>>(numbers, width, ids, lengths, results);
      },
      table);
}

}  // namespace daskops::kernels
