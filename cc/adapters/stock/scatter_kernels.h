// Kernels for the stock ops that combine updates with some rows of a tensor or variable.
#pragma once

#include <memory>

#include "cc/ops/kernel.h"

namespace segops {

// For ResourceScatterAdd and ResourceScatterSub.
std::unique_ptr<Kernel> MakeScatterKernel(const Node& node);
// For ScatterNd, and TensorScatterAdd, Sub, Max and Min.
std::unique_ptr<Kernel> MakeScatterNdKernel(const Node& node);
// For ResourceSparseApplyAdagrad and its V2.
std::unique_ptr<Kernel> MakeSparseAdagradKernel(const Node& node);

}  // namespace segops
