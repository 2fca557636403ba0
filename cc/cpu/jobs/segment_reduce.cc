#include "cc/cpu/jobs/segment_reduce.h"

#include <cstring>

#include "cc/core/checks.h"
#include "cc/cpu/engine.h"
#include "cc/cpu/grouping/grouping.h"
#include "cc/cpu/grouping/prepared.h"
#include "cc/cpu/reduce/column_sums.h"
#include "cc/cpu/reduce/reduce.h"
#include "cc/cpu/reduce/scatter.h"
#include "cc/cpu/runtime/ranges.h"
#include "cc/cpu/simd/wide.h"

namespace segops {
namespace {

enum class Strategy { kSort, kScatterByEntries, kScatterBySegments };

// Depends on the input alone, since each strategy rounds in its own way. The crossovers are
// measured; docs/architecture.md has the reasons.
Strategy ChooseStrategy(Isa isa, const ScatterJob& job) {
  constexpr int64_t kMegabyte = 1 << 20;
  const Combiner combiner = job.reduction.combiner;
  if (job.weights.present() && (combiner != Combiner::kSum || job.weights.heads > 1)) {
    return Strategy::kSort;
  }
  // Each copy of the accumulators is cleared and merged, and should stay in cache.
  const int64_t cols = job.out.cols;
  const auto kernels_for = RunsCountPieces(job) ? &PieceKernelsFor : &WideKernelsFor;
  const int64_t bytes =
      job.out.rows * cols * kernels_for(isa, job.table.dtype, combiner).element_size;
  const auto within = [&](int64_t per_entry, int64_t total) {
    return bytes <= std::min(per_entry * job.keys.size(), total);
  };
  const bool gathers = job.rows.present();
  if (gathers ? cols <= 16 && within(5, 4 * kMegabyte)
              : within(std::clamp<int64_t>(job.table.row_bytes() / 4, 10, 32),
                       cols <= 2 ? bytes : 16 * kMegabyte)) {
    return Strategy::kScatterByEntries;
  }
  const bool is_cached = job.out.rows * job.out.row_bytes() <= kMegabyte / 2;
  const int64_t widest = is_cached ? 256 : gathers ? 16 : 32;
  return cols <= widest ? Strategy::kScatterBySegments : Strategy::kSort;
}

// Whether the output is mostly gaps, with rows so short that an offset for each would weigh on it.
bool IsMostlyGaps(int64_t num_entries, const Matrix& out) {
  return out.rows / 8 > num_entries + kBatchEntries && out.row_bytes() < 64;
}

// Reduces the segments that occur, and places them among the gaps.
Status ReduceAmongGaps(CpuContext& context, const Keys& keys, OwnedPlan* plan,
                       const Reduction& reduction, const Table& table, Matrix out) {
  Buffer<int64_t> segments;
  Buffer<char> results;
  const int64_t row_bytes = out.row_bytes();
  SEGOPS_TRY(GroupDistinct(context, keys, plan, &segments, table.rows));
  SEGOPS_TRY(results.Allocate(context, segments.size(), row_bytes));
  const Matrix reduced{out.dtype, results.data(), segments.size(), out.cols};
  if (!reduced.empty()) SEGOPS_TRY(ReduceSegments(context, *plan, reduction, table, reduced));
  return ForEachRange(context, out.rows, row_bytes, [&](int64_t begin, int64_t end) {
    reduction.empty_value.Fill(out.row(begin), (end - begin) * row_bytes);
    int64_t i = std::lower_bound(segments.data(), segments.data() + segments.size(), begin) -
                segments.data();
    for (; i < segments.size() && segments[i] < end; ++i)
      std::memcpy(out.row(segments[i]), reduced.row(i), row_bytes);
    return Status();
  });
}

Status ReduceSorted(CpuContext& context, const Keys& keys, OwnedPlan* plan,
                    const Reduction& reduction, const Table& table, Matrix out, bool* sorted) {
  SEGOPS_TRY(SplitSorted(context, keys, plan, sorted));
  return *sorted ? ReduceSegments(context, *plan, reduction, table, out) : Status();
}

bool HasWeightForEachColumn(Weights weights, const Reduction& reduction, const Table& table) {
  return weights.heads > 1 && weights.heads == table.cols && table.shards.empty() &&
         weights.element_size == SizeOf(table.dtype) && reduction.combiner == Combiner::kSum &&
         reduction.empty_value.is_zero();
}

// The plan's rows are the entries' positions.
Status SumProducts(CpuContext& context, const SegmentPlan& plan, int64_t count,
                   const IndexArray& rows, Weights weights, const Table& table, Matrix out) {
  const ConstMatrix factors{table.dtype, static_cast<const char*>(weights.data), count, table.cols};
  return SumColumns(context, plan, {ColumnTerm::kProduct, {table, rows}, {factors}}, out);
}

Status ReducePrepared(CpuContext& context, const SegmentEntries& entries,
                      const Reduction& reduction, const Table& table, Matrix out) {
  OwnedPlan plan;
  const bool by_column = HasWeightForEachColumn(entries.weights, reduction, table);
  SEGOPS_TRY(OpenPrepared(context, entries, out.rows, by_column, &plan));
  if (!by_column) return ReduceSegments(context, plan, reduction, table, out);
  return SumProducts(context, plan, entries.segment_ids.size, entries.rows, entries.weights, table,
                     out);
}

}  // namespace

Status ReduceByKey(CpuContext& context, const Keys& keys, const IndexArray& rows, Weights weights,
                   const Reduction& reduction, Table table, Matrix out) {
  if (HasWeightForEachColumn(weights, reduction, table)) {
    OwnedPlan positions;
    SEGOPS_TRY(Group(context, keys, &positions));
    return SumProducts(context, positions, keys.size(), rows, weights, table, out);
  }
  SplitComplexSum(reduction.combiner, &table, &out);
  OwnedPlan plan(rows, weights);
  if (IsMostlyGaps(keys.size(), out))
    return ReduceAmongGaps(context, keys, &plan, reduction, table, out);
  const ScatterJob job{keys, rows, weights, reduction, table, out};
  const Strategy strategy = ChooseStrategy(context.isa(), job);
  if (strategy == Strategy::kSort) {
    SEGOPS_TRY(Group(context, keys, &plan, table.rows));
    return ReduceSegments(context, plan, reduction, table, out);
  }
  bool sorted = false;
  if (LooksSorted(keys)) {
    SEGOPS_TRY(ReduceSorted(context, keys, &plan, reduction, table, out, &sorted));
  }
  if (sorted) return {};
  return strategy == Strategy::kScatterByEntries ? ScatterByEntries(context, job)
                                                 : ScatterBySegments(context, job);
}

Status CpuEngine::CountSortedSegments(const SegmentEntries& entries, int64_t,
                                      int64_t* num_segments) {
  return segops::CountSortedSegments(entries.segment_ids, num_segments);
}

Status CpuEngine::SegmentReduce(const SegmentEntries& entries, const Reduction& reduction,
                                const Table& table, Matrix out) {
  SEGOPS_TRY(CheckReduction(reduction, table.dtype, entries.weights.element_size));
  const auto check = [&] { return CheckEntries(entries, out.rows, table.rows); };
  if (out.empty()) return check();
  if (entries.prepared != nullptr) {
    return Explain(ReducePrepared(context_, entries, reduction, table, out), check);
  }
  const ArrayKeys keys(context_.isa(), entries.segment_ids, out.rows);
  const bool mostly_gaps = IsMostlyGaps(keys.size(), out);
  if (entries.sorted && mostly_gaps) SEGOPS_TRY(check());
  if (!entries.sorted || mostly_gaps) {
    return Explain(
        ReduceByKey(context_, keys, entries.rows, entries.weights, reduction, table, out), check);
  }
  OwnedPlan plan(entries.rows, entries.weights);
  bool sorted = false;
  SEGOPS_TRY(Explain(ReduceSorted(context_, keys, &plan, reduction, table, out, &sorted), check));
  return sorted ? Status() : Explain(BadValue(), check);
}

}  // namespace segops
