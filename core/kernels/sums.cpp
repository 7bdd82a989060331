// Sums, means, products and squared deviations of rows.
//
// The order of additions depends on a row's length alone, and so on neither its block nor the CPU.
#include <limits>

#include "kernels/kernels.hpp"
#include "kernels/row_reductions.hpp"
#include "kernels/totals.hpp"
#include "support/lanes.hpp"
#include "support/processor.hpp"

namespace daskops::kernels {
namespace {

// Two of these hold eight lanes, and each fits one register.
template <class Total>
using Half = Lanes<Total, lane_count / 2>;

template <class Total>
struct LaneSums {
  Half<Total> low{};
  Half<Total> high{};

  template <class T, class Term>
  [[gnu::always_inline]] void add(const Lanes<T>& v, Term term) {
    low += term(Half<Total>{Total(v[0]), Total(v[1]), Total(v[2]), Total(v[3])});
    high += term(Half<Total>{Total(v[4]), Total(v[5]), Total(v[6]), Total(v[7])});
  }

  [[nodiscard]] Half<Total> both() const { return low + high; }
};

// The sums of `term` of a row's whole sixteens. Two sums hide each other's latency.
template <class Total, class T, class Term>
Half<Total> sum_of_sixteens(In<T> row, Term term) {
  LaneSums<Total> first;
  LaneSums<Total> second;
  for (size_t i = 0; i + 2 * lane_count <= row.size(); i += 2 * lane_count) {
    prefetch_after(row, i);
    first.template add<T>(load<Lanes<T>>(row, i), term);
    second.template add<T>(load<Lanes<T>>(row, i + lane_count), term);
  }
  return first.both() + second.both();
}

template <class Total, class T>
Half<Total> sum_of_row(In<T> values, size_t start, size_t length) {
  const auto itself = [](const auto& lanes) { return lanes; };
  LaneSums<Total> sums;
  if (length <= lane_count) [[likely]] {
    sums.template add<T>(load_lanes(values, start, length), itself);
    return sums.both();
  }
  const size_t rest = length % (2 * lane_count);
  const size_t rest_start = start + length - rest;
  sums.template add<T>(load_lanes(values, rest_start, rest), itself);
  if (rest > lane_count) {
    sums.template add<T>(load_lanes(values, rest_start + lane_count, rest - lane_count), itself);
  }
  return sum_of_sixteens<Total>(values.subspan(start, length), itself) + sums.both();
}

// Lane i is the sum of the lanes of vector i.
template <class Vector>
Vector sum_of_each(const std::array<Vector, 4>& v) {
  const auto pairs = [](const Vector& a, const Vector& b) {
    return __builtin_shufflevector(a, b, 0, 4, 2, 6) + __builtin_shufflevector(a, b, 1, 5, 3, 7);
  };
  const Vector low = pairs(v[0], v[1]);
  const Vector high = pairs(v[2], v[3]);
  return __builtin_shufflevector(low, high, 0, 1, 4, 5) +
         __builtin_shufflevector(low, high, 2, 3, 6, 7);
}

// The mean of nothing is NaN.
double divisor_of(int64_t length) {
  return length > 0 ? static_cast<double>(length) : std::numeric_limits<double>::quiet_NaN();
}

template <class T, class Result>
void sum_loop(In<T> values, Lengths lengths, bool is_mean, Out<Result> out) {
  using Total = Wide<Result>;
  const auto partial = [&](size_t start, size_t length) {
    return sum_of_row<Total>(values, start, length);
  };
  reduce_in_batches<4>(
      values, lengths, out, partial, [&](const auto& sums, [[maybe_unused]] Lengths n) {
        Half<Total> totals = sum_of_each(sums);
        if constexpr (std::is_floating_point_v<Total>) {
          if (is_mean) {
            totals /=
                Half<Total>{divisor_of(n[0]), divisor_of(n[1]), divisor_of(n[2]), divisor_of(n[3])};
          }
        }
        return __builtin_convertvector(totals, Half<Result>);
      });
}

template <class T>
void deviations_loop(In<T> values, size_t width, Lengths lengths, In<double> means,
                     Out<double> out) {
  reduce_rows(values, width, lengths, out, [&](Strided<T> row, size_t place) {
    const auto squared = [mean = means[place]](const auto& x) { return (x - mean) * (x - mean); };
    double total = 0;
    size_t done = 0;
    if (width == 1 && row.length >= 2 * lane_count) {
      const auto sums = sum_of_sixteens<double>(values.subspan(row.first, row.length), squared);
      total = (sums[0] + sums[1]) + (sums[2] + sums[3]);
      done = row.length - row.length % (2 * lane_count);
    }
    for (; done < row.length; ++done) {
      total += squared(static_cast<double>(row[done]));
    }
    return total;
  });
}

}  // namespace

void sums(Reals<In> values, size_t width, Lengths lengths, bool is_mean, Totals out) {
  with_totals(values, out, [&]<class T, class Result>(In<T> numbers, Out<Result> results) {
    if (width == 1) {
      run_fastest<sum_loop<T, Result>>(numbers, lengths, is_mean, results);
      return;
    }
    reduce_rows(numbers, width, lengths, results, [&](Strided<T> row, size_t) {
      Wide<Result> total = 0;
      for (size_t i = 0; i < row.length; ++i) {
        total += Wide<Result>(row[i]);
      }
      if constexpr (std::is_floating_point_v<Result>) {
        return is_mean ? total / divisor_of(static_cast<int64_t>(row.length)) : total;
      }
      return total;
    });
  });
}

void products(Reals<In> values, size_t width, Lengths lengths, Totals out) {
  with_totals(values, out, [&]<class T, class Result>(In<T> numbers, Out<Result> results) {
    reduce_rows(numbers, width, lengths, results, [](Strided<T> row, size_t) {
      Wide<Result> product = 1;
      for (size_t i = 0; i < row.length; ++i) {
        product *= Wide<Result>(row[i]);
      }
      return product;
    });
  });
}

void squared_deviations(Reals<In> values, size_t width, Lengths lengths, In<double> means,
                        Out<double> out) {
  require(means.size() == out.size());
  std::visit(
      [&]<class T>(In<T> numbers) {
        run_fastest<deviations_loop<T>>(numbers, width, lengths, means, out);
      },
      values);
}

}  // namespace daskops::kernels
