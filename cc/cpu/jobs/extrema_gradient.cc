#include "cc/core/checks.h"
#include "cc/cpu/engine.h"
#include "cc/cpu/grouping/grouping.h"
#include "cc/cpu/jobs/segment_reduce.h"
#include "cc/cpu/reduce/map_entries.h"
#include "cc/cpu/runtime/ranges.h"
#include "hwy/cache_control.h"

namespace segops {
namespace {

constexpr int64_t kTileCols = 128;

// For each segment of `plan` and each column, sums term(segment, row, col) over its entries' rows,
// and passes the sum to finish(segment, col, sum). `prefetched` is what the rows index.
template <class T, class Term, class Finish>
Status SumTerms(CpuContext& context, const SegmentPlan& plan, const ConstMatrix& prefetched,
                const Term& term, const Finish& finish) {
  const int64_t cols = prefetched.cols;

  const auto sum_range = [&](int64_t first, int64_t last) {
    for (int64_t segment = first; segment < last; ++segment) {
      for (int64_t start = 0; start < cols; start += kTileCols) {
        const int64_t tile = std::min(kTileCols, cols - start);
        double sums[kTileCols];
        std::fill_n(sums, tile, 0);
        for (int64_t i = plan.offsets[segment]; i < plan.offsets[segment + 1]; ++i) {
          const int64_t row = plan.row(i),
                        upcoming = plan.row(std::min(i + 8, plan.num_entries() - 1));
          if (static_cast<uint64_t>(row) >= static_cast<uint64_t>(prefetched.rows)) {
            return BadValue();
          }
          for (int64_t col = 0; col < tile && upcoming >= 0 && upcoming < prefetched.rows;
               col += 64 / sizeof(T)) {
            hwy::Prefetch(prefetched.row_as<T>(upcoming) + start + col);
          }
          for (int64_t col = 0; col < tile; ++col) sums[col] += term(segment, row, start + col);
        }
        for (int64_t col = 0; col < tile; ++col) finish(segment, start + col, sums[col]);
      }
    }
    return Status();
  };
  return ForEachSegmentRange(context, plan.offsets, 4 * prefetched.row_bytes() + kEntryOverhead,
                             sum_range);
}

// For a row per entry: marks the ties in `out` and sums the marks, which needs no sort.
template <class T>
Status RouteByMarks(CpuContext& context, const Keys& keys, const ConstMatrix& data,
                    const ConstMatrix& extrema, const ConstMatrix& grad, T* shares, Matrix out) {
  SEGOPS_TRY(MapEntries(
      context, keys, extrema.row_as<T>(0), out,
      [x = data.row_as<T>(0)](int64_t i, T best) { return Ties(x[i], best) ? T(1) : T(0); }));
  if (grad.empty()) return {};
  SEGOPS_TRY(ReduceByKey(context, keys, {}, {}, {}, {out.view()},
                         {out.dtype, reinterpret_cast<char*>(shares), grad.rows, grad.cols}));
  std::transform(grad.row_as<T>(0), grad.row_as<T>(grad.rows), shares, shares, std::divides<T>());
  return MapEntries(context, keys, shares, out, [marks = out.row_as<T>(0)](int64_t i, T share) {
    return marks[i] != 0 ? share : T(0);
  });
}

template <class T>
Status Route(CpuContext& context, const SegmentEntries& entries, const ConstMatrix& data,
             const ConstMatrix& extrema, const ConstMatrix& grad, Matrix out) {
  const int64_t cols = data.cols;
  const T *values = data.row_as<T>(0), *best = extrema.row_as<T>(0), *upstream = grad.row_as<T>(0);
  Buffer<T> own_shares;
  SEGOPS_TRY(own_shares.Allocate(context, grad.rows, cols));
  T *shares = own_shares.data(), *routed = out.row_as<T>(0);

  const ArrayKeys keys(context.isa(), entries.segment_ids, grad.rows);
  if (!entries.rows.present()) return RouteByMarks(context, keys, data, extrema, grad, shares, out);
  OwnedPlan by_segment(entries.rows);
  SEGOPS_TRY(Group(context, keys, &by_segment));
  SEGOPS_TRY(SumTerms<T>(
      context, by_segment, data,
      [=](int64_t segment, int64_t row, int64_t col) {
        return Ties(values[row * cols + col], best[segment * cols + col]) ? T(1) : T(0);
      },
      [=](int64_t segment, int64_t col, double ties) {
        shares[segment * cols + col] = upstream[segment * cols + col] / static_cast<T>(ties);
      }));

  const auto share = [=](int64_t row, int64_t segment, int64_t col) {
    const T amount = shares[segment * cols + col];
    return Ties(values[row * cols + col], best[segment * cols + col]) ? amount : T(0);
  };
  OwnedPlan by_row(entries.segment_ids);
  SEGOPS_TRY(Group(context, ArrayKeys(context.isa(), entries.rows, data.rows, entries.segment_ids),
                   &by_row));
  return SumTerms<T>(context, by_row, extrema, share,
                     [=](int64_t row, int64_t col, double sum) { routed[row * cols + col] = sum; });
}

}  // namespace

Status CpuEngine::ExtremaGradient(const SegmentEntries& entries, const ConstMatrix& data,
                                  const ConstMatrix& extrema, const ConstMatrix& grad, Matrix out) {
  const auto check = [&] { return CheckEntries(entries, grad.rows, data.rows); };
  if (out.empty()) return check();
  const auto route = data.dtype == DType::kFloat64 ? &Route<double> : &Route<float>;
  return Explain(route(context_, entries, data, extrema, grad, out), check);
}

}  // namespace segops
