#include "cuda/engine.h"
#include "cuda/grouping.h"

namespace segops::gpu {

Status GpuEngine::MakePlan(const IndexArray& segment_ids, int64_t num_segments, int64_t* offsets,
                           int64_t* order) {
  SEGOPS_TRY(CheckEntriesIfNeeded(execution_, true, {segment_ids}, num_segments, 0));
  const SortedEntries sorted =
      GroupBySegment(execution_, {segment_ids}, num_segments, segment_ids.size);
  FindOffsets(execution_, sorted, offsets);
  WriteRows(execution_, sorted, order);
  return {};
}

}  // namespace segops::gpu
