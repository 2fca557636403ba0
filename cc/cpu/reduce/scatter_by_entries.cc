#include <deque>

#include "cc/cpu/reduce/gaps.h"
#include "cc/cpu/reduce/running_sums.h"
#include "cc/cpu/runtime/ranges.h"

namespace segops {
namespace {

constexpr int64_t kMaxRuns = 16;
// Clearing and merging a run's copy should cost little beside filling it.
constexpr int64_t kMinEntriesPerSegment = 8;
constexpr int64_t kMergedBytes = 16 << 10;

int64_t CountRuns(const ScatterJob& job) {
  const int64_t fill = job.keys.size() / job.out.rows;
  // A second run is worth more than the others, since every machine has a thread for it.
  const int64_t affordable = std::max<int64_t>(fill / kMinEntriesPerSegment, fill >= 3 ? 2 : 1);
  const int64_t most = std::min({job.MostTasks(), kMaxRuns, affordable});
  int64_t runs = 1;  // A power of two divides evenly among the usual numbers of threads.
  while (2 * runs <= most) runs *= 2;
  return runs;
}

// Merges the runs in order, for segments [begin, end).
Status MergeRuns(CpuContext& context, const ScatterJob& job, const std::deque<RunningSums>& runs,
                 int64_t begin, int64_t end) {
  const Combiner combiner = job.reduction.combiner;
  const WideKernels& wide = WideKernelsFor(context.isa(), job.table.dtype, combiner);
  const int64_t row_bytes = job.out.cols * wide.element_size;
  const int64_t batch = std::clamp<int64_t>(kMergedBytes / row_bytes, 1, kBatchEntries);
  Buffer<char> totals;
  SEGOPS_TRY(totals.Allocate(context, std::min(batch, end - begin), row_bytes));
  for (; begin < end; begin += batch) {
    const Matrix out = job.out.slice(begin, std::min(batch, end - begin));
    double counts[kBatchEntries];
    std::fill_n(counts, out.rows, 0);
    wide.clear(totals.data(), out.rows * out.cols);
    for (const RunningSums& run : runs) run.AddTo(begin, out.rows, totals.data(), counts);
    for (int64_t i = 0; Divides(combiner) && i < out.rows; ++i) {
      counts[i] = Divisor(combiner, counts[i]);
    }
    wide.finish(totals.data(), Divides(combiner) ? counts : nullptr, out);
    if (job.GapsFillThemselves()) continue;
    FillGaps(job.reduction.empty_value, out, [&](int64_t i) { return counts[i] == 0; });
  }
  return {};
}

}  // namespace

bool RunsCountPieces(const ScatterJob& job) {
  if (job.NeedsCounts()) return true;
  // Counting costs more than float64 does for a few columns.
  return ComputeType(job.table.dtype) == DType::kFloat32 && job.out.cols > 4;
}

Status ScatterByEntries(CpuContext& context, const ScatterJob& job) {
  const int64_t size = job.keys.size(), num_runs = CountRuns(job);
  const bool in_pieces = RunsCountPieces(job), is_alone = num_runs == 1;
  std::deque<RunningSums> runs;
  for (int64_t r = 0; r < num_runs; ++r) runs.emplace_back(context, job, in_pieces);
  SEGOPS_TRY(context.ParallelFor(num_runs, [&](int64_t r) {
    SEGOPS_TRY(runs[r].Open(0, job.out.rows, is_alone));
    return runs[r].AddEntries(PartBegin(size, num_runs, r), PartBegin(size, num_runs, r + 1));
  }));
  if (is_alone) {
    runs[0].Finish();
    return {};
  }
  return ForEachRange(
      context, job.out.rows, num_runs * job.out.row_bytes() + kEntryOverhead / 2,
      [&](int64_t begin, int64_t end) { return MergeRuns(context, job, runs, begin, end); });
}

}  // namespace segops
