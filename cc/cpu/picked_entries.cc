#include "cc/cpu/scatter.h"

namespace segops {

bool PickedEntries::Pick(const IndexKernels& kernels, const ScatterJob& job, int64_t first_entry,
                         const int64_t* keys, int64_t num_keys, int64_t first_segment,
                         int64_t end_segment) {
  KeyBlock entries;
  const uint64_t span = end_segment - first_segment;
  const int64_t limit = job.keys.limit();
  int64_t picked = 0;
#pragma GCC unroll 4
  for (int64_t i = 0; i < num_keys; ++i) {
    const int64_t key = keys[i];
    if (key >= limit) return false;
    entries[picked] = first_entry + i;
    const uint64_t segment = static_cast<uint64_t>(key) - first_segment;
    segments[picked] = segment;
    picked += segment < span;
  }
  count = picked;
  if (job.weights.present()) {
    GatherWeights(job.weights, entries, count, own_weights_);
    weights = {own_weights_, job.weights.element_size};
  }
  if (job.rows.present()) GatherIndices(job.rows, entries, count, entries);
  PadAddresses(addresses, count, job.out.data);
  return LocateRows(kernels, job.table, IndexArray::Of({entries, count}), 0, count, addresses);
}

}  // namespace segops
