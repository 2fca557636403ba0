#include <limits>

#include "cc/core/checks.h"
#include "cc/cpu/engine.h"
#include "cc/cpu/grouping/grouping.h"
#include "cc/cpu/jobs/segment_reduce.h"
#include "cc/cpu/reduce/reduce.h"

namespace segops {
namespace {

ArrayKeys RowKeys(CpuContext& context, const SegmentEntries& entries, int64_t num_rows) {
  return {context.isa(), entries.rows, num_rows, entries.segment_ids};
}

Status OutputRows(Span<const int64_t> rows, int element_size, RowsAllocator allocate,
                  Matrix* values) {
  void* out;
  SEGOPS_TRY(allocate(rows.size(), &out, values));
  if (element_size == 8) {
    std::copy(rows.begin(), rows.end(), static_cast<int64_t*>(out));
  } else {
    std::copy(rows.begin(), rows.end(), static_cast<int32_t*>(out));
  }
  return {};
}

}  // namespace

Status CpuEngine::TransposedSum(const SegmentEntries& entries, const ConstMatrix& grad,
                                Matrix out) {
  SEGOPS_TRY(CheckReduction({}, grad.dtype, entries.weights.element_size));
  const auto check = [&] { return CheckEntries(entries, grad.rows, out.rows); };
  if (out.empty()) return check();
  return Explain(ReduceByKey(context_, RowKeys(context_, entries, out.rows), entries.segment_ids,
                             entries.weights, {}, {grad}, out),
                 check);
}

Status CpuEngine::SparseTransposedSum(const SegmentEntries& entries, const ConstMatrix& grad,
                                      int64_t num_rows, RowsAllocator allocate) {
  SEGOPS_TRY(CheckReduction({}, grad.dtype, entries.weights.element_size));
  const auto check = [&] { return CheckEntries(entries, grad.rows, num_rows); };
  OwnedPlan plan(entries.segment_ids, entries.weights);
  Buffer<int64_t> rows;
  SEGOPS_TRY(Explain(
      GroupDistinct(context_, RowKeys(context_, entries, num_rows), &plan, &rows, grad.rows),
      check));
  Matrix out;
  SEGOPS_TRY(OutputRows(rows, entries.rows.element_size, allocate, &out));
  return out.empty() ? check() : Explain(ReduceSegments(context_, plan, {}, {grad}, out), check);
}

Status CpuEngine::UniqueRows(const SegmentEntries& entries, int64_t num_rows,
                             RowsAllocator allocate, int64_t* positions) {
  Buffer<int64_t> rows;
  SEGOPS_TRY(Explain(
      RankKeys(context_, RowKeys(context_, entries, num_rows), positions, &rows),
      [&] { return CheckEntries(entries, std::numeric_limits<int64_t>::max(), num_rows); }));
  return OutputRows(rows, entries.rows.element_size, allocate, nullptr);
}

}  // namespace segops
