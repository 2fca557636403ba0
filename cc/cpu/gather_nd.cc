#include "cc/cpu/gather_nd.h"

#include <cstring>

#include "cc/core/checks.h"
#include "cc/core/shapes.h"
#include "cc/cpu/engine.h"
#include "cc/cpu/keys.h"
#include "hwy/cache_control.h"

namespace segops {
namespace {

constexpr int64_t kCacheLine = 64;

// Copies slices of kBytes to 2 * kBytes as two overlapping moves of a fixed size, or as one if
// kExact. With kBytes 0, copies any size.
template <int64_t kBytes, bool kExact>
void CopySlices(const char* __restrict params, const int64_t* __restrict slices, int64_t count,
                int64_t any_bytes, char* __restrict out) {
  const int64_t bytes = kExact ? kBytes : any_bytes;
  const int64_t distance = kBytes == 0 ? 8 : kLookahead;
  const int64_t prefetched = std::min<int64_t>(bytes, 16 * kCacheLine);
  const auto prefetch = [&](int64_t i) {
    const char* slice = params + std::max<int64_t>(slices[i], 0) * bytes;
    for (int64_t offset = 0; offset < prefetched; offset += kCacheLine) {
      hwy::Prefetch(slice + offset);
    }
    if (!kExact) hwy::Prefetch(slice + prefetched - 1);
  };
  for (int64_t i = 0; i < std::min(distance, count); ++i) prefetch(i);
  for (int64_t i = 0; i < count; ++i, out += bytes) {
    if (i + distance < count) prefetch(i + distance);
    if (slices[i] < 0) {
      std::memset(out, 0, bytes);
      continue;
    }
    const char* slice = params + slices[i] * bytes;
    std::memcpy(out, slice, kBytes == 0 ? bytes : kBytes);
    if (kBytes != 0 && !kExact) std::memcpy(out + bytes - kBytes, slice + bytes - kBytes, kBytes);
  }
}

template <int64_t kBytes = 1>
auto CopierFor(int64_t bytes) {
  if constexpr (kBytes > kCacheLine) {
    return &CopySlices<0, false>;
  } else {
    return bytes == kBytes      ? &CopySlices<kBytes, true>
           : bytes < 2 * kBytes ? &CopySlices<kBytes, false>
                                : CopierFor<2 * kBytes>(bytes);
  }
}

}  // namespace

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
  const auto copy = CopierFor(bytes);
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
        copy(params, slices, count, bytes, out + begin * bytes);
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
  const auto copy = CopierFor(slice_bytes);
  return ForEachSlice(context_, spec, slice_bytes,
                      [&](int64_t first, const int64_t* slices, int64_t count) {
                        copy(params, slices, count, slice_bytes, out + first * slice_bytes);
                      });
}

}  // namespace segops
