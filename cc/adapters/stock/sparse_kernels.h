// Kernels for stock's ops on sparse tensors.
#pragma once

#include <memory>

#include "cc/ops/kernel.h"

namespace segops {

std::unique_ptr<Kernel> MakeMatMulKernel(const Node& node);
// For SparseReorder and SparseConcat.
std::unique_ptr<Kernel> MakeOrderingKernel(const Node& node);
std::unique_ptr<Kernel> MakeSparseSoftmaxKernel(const Node& node);
std::unique_ptr<Kernel> MakeFillEmptyRowsKernel(const Node& node);

}  // namespace segops
