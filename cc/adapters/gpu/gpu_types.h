#pragma once

#include "cc/ops/catalog.h"

namespace segops {

// The values of the attribute T with which an op runs on a GPU.
tf::DataTypeVector GpuTypes(const CatalogEntry& entry);

}  // namespace segops
