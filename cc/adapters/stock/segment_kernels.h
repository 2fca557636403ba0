// Kernels for the stock ops that no op of ours equals.
#pragma once

#include <memory>

#include "cc/ops/kernel.h"

namespace segops {

// For SparseSegment{Sum,Mean,SqrtN}Grad[V2] of float32 and float64, with the inputs of
// TransposedSum and the attribute `combiner`.
std::unique_ptr<Kernel> MakeSegmentGradKernel(const Node& node);

// For UnsortedSegment{Max,Min}, which start from a finite value and so never give the infinity
// beyond it.
std::unique_ptr<Kernel> MakeFiniteExtremumKernel(const Node& node);

// Does that to the results of our own reduction.
Status ClampToFinite(CpuContext& context, Combiner combiner, tf::Tensor& extrema);

}  // namespace segops
