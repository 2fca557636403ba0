#include "cc/cpu/reduce/rows.h"

namespace segops {
namespace {

// The last shard that starts at or before `row`. Free of branches, since ids are unpredictable.
const Table::Shard& ShardOf(Span<const Table::Shard> shards, int64_t row) {
  const Table::Shard* shard = shards.data();
  for (int64_t size = shards.size(); size > 1; size -= size / 2) {
    shard += (shard[size / 2].first_row <= row) * (size / 2);
  }
  return *shard;
}

}  // namespace

bool LocateRows(const IndexKernels& kernels, const Table& table, const IndexArray& rows,
                int64_t begin, int64_t count, const char** addresses) {
  if (table.shards.empty()) {
    if (rows.present()) return kernels.locate_rows(rows, begin, count, table, addresses);
    kernels.list_rows(begin, count, table, addresses);
    return true;
  }
  const int64_t stride = table.stride();
  for (int64_t i = 0; i < count; ++i) {
    const int64_t row = rows.present() ? rows[begin + i] : begin + i;
    if (row < 0 || row >= table.rows) return false;
    const Table::Shard& shard = ShardOf(table.shards, row);
    addresses[i] = shard.data + (row - shard.first_row) * stride;
  }
  return true;
}

void GatherWeights(Weights weights, const int64_t* positions, int64_t count, void* out) {
  weights.Visit([&](auto* values) {
    auto* gathered = static_cast<std::decay_t<decltype(*values)>*>(out);
    if (weights.heads == 1) {
      for (int64_t i = 0; i < count; ++i) gathered[i] = values[positions[i]];
      return;
    }
    for (int64_t i = 0; i < count; ++i) {
      std::copy_n(values + positions[i] * weights.heads, weights.heads,
                  gathered + i * weights.heads);
    }
  });
}

void GatherIndices(const IndexArray& array, const int64_t* positions, int64_t count, int64_t* out) {
  array.Visit([&](auto* values) {
    for (int64_t i = 0; i < count; ++i) out[i] = values[positions[i]];
  });
}

}  // namespace segops
