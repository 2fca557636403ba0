#include "cuda/engine.h"
#include "cuda/floats.h"
#include "cuda/grouping.h"

namespace segops::gpu {
namespace {

template <class T>
struct DivideRows {
  const int64_t* offsets;
  Combiner combiner;
  int64_t cols;
  const T* in;
  T* out;

  SEGOPS_DEVICE void operator()(int64_t cell) const {
    const int64_t segment = cell / cols, count = offsets[segment + 1] - offsets[segment];
    out[cell] = in[cell] / static_cast<T>(Divisor(combiner, std::max<int64_t>(count, 1)));
  }
};

}  // namespace

Status GpuEngine::DivideByCounts(const IndexArray& segment_ids, Combiner combiner,
                                 const ConstMatrix& in, Matrix out) {
  SEGOPS_TRY(CheckEntriesIfNeeded(execution_, !out.empty(), {segment_ids}, in.rows, 0));
  if (out.empty()) return {};
  const int64_t* offsets =
      FindOffsets(execution_, GroupBySegment(execution_, {segment_ids}, in.rows, segment_ids.size));
  VisitNative(in.dtype, [&](auto zero) {
    using T = decltype(zero);
    execution_.Launch(in.rows * in.cols,
                      DivideRows<T>{offsets, combiner, in.cols, in.row_as<T>(0), out.row_as<T>(0)});
  });
  return {};
}

}  // namespace segops::gpu
