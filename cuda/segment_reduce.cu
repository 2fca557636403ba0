// Reductions by segment id, and their transposes.
#include "cuda/engine.h"
#include "cuda/grouping.h"
#include "cuda/reduce.h"

namespace segops::gpu {
namespace {

struct FlagDifferences {
  Integers left, right;
  int* flag;

  SEGOPS_DEVICE void operator()(int64_t i) const {
    if (left[i] != right[i]) *flag = 1;
  }
};

struct CheckSorted {
  SortedEntries entries;
  int64_t* last_key;
  int* flag;

  SEGOPS_DEVICE void operator()(int64_t i) const {
    const int64_t key = entries.keys[i];
    const bool in_range =
        InRange(key, entries.num_keys) && InRange(entries.rows[i], entries.num_rows);
    if (!in_range || (i > 0 && key < entries.keys[i - 1])) *flag = 1;
    if (i == entries.count - 1) *last_key = key;
  }
};

SortedEntries AsGiven(const SegmentEntries& entries, int64_t num_segments, int64_t num_rows) {
  return {{entries.segment_ids.size, num_segments, Integers::Of(entries.segment_ids)},
          Integers::Of(entries.rows),
          num_rows,
          entries.weights};
}

void ReducePrepared(Execution& execution, const SegmentEntries& entries, const Reduction& reduction,
                    const Table& table, Matrix out) {
  const PreparedPlan& prepared = *entries.prepared;
  const auto view = [](const int64_t* data) { return Integers::Of(IndexArray::Of({data, 0})); };
  SortedEntries sorted{{entries.segment_ids.size, out.rows, {}, view(prepared.offsets)},
                       view(prepared.rows),
                       table.rows,
                       entries.weights};
  sorted.flag = execution.Flag();
  sorted.may_end_early = true;
  if (entries.weights.present() && prepared.weights == nullptr) {
    sorted.order = view(prepared.order);
    sorted.rows = Integers::Of(entries.rows);
  } else {
    sorted.weights.data = prepared.weights;
  }
  const ReduceJob job{sorted, reduction, table, out, !reduction.empty_value.is_zero()};
  if (job.skips_empty) FillValue(execution, reduction.empty_value, out);
  ReduceRuns(execution, {&job, 1});
}

constexpr int64_t kAnySegment = std::numeric_limits<int64_t>::max();

}  // namespace

// Checks the entries too, so that one wait serves both the size and the verdict.
Status GpuEngine::CountSortedSegments(const SegmentEntries& entries, int64_t num_rows,
                                      int64_t* num_segments) {
  SegmentEntries host = entries;
  IndexArray& ids = host.segment_ids;
  if (ids.size == 0 || execution_.MustCheck(true)) {
    SEGOPS_TRY(execution_.CheckOnHost({&ids, &host.rows}, [&] {
      SEGOPS_TRY(segops::CountSortedSegments(ids, num_segments));
      return CheckEntries(host, *num_segments, num_rows);
    }));
    if (ids.size == 0) return {};
  }
  int64_t* last = execution_.Zeros<int64_t>(1);
  LaunchThreads(execution_, ids.size,
                CheckSorted{AsGiven(entries, kAnySegment, num_rows), last, execution_.Flag()});
  const int64_t* last_id;
  SEGOPS_TRY(execution_.Fetch(last, 1, &last_id));
  *num_segments = *last_id + 1;
  counted_ = Checked{entries.segment_ids.data, entries.rows.data, *num_segments, num_rows};
  return {};
}

Status GpuEngine::CheckEqual(const IndexArray& array, const IndexArray& expected) {
  if (array.size == 0 || array.data == expected.data) return {};
  if (execution_.MustCheck(true)) {
    IndexArray left = array, right = expected;
    SEGOPS_TRY(
        execution_.CheckOnHost({&left, &right}, [&] { return segops::CheckEqual(left, right); }));
  }
  LaunchThreads(execution_, array.size,
                FlagDifferences{Integers::Of(array), Integers::Of(expected), execution_.Flag()});
  return {};
}

Status GpuEngine::SegmentReduce(const SegmentEntries& entries, const Reduction& reduction,
                                const Table& table, Matrix out) {
  SEGOPS_TRY(CheckGpuReduction(reduction, table.dtype, entries.weights.element_size));
  SEGOPS_TRY(CheckEntriesIfNeeded(execution_, !out.empty(), entries, out.rows, table.rows));
  if (out.empty()) return {};
  if (entries.prepared != nullptr && entries.segment_ids.size > 0) {
    return ReducePrepared(execution_, entries, reduction, table, out), Status();
  }
  SortedEntries sorted = entries.sorted ? AsGiven(entries, out.rows, table.rows)
                                        : GroupBySegment(execution_, entries, out.rows, table.rows);
  const Checked job{entries.segment_ids.data, entries.rows.data, out.rows, table.rows};
  if (entries.sorted && sorted.count > 0 && counted_ != job) sorted.flag = execution_.Flag();
  Reduce(execution_, sorted, reduction, table, out);
  return {};
}

Status GpuEngine::TransposedSum(const SegmentEntries& entries, const ConstMatrix& grad,
                                Matrix out) {
  SEGOPS_TRY(CheckGpuReduction({}, grad.dtype, entries.weights.element_size));
  SEGOPS_TRY(CheckEntriesIfNeeded(execution_, !out.empty(), entries, grad.rows, out.rows));
  if (out.empty()) return {};
  Reduce(execution_, GroupByRow(execution_, entries, grad.rows, out.rows), {}, {grad}, out);
  return {};
}

Status GpuEngine::SparseTransposedSum(const SegmentEntries& entries, const ConstMatrix& grad,
                                      int64_t num_rows, RowsAllocator allocate) {
  SEGOPS_TRY(CheckGpuReduction({}, grad.dtype, entries.weights.element_size));
  SEGOPS_TRY(CheckEntriesIfNeeded(execution_, true, entries, grad.rows, num_rows));
  const SortedEntries sorted = GroupByRow(execution_, entries, grad.rows, num_rows);
  SortedEntries ranked = Rank(execution_, sorted);
  SEGOPS_TRY(CountRanks(execution_, sorted, &ranked));

  Integers rows{nullptr, entries.rows.element_size};
  Matrix out;
  SEGOPS_TRY(allocate(ranked.num_keys, &rows.data, &out));
  WriteDistinctKeys(execution_, sorted, ranked, rows);
  if (!out.empty()) ReduceRuns(execution_, ranked, {}, {grad}, out);
  return {};
}

Status GpuEngine::UniqueRows(const SegmentEntries& entries, int64_t num_rows,
                             RowsAllocator allocate, int64_t* positions) {
  SEGOPS_TRY(CheckEntriesIfNeeded(execution_, true, entries, kAnySegment, num_rows));
  EntryKeys keys = EntryKeys::Of(execution_, entries, kAnySegment, num_rows);
  keys.transposed = true;
  const SortedEntries sorted =
      Sort(execution_, KeyEntries(execution_, keys, {entries.segment_ids.size, num_rows}));
  SortedEntries ranked = Rank(execution_, sorted);
  SEGOPS_TRY(CountRanks(execution_, sorted, &ranked));

  Integers rows{nullptr, entries.rows.element_size};
  SEGOPS_TRY(allocate(ranked.num_keys, &rows.data, nullptr));
  WriteDistinctKeys(execution_, sorted, ranked, rows);
  ScatterKeys(execution_, ranked, positions);
  return {};
}

}  // namespace segops::gpu
