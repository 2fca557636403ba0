#include <cstring>
#include <limits>

#include "cc/core/checks.h"
#include "cc/cpu/engine.h"
#include "cc/cpu/grouping/grouping.h"
#include "cc/cpu/jobs/segment_reduce.h"
#include "cc/cpu/reduce/reduce.h"
#include "cc/cpu/runtime/ranges.h"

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

template <class Compute>
Status DotsOfRange(CpuContext& context, const SegmentEntries& entries, int64_t heads,
                   const Table& data, const Table& grad, int64_t begin, int64_t end,
                   Compute* dots) {
  const IndexKernels& kernels = IndexKernelsFor(context.isa());
  const DotKernel dot = FloatDotKernel(context.isa(), data.dtype);
  const int64_t head_bytes = data.row_bytes() / std::max<int64_t>(heads, 1);
  const auto dot_block = [&](int64_t first, const int64_t* segments, int64_t count) {
    KeyBlock kept_entries, kept_segments, kept_rows;
    int64_t kept = 0;
    for (int64_t i = 0; i < count; ++i) {
      kept_entries[kept] = first + i;
      kept_segments[kept] = segments[i];
      kept += segments[i] >= 0;
    }
    GatherIndices(entries.rows, kept_entries, kept, kept_rows);
    Addresses left, right;
    if (!LocateRows(kernels, data, IndexArray::Of({kept_rows, kept}), 0, kept, left) ||
        !LocateRows(kernels, grad, IndexArray::Of({kept_segments, kept}), 0, kept, right)) {
      return false;
    }
    PadAddresses(left, kept, grad.data);
    PadAddresses(right, kept, grad.data);
    Compute kept_dots[kBatchEntries];
    if (kept < count) std::fill_n(dots + first * heads, count * heads, 0);
    for (int64_t head = 0; head < heads; ++head) {
      dot(left, right, kept, data.cols / heads, kept_dots);
      for (int64_t i = 0; i < kept; ++i) {
        dots[kept_entries[i] * heads + head] = kept_dots[i];
        left[i] += head_bytes;
        right[i] += head_bytes;
      }
    }
    return true;
  };
  const ArrayKeys keys(context.isa(), entries.segment_ids, grad.rows);
  return keys.ForEachBlock(begin, end, dot_block) ? Status() : BadValue();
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

Status CpuEngine::EntryDots(const SegmentEntries& entries, int64_t heads, const Table& data,
                            const ConstMatrix& grad, void* dots) {
  const auto dot_range = [&](int64_t begin, int64_t end) {
    return data.dtype == DType::kFloat64 ? DotsOfRange(context_, entries, heads, data, {grad},
                                                       begin, end, static_cast<double*>(dots))
                                         : DotsOfRange(context_, entries, heads, data, {grad},
                                                       begin, end, static_cast<float*>(dots));
  };
  return Explain(
      ForEachRange(context_, entries.rows.size, data.row_bytes() + kEntryOverhead, dot_range),
      [&] { return CheckEntries(entries, grad.rows, data.rows); });
}

}  // namespace segops
