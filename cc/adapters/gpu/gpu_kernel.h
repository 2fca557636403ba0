#pragma once

#include "cc/ops/catalog.h"

namespace segops {

void RegisterGpuKernel(const CatalogEntry& entry);

}  // namespace segops
