#include <vector>

#include "cc/core/checks.h"
#include "cc/cpu/buffer.h"
#include "cc/cpu/gaps.h"
#include "cc/cpu/ranges.h"
#include "cc/cpu/scatter.h"
#include "cc/cpu/simd/wide.h"

namespace segops {
namespace {

constexpr int64_t kMaxRuns = 16;
// Clearing and merging a run's copy should cost little beside filling it.
constexpr int64_t kMinEntriesPerSegment = 8;

// Blocks this short let the next one load while the current one is in use.
constexpr int64_t kOverlappedBlock = 256;

// One run's accumulators, and its entries per segment if the result depends on them.
struct Run {
  Buffer<char> wide;
  Buffer<uint32_t> counts;
};

Status FillRun(CpuContext& context, const ScatterJob& job, const WideKernels& wide, int64_t begin,
               int64_t end, Run* run) {
  const IndexKernels& kernels = IndexKernelsFor(context.isa());
  const int64_t num_segments = job.out.rows, cols = job.out.cols;
  SEGOPS_TRY(run->wide.Allocate(context, num_segments * cols, wide.element_size));
  wide.clear(run->wide.data(), num_segments * cols);
  if (Divides(job.reduction.combiner) || !job.GapsFillThemselves()) {
    SEGOPS_TRY(run->counts.Allocate(context, num_segments));
    std::fill_n(run->counts.data(), num_segments, 0);
  }

  PickedEntries picked;
  const bool adjacent = !job.rows.present() && job.table.shards.empty();
  const bool far = run->wide.size() > (1 << 20);
  const auto scatter_block = [&](int64_t first, const int64_t* segments, int64_t count) {
    RowList rows{picked.addresses, nullptr, job.weights.from(first).data, count, cols, far};
    if (!kernels.all_below(segments, count, num_segments)) {
      if (!picked.Pick(kernels, job, first, segments, count, 0, num_segments)) return false;
      segments = picked.segments;
      rows.count = count = picked.count;
      rows.weights = picked.weights.data;
    } else if (adjacent) {
      rows.addresses = nullptr;
      rows.first = job.table.row(first);
    } else {
      if (!LocateRows(kernels, job.table, job.rows, first, count, picked.addresses)) return false;
      PadAddresses(picked.addresses, count, job.out.data);
    }
    wide.scatter(run->wide.data(), segments, rows);
    if (uint32_t* counts = run->counts.data()) {
#pragma GCC unroll 4
      for (int64_t i = 0; i < count; ++i) ++counts[segments[i]];
    }
    return true;
  };
  return job.keys.ForEachBlock(begin, end, scatter_block, kOverlappedBlock) ? Status() : BadValue();
}

// Merges the runs in order, for at most a batch of segments.
void FinishSegments(const ScatterJob& job, const WideKernels& wide, const std::vector<Run>& runs,
                    int64_t first, int64_t count) {
  const Matrix out = job.out.slice(first, count);
  const int64_t start = first * out.cols * wide.element_size;
  char* total = &runs[0].wide[start];
  for (size_t r = 1; r < runs.size(); ++r)
    wide.merge(total, &runs[r].wide[start], count * out.cols);
  if (!runs[0].counts.allocated()) return wide.finish(total, nullptr, out);

  double counts[kBatchEntries];
  std::fill_n(counts, count, 0);
  for (const Run& run : runs) {
    for (int64_t i = 0; i < count; ++i) counts[i] += run.counts[first + i];
  }
  const Combiner combiner = job.reduction.combiner;
  for (int64_t i = 0; i < count; ++i) counts[i] = Divisor(combiner, counts[i]);
  wide.finish(total, Divides(combiner) ? counts : nullptr, out);
  if (job.GapsFillThemselves()) return;
  FillGaps(job.reduction.empty_value, out, [&](int64_t i) { return counts[i] == 0; });
}

}  // namespace

Status ScatterByEntries(CpuContext& context, const ScatterJob& job) {
  const WideKernels& wide = WideKernelsFor(context.isa(), job.table.dtype, job.reduction.combiner);
  const int64_t size = job.keys.size();
  // A second run is worth more than the others, since every machine has a thread for it.
  const int64_t fill = size / job.out.rows;
  const int64_t affordable = std::max<int64_t>(fill / kMinEntriesPerSegment, fill >= 3 ? 2 : 1);
  const int64_t most =
      std::min({TaskCount(size, job.table.row_bytes() + kEntryOverhead / 2), kMaxRuns, affordable});
  int64_t num_runs = 1;  // A power of two divides evenly among the usual numbers of threads.
  while (2 * num_runs <= most || size / num_runs >= UINT32_MAX) num_runs *= 2;
  std::vector<Run> runs(num_runs);
  SEGOPS_TRY(context.ParallelFor(num_runs, [&](int64_t r) {
    return FillRun(context, job, wide, PartBegin(size, num_runs, r),
                   PartBegin(size, num_runs, r + 1), &runs[r]);
  }));
  const int64_t segment_cost = num_runs * job.out.cols * wide.element_size;
  return ForEachRange(context, job.out.rows, segment_cost, [&](int64_t begin, int64_t end) {
    for (; begin < end; begin += kBatchEntries) {
      FinishSegments(job, wide, runs, begin, std::min(kBatchEntries, end - begin));
    }
    return Status();
  });
}

}  // namespace segops
