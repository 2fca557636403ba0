#include "cc/gpu/gpu_types.h"

#include "absl/strings/match.h"

namespace segops {

tf::DataTypeVector GpuTypes(const CatalogEntry& entry) {
  const auto is = [&](const char* name) { return absl::EndsWith(entry.op, name); };
  tf::DataTypeVector types = {tf::DT_HALF,   tf::DT_BFLOAT16, tf::DT_FLOAT, tf::DT_DOUBLE,
                              tf::DT_INT8,   tf::DT_INT16,    tf::DT_INT64, tf::DT_UINT8,
                              tf::DT_UINT16, tf::DT_UINT32,   tf::DT_UINT64};
  // TensorFlow keeps int32 in the host's memory unless a kernel asks otherwise, and a kernel cannot
  // ask that of a variable.
  if (!is("Snapshot") && !absl::StrContains(entry.op, "Resource")) types.push_back(tf::DT_INT32);
  if (is("Snapshot") || is("GatherNd") || is("SparseSplit")) {  // These only move bytes.
    types.insert(types.end(), {tf::DT_BOOL, tf::DT_COMPLEX64, tf::DT_COMPLEX128});
  }
  return types;
}

}  // namespace segops
