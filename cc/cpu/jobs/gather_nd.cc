#include "cc/cpu/jobs/gather_nd.h"

#include "cc/core/checks.h"
#include "cc/core/shapes.h"
#include "cc/cpu/engine.h"
#include "cc/cpu/grouping/keys.h"
#include "cc/cpu/jobs/copy_slices.h"
#include "cc/cpu/runtime/ranges.h"

namespace segops {

Status ForEachSlice(CpuContext& context, const GatherSpec& spec, int64_t slice_cost,
                    SliceSink sink) {
  GatherCounts counts;
  SEGOPS_TRY(CountGather(spec, &counts));
  if (counts.tuples == 0) return {};
  const int64_t batch_tuples = counts.batch_tuples, batch_slices = counts.batch_slices;
  const Shape indexed = IndexedShape(spec);

  const TupleKeys keys(context.isa(), spec.indices, counts.tuples, RowMajorAxes(indexed),
                       batch_slices, TupleKeys::kDrop);
  const IndexKernels& kernels = IndexKernelsFor(context.isa());
  const auto pass_range = [&](int64_t begin, int64_t end) {
    alignas(64) KeyBlock slices;
    for (; begin < end; begin += kBatchEntries) {
      const int64_t count = std::min(kBatchEntries, end - begin);
      keys.Read(begin, count, slices);
      if (!spec.ignore_bad_indices && !kernels.all_below(slices, count, batch_slices)) {
        return BadValue();
      }
      for (int64_t i = 0, batch = begin / batch_tuples; spec.batch_dims > 0 && i < count; ++batch) {
        const int64_t batch_end = std::min(count, (batch + 1) * batch_tuples - begin);
        for (; i < batch_end; ++i) slices[i] += slices[i] < 0 ? 0 : batch * batch_slices;
      }
      sink(begin, slices, count);
    }
    return Status();
  };
  return Explain(ForEachRange(context, counts.tuples, slice_cost + kEntryOverhead, pass_range),
                 [&] { return CheckCoordinates(spec.indices, indexed); });
}

Status GatherAlongAxis(CpuContext& context, const AxisGather& gather, const char* params,
                       char* out) {
  const int64_t picks = gather.indices.size / gather.batches, bytes = gather.slice_bytes;
  const SliceCopier copy = SliceCopierFor(bytes, gather.batches * gather.outer * gather.axis_size);
  const auto copy_range = [&](int64_t begin, int64_t end) {
    return gather.indices.Visit([&](auto* indices) {
      int64_t line = begin / picks, pick = begin % picks, outer = line % gather.outer;
      indices += line / gather.outer * picks;
      for (; begin < end; begin += kBatchEntries) {
        const int64_t count = std::min(kBatchEntries, end - begin);
        KeyBlock slices;
        for (int64_t i = 0; i < count; ++i) {
          const int64_t index = indices[pick];
          if (index < 0 || index >= gather.axis_size) return BadValue();
          slices[i] = line * gather.axis_size + index;
          if (++pick < picks) continue;
          pick = 0;
          ++line;
          if (++outer < gather.outer) continue;
          outer = 0;
          indices += picks;
        }
        copy(params, slices, count, bytes, out + begin * bytes, bytes);
      }
      return Status();
    });
  };
  return Explain(
      ForEachRange(context, gather.indices.size * gather.outer, bytes + kEntryOverhead, copy_range),
      [&] { return CheckInRange(gather.indices, gather.axis_size); });
}

Status CpuEngine::SliceNumbers(const GatherSpec& spec, int64_t* numbers) {
  return ForEachSlice(context_, spec, 0, [&](int64_t first, const int64_t* slices, int64_t count) {
    std::copy_n(slices, count, numbers + first);
  });
}

Status CpuEngine::GatherSlices(const GatherSpec& spec, const char* params, int64_t slice_bytes,
                               char* out) {
  if (slice_bytes == 0) {
    if (spec.ignore_bad_indices) return {};
    return CheckCoordinates(spec.indices, IndexedShape(spec));
  }
  int64_t num_slices;
  SEGOPS_TRY(CountElements("params shape",
                           spec.params_shape.first(spec.batch_dims + spec.indices.shape.back()),
                           &num_slices));
  const SliceCopier copy = SliceCopierFor(slice_bytes, num_slices);
  return ForEachSlice(
      context_, spec, slice_bytes, [&](int64_t first, const int64_t* slices, int64_t count) {
        copy(params, slices, count, slice_bytes, out + first * slice_bytes, slice_bytes);
      });
}

}  // namespace segops
