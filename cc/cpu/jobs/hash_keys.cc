#include "cc/cpu/engine.h"
#include "cc/cpu/runtime/items.h"
#include "cc/cpu/runtime/ranges.h"
#include "cc/cpu/simd/kernels.h"

namespace segops {

Status CpuEngine::HashKeys(Span<const KeyHashing> arrays) {
  constexpr int64_t kKeyCost = 16;
  const auto cost = [&](int64_t i) { return arrays[i].keys.size * kKeyCost; };
  return ForEachItem(context_, arrays.size(), cost, [&](CpuContext& context, int64_t i) {
    const auto& array = arrays[i];
    return ForEachRange(context, array.keys.size, kKeyCost, [&](int64_t begin, int64_t end) {
      IndexKernelsFor(context.isa())
          .hash(array.keys, begin, end - begin, array.num_rows, array.padding_id,
                array.rows + begin);
      return Status();
    });
  });
}

}  // namespace segops
