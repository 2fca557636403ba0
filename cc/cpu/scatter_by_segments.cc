#include <vector>

#include "cc/core/checks.h"
#include "cc/cpu/ranges.h"
#include "cc/cpu/running_sums.h"

namespace segops {
namespace {

// Every owner reads all the keys, so more than this many gain nothing.
constexpr int64_t kMaxOwners = 16;
constexpr int64_t kSamplesPerOwner = 128;

// Folds the entries of segments [first, end) in their order.
Status RunOwner(CpuContext& context, const ScatterJob& job, int64_t first, int64_t end) {
  const Matrix out = job.out.slice(first, end - first);
  RunningSums sums(context, job, /*in_pieces=*/true);
  SEGOPS_TRY(sums.Open(out, /*may_use_out=*/true));
  PickedEntries picked;
  Status status;
  job.keys.ForEachBlock(0, job.keys.size(), [&](int64_t entry, const int64_t* keys, int64_t count) {
    const bool valid =
        picked.Pick(IndexKernelsFor(context.isa()), job, entry, keys, count, first, end);
    status = valid ? sums.Add(picked.segments, picked.rows(job)) : BadValue();
    return status.ok();
  });
  if (status.ok()) sums.Finish(out);
  return status;
}

// Ranges of segments with about equal work, judged from a sample. No result depends on them.
std::vector<int64_t> ShareSegments(const Keys& keys, int64_t owners) {
  std::vector<int64_t> bounds(owners + 1, keys.limit());
  bounds[0] = 0;
  if (owners == 1) return bounds;
  std::vector<int64_t> sample;
  const int64_t work = keys.size() + keys.limit(), picks = owners * kSamplesPerOwner;
  for (int64_t pick = 0; pick < picks; ++pick) {
    const int64_t unit = PartBegin(work, picks, pick);
    const int64_t segment = unit < keys.size() ? keys.At(unit) : unit - keys.size();
    if (segment >= 0 && segment < keys.limit()) sample.push_back(segment);
  }
  std::sort(sample.begin(), sample.end());
  for (int64_t owner = 1; owner < owners && !sample.empty(); ++owner) {
    bounds[owner] = sample[sample.size() * owner / owners];
  }
  return bounds;
}

}  // namespace

Status ScatterBySegments(CpuContext& context, const ScatterJob& job) {
  const int64_t tasks =
      TaskCount(job.keys.size() + job.out.rows, job.out.row_bytes() + kEntryOverhead);
  const int64_t owners = std::min<int64_t>({tasks, context.num_threads(), kMaxOwners});
  const std::vector<int64_t> bounds = ShareSegments(job.keys, owners);
  return context.ParallelFor(owners, [&](int64_t owner) {
    if (bounds[owner] == bounds[owner + 1]) return Status();
    return RunOwner(context, job, bounds[owner], bounds[owner + 1]);
  });
}

}  // namespace segops
