#include "cuda/fold.h"

namespace segops::gpu {
namespace {

// Very wide rows get longer windows, so that scratch does not grow with entries times width.
Windows AllocateWindows(Execution& execution, const FoldInput& job, int value_bytes) {
  constexpr int64_t kAlwaysAllowed = 64 << 20, kAllowedAnEntry = 16;
  const int64_t count = job.entries.count, tallies = job.tallies ? job.slices : 0;
  const int64_t window_bytes = job.cols * value_bytes + tallies * sizeof(Tally);
  const int64_t most = std::max(kAlwaysAllowed, kAllowedAnEntry * count) / (window_bytes + 1);
  Windows windows;
  while (count >> windows.log_size > most) ++windows.log_size;
  if (job.entries.longest() >> windows.log_size == 0) return windows;

  windows.count = count >> windows.log_size;
  int64_t larger = 0;
  for (int64_t in_level = windows.count; in_level > 0;) larger += in_level /= Windows::kFanIn;
  windows.values = execution.Scratch(windows.count + larger, job.cols * value_bytes);
  windows.tallies = execution.Scratch<Tally>((windows.count + larger) * tallies);
  windows.parts_done = execution.Zeros<uint32_t>(larger * job.slices);
  return windows;
}

}  // namespace

void PlanFold(Execution& execution, int width, int value_bytes, int64_t entries_in_launch,
              FoldInput* job) {
  const Weights& weights = job->entries.weights;
  job->head_cols = job->cols / weights.heads;
  const int64_t lanes = std::max<int64_t>(job->head_cols / width, 1);
  const LaneGroup group = LaneGroup::Covering(lanes);
  job->head_slices = CeilDiv(lanes, group.size());
  job->slices = job->head_slices * weights.heads;
  const int64_t apart = job->takes_whole_rows ? 1 : job->slices;
  job->sharing = {group, apart, ByKeys::SpanFor(group, entries_in_launch * apart)};

  if (job->factors == nullptr) job->factors = weights.data;
  job->filters = !job->entries.filter.keeps_all();
  job->tallies = job->filters || (weights.present() && Divides(job->combiner));
  job->is_plain = !job->tallies && job->entries.order.element_size == 0 &&
                  !job->table.has_shards() && weights.heads == 1;
  job->windows = AllocateWindows(execution, *job, value_bytes);
}

}  // namespace segops::gpu
