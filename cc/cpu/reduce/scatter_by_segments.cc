#include <vector>

#include "cc/cpu/reduce/running_sums.h"

namespace segops {
namespace {

// Every owner reads all the keys, so more than this many gain nothing.
constexpr int64_t kMaxOwners = 16;
constexpr int64_t kSamplesPerOwner = 128;

// Folds the entries of segments [first, end) in their order.
Status RunOwner(CpuContext& context, const ScatterJob& job, int64_t first, int64_t end) {
  // Pieces let float32 sums stay in the output.
  RunningSums sums(context, job,
                   job.NeedsCounts() || ComputeType(job.table.dtype) == DType::kFloat32);
  SEGOPS_TRY(sums.Open(first, end, /*may_use_out=*/true));
  SEGOPS_TRY(sums.AddEntries(0, job.keys.size()));
  sums.Finish();
  return {};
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
  const int64_t owners = std::min<int64_t>({job.MostTasks(), context.num_threads(), kMaxOwners});
  const std::vector<int64_t> bounds = ShareSegments(job.keys, owners);
  return context.ParallelFor(owners, [&](int64_t owner) {
    if (bounds[owner] == bounds[owner + 1]) return Status();
    return RunOwner(context, job, bounds[owner], bounds[owner + 1]);
  });
}

}  // namespace segops
