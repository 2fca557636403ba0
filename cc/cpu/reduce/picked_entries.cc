#include "cc/cpu/reduce/scatter.h"

namespace segops {

bool PickedEntries::Pick(const IndexKernels& kernels, const ScatterJob& job, int64_t first_entry,
                         const int64_t* keys, int64_t num_keys, int64_t first_segment,
                         int64_t end_segment) {
  KeyBlock entries;
  count = kernels.pick(keys, num_keys, job.keys.limit(), first_segment, end_segment, first_entry,
                       entries, segments);
  if (count < 0) return false;
  if (job.weights.present()) {
    GatherWeights(job.weights, entries, count, own_weights_);
    weights = {own_weights_, job.weights.element_size};
  }
  if (job.rows.present()) GatherIndices(job.rows, entries, count, entries);
  PadAddresses(addresses, count, job.out.data);
  return LocateRows(kernels, job.table, IndexArray::Of({entries, count}), 0, count, addresses);
}

}  // namespace segops
