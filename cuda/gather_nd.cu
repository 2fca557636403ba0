#include "cuda/engine.h"
#include "cuda/keys.h"

namespace segops::gpu {
namespace {

// The row-major number of the slice that a tuple picks, or -1.
struct SliceKeys {
  TupleKeys in_batch;
  GatherCounts counts;

  SliceKeys(Execution& execution, const GatherSpec& spec, const GatherCounts& counts)
      : in_batch(TupleKeys::Of(execution, spec.indices, RowMajorAxes(IndexedShape(spec)),
                               spec.ignore_bad_indices ? nullptr : execution.Flag())),
        counts(counts) {}

  SEGOPS_DEVICE int64_t operator()(int64_t tuple) const { return InArray(tuple, in_batch(tuple)); }

  SEGOPS_DEVICE int64_t InArray(int64_t tuple, int64_t slice) const {
    if (slice < 0 || tuple < counts.batch_tuples) return slice;
    return slice + tuple / counts.batch_tuples * counts.batch_slices;
  }
};

constexpr int kUnitsPerThread = 4;
using Strided = WarpStrided<kUnitsPerThread>;

template <class Unit>
struct CopySlices {
  SliceKeys slices;
  const Unit* params;
  int64_t slice_units;
  int64_t units;
  Unit* out;

  SEGOPS_DEVICE void operator()(int64_t thread) const {
    // One division serves all of a thread's units, which lie a fixed step apart.
    const int64_t first = Strided::Item(thread, 0);
    const int64_t step_tuples = Strided::kWarp / slice_units;
    const int64_t step_units = Strided::kWarp - step_tuples * slice_units;
    int64_t tuple = first / slice_units, offset = first - tuple * slice_units;
    int64_t tuples[kUnitsPerThread], offsets[kUnitsPerThread], picked[kUnitsPerThread];
    SEGOPS_UNROLL
    for (int k = 0; k < kUnitsPerThread; ++k) {
      tuples[k] = std::min(tuple, slices.counts.tuples - 1);
      offsets[k] = offset;
      const bool wraps = (offset += step_units) >= slice_units;
      tuple += step_tuples + wraps;
      offset -= wraps ? slice_units : 0;
    }
    slices.in_batch.Load(tuples, picked);
    SEGOPS_UNROLL
    for (int k = 0; k < kUnitsPerThread; ++k) picked[k] = slices.InArray(tuples[k], picked[k]);
    Unit values[kUnitsPerThread] = {};
    SEGOPS_UNROLL
    for (int k = 0; k < kUnitsPerThread; ++k) {
      if (picked[k] >= 0) values[k] = params[picked[k] * slice_units + offsets[k]];
    }
    SEGOPS_UNROLL
    for (int k = 0; k < kUnitsPerThread; ++k) {
      if (const int64_t unit = Strided::Item(thread, k); unit < units) out[unit] = values[k];
    }
  }
};

Status CheckIndicesIfNeeded(Execution& execution, bool has_kernels, const GatherSpec& spec) {
  if (spec.ignore_bad_indices) return {};
  return CheckTuplesIfNeeded(execution, has_kernels, spec.indices, IndexedShape(spec));
}

}  // namespace

Status GpuEngine::GatherSlices(const GatherSpec& spec, const char* params, int64_t slice_bytes,
                               char* out) {
  SEGOPS_TRY(CheckIndicesIfNeeded(execution_, slice_bytes > 0, spec));
  if (slice_bytes == 0) return {};
  GatherCounts counts;
  SEGOPS_TRY(CountGather(spec, &counts));
  if (counts.tuples == 0) return {};
  const SliceKeys slices(execution_, spec, counts);
  VisitBits(CommonAlignment(params, out, slice_bytes), [&](auto* type) {
    using Unit = std::decay_t<decltype(*type)>;
    const int64_t slice_units = slice_bytes / sizeof(Unit), units = counts.tuples * slice_units;
    LaunchThreads(execution_, Strided::Threads(units),
                  CopySlices<Unit>{slices, reinterpret_cast<const Unit*>(params), slice_units,
                                   units, reinterpret_cast<Unit*>(out)});
  });
  return {};
}

Status GpuEngine::SliceNumbers(const GatherSpec& spec, int64_t* numbers) {
  SEGOPS_TRY(CheckIndicesIfNeeded(execution_, true, spec));
  GatherCounts counts;
  SEGOPS_TRY(CountGather(spec, &counts));
  if (counts.tuples == 0) return {};
  LaunchThreads(execution_, counts.tuples,
                WriteKeys<SliceKeys>{{execution_, spec, counts}, numbers});
  return {};
}

}  // namespace segops::gpu
