#pragma once

#include "cc/ops/catalog.h"

namespace segops {

// Compiles the entry's op to the custom call of ffi_call.h on a compilation device, where its
// attribute T is one of `types`. No types stand for all that XLA holds in whole bytes.
void RegisterLowering(const CatalogEntry& entry, const char* device, tf::DataTypeVector types);

}  // namespace segops
