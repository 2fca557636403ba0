// Counts are integers, so atomic additions give the same in any order, and nothing is sorted.
#include "cuda/engine.h"
#include "cuda/floats.h"
#include "cuda/keys.h"

namespace segops::gpu {
namespace {

using Count = unsigned long long;

// A block first counts in a small table of its own. A frequent id will find room there, and so
// costs the whole card one atomic addition a block.
struct CountIds {
  static constexpr int kSlots = kBlockThreads, kIdsAThread = 16;
  static constexpr Count kFree = ~Count{0};

  EntryKeys segments;
  int64_t num_entries;
  Count* counts;

  SEGOPS_DEVICE void operator()(int64_t thread) const {
    __shared__ Count owners[kSlots];
    __shared__ uint32_t own_counts[kSlots];
    owners[threadIdx.x] = kFree;
    own_counts[threadIdx.x] = 0;
    __syncthreads();
    for (int k = 0; k < kIdsAThread; ++k) {
      const int64_t i = WarpStrided<kIdsAThread>::Item(thread, k);
      const int64_t segment = i < num_entries ? segments(i) : -1;
      if (segment < 0) continue;
      const int slot = MixBits(segment) % kSlots;
      const Count owner = atomicCAS(&owners[slot], kFree, segment);
      if (owner == kFree || owner == static_cast<Count>(segment)) {
        atomicAdd(&own_counts[slot], 1);
      } else {
        atomicAdd(&counts[segment], 1);
      }
    }
    __syncthreads();
    if (const Count owner = owners[threadIdx.x]; owner != kFree) {
      atomicAdd(&counts[owner], own_counts[threadIdx.x]);
    }
  }
};

template <class T>
struct DivideRows {
  const Count* counts;
  Combiner combiner;
  int64_t cols;
  const T* in;
  T* out;

  SEGOPS_DEVICE void operator()(int64_t cell) const {
    out[cell] = in[cell] / static_cast<T>(Divisor(combiner, max(counts[cell / cols], Count{1})));
  }
};

}  // namespace

Status GpuEngine::DivideByCounts(const IndexArray& segment_ids, Combiner combiner,
                                 const ConstMatrix& in, Matrix out) {
  SEGOPS_TRY(CheckEntriesIfNeeded(execution_, !out.empty(), {segment_ids}, in.rows, 0));
  if (out.empty()) return {};
  const int64_t size = segment_ids.size;
  Count* counts = execution_.Scratch<Count>(in.rows);
  execution_.SetBytes(counts, 0, in.rows * sizeof(Count));
  LaunchThreads(execution_, CeilDiv(size, CountIds::kIdsAThread * kBlockThreads) * kBlockThreads,
                CountIds{EntryKeys::Of(execution_, {segment_ids}, in.rows, size), size, counts});
  VisitNative(in.dtype, [&](auto zero) {
    using T = decltype(zero);
    LaunchThreads(execution_, in.rows * in.cols,
                  DivideRows<T>{counts, combiner, in.cols, in.row_as<T>(0), out.row_as<T>(0)});
  });
  return {};
}

}  // namespace segops::gpu
