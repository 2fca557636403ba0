#include "cc/core/key_hash.h"
#include "cuda/arrays.h"
#include "cuda/engine.h"

namespace segops::gpu {
namespace {

struct HashEachKey {
  Integers keys;
  int64_t num_rows;
  bool has_padding;
  int64_t padding_id;
  int64_t* rows;

  SEGOPS_DEVICE void operator()(int64_t i) const {
    const int64_t key = keys[i];
    rows[i] = has_padding && key == padding_id ? -1 : RowOfKey(key, num_rows);
  }
};

}  // namespace

Status GpuEngine::HashKeys(Span<const KeyHashing> arrays) {
  for (const auto& [keys, num_rows, padding_id, rows] : arrays) {
    execution_.Launch(keys.size, HashEachKey{Integers::Of(keys), num_rows, padding_id.has_value(),
                                             padding_id.value_or(0), rows});
  }
  return {};
}

}  // namespace segops::gpu
