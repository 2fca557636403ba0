#include "cc/adapters/gpu/gpu_types.h"

namespace segops {

tf::DataTypeVector GpuTypes(const CatalogEntry& entry) {
  tf::DataTypeVector types = {tf::DT_HALF,   tf::DT_BFLOAT16, tf::DT_FLOAT, tf::DT_DOUBLE,
                              tf::DT_INT8,   tf::DT_INT16,    tf::DT_INT64, tf::DT_UINT8,
                              tf::DT_UINT16, tf::DT_UINT32,   tf::DT_UINT64};
  // TensorFlow keeps int32 in the host's memory unless a kernel asks otherwise, and a kernel cannot
  // ask that of a variable.
  if (!entry.traits.takes_variables) types.push_back(tf::DT_INT32);
  if (entry.traits.only_moves_bytes) {
    types.insert(types.end(), {tf::DT_BOOL, tf::DT_COMPLEX64, tf::DT_COMPLEX128});
  }
  return types;
}

}  // namespace segops
