#include <cstring>

#include "cc/core/checks.h"
#include "cc/cpu/engine.h"
#include "cc/cpu/grouping/grouping.h"
#include "cc/cpu/jobs/segment_reduce.h"
#include "cc/cpu/reduce/column_sums.h"
#include "cc/cpu/reduce/map_entries.h"
#include "cc/cpu/runtime/ranges.h"

namespace segops {
namespace {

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
             const ConstMatrix& extrema, const ConstMatrix& grad, Matrix out, void* weights_grad) {
  Buffer<T> room;
  SEGOPS_TRY(room.Allocate(context, grad.rows, grad.cols));
  const ArrayKeys keys(context.isa(), entries.segment_ids, grad.rows);
  if (!entries.rows.present()) {
    return RouteByMarks(context, keys, data, extrema, grad, room.data(), out);
  }
  const Matrix shares{grad.dtype, reinterpret_cast<char*>(room.data()), grad.rows, grad.cols};
  const ColumnSums::Rows values{data, entries.rows};
  OwnedPlan by_segment, by_row;
  SEGOPS_TRY(Group(context, keys, &by_segment));
  SEGOPS_TRY(SumColumns(context, by_segment,
                        {ColumnTerm::kTie, values, values, extrema, entries.weights}, shares));
  SEGOPS_TRY(ForEachRange(context, room.size(), 2 * sizeof(T), [&](int64_t begin, int64_t end) {
    std::transform(grad.row_as<T>(0) + begin, grad.row_as<T>(0) + end, &room[begin], &room[begin],
                   std::divides<T>());
    return Status();
  }));
  SEGOPS_TRY(Group(context, ArrayKeys(context.isa(), entries.rows, data.rows, entries.segment_ids),
                   &by_row));
  return SumColumns(context, by_row,
                    {ColumnTerm::kShare,
                     {extrema, entries.segment_ids},
                     {shares.view(), entries.segment_ids},
                     data,
                     entries.weights,
                     weights_grad},
                    out);
}

}  // namespace

Status CpuEngine::ExtremaGradient(const SegmentEntries& entries, const ConstMatrix& data,
                                  const ConstMatrix& extrema, const ConstMatrix& grad, Matrix out) {
  return WeightedExtremaGradient(entries, data, extrema, grad, out, nullptr);
}

Status CpuEngine::WeightedExtremaGradient(const SegmentEntries& entries, const ConstMatrix& data,
                                          const ConstMatrix& extrema, const ConstMatrix& grad,
                                          Matrix out, void* weights_grad) {
  const auto check = [&] { return CheckEntries(entries, grad.rows, data.rows); };
  if (weights_grad != nullptr) {
    std::memset(weights_grad, 0, entries.segment_ids.size * entries.weights.element_size);
  }
  if (out.empty()) return check();
  const auto route = data.dtype == DType::kFloat64 ? &Route<double> : &Route<float>;
  return Explain(route(context_, entries, data, extrema, grad, out, weights_grad), check);
}

}  // namespace segops
