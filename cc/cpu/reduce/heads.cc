// A row with several heads is as many short rows, and so is a row of the output. A segment's heads
// follow each other in the new plan, so its rows stay in cache between them.
#include "cc/cpu/reduce/heads.h"

#include <vector>

#include "cc/cpu/grouping/owned_plan.h"
#include "cc/cpu/reduce/reduce.h"
#include "cc/cpu/runtime/ranges.h"

namespace segops {
namespace {

template <class Weight>
void SpreadOverHeads(const SegmentPlan& plan, const Weight* weights, int64_t num_rows,
                     int64_t first, int64_t last, OwnedPlan* spread) {
  const int64_t heads = plan.weights.heads;
  int64_t* __restrict rows = spread->own_rows.data();
  auto* __restrict factors = reinterpret_cast<Weight*>(spread->own_weights.data());
  for (int64_t segment = first; segment < last; ++segment) {
    const int64_t begin = plan.offsets[segment], length = plan.offsets[segment + 1] - begin;
    for (int64_t head = 0; head < heads; ++head) {
      spread->own_offsets[segment * heads + head] = begin * heads + head * length;
    }
    for (int64_t i = 0; i < length; ++i) {
      const int64_t row = plan.row(begin + i);
      const int64_t first_part = row < 0 || row >= num_rows ? -heads : row * heads;
      for (int64_t head = 0, slot = begin * heads + i; head < heads; ++head, slot += length) {
        rows[slot] = first_part + head;
        factors[slot] = weights[(begin + i) * heads + head];
      }
    }
  }
}

}  // namespace

Status ReduceHeads(CpuContext& context, const SegmentPlan& plan, const Reduction& reduction,
                   const Table& table, Matrix out) {
  const int64_t heads = plan.weights.heads, cols = table.cols / heads;
  OwnedPlan spread;
  SEGOPS_TRY(spread.own_offsets.Allocate(context, out.rows * heads + 1));
  SEGOPS_TRY(spread.own_rows.Allocate(context, plan.num_entries(), heads));
  SEGOPS_TRY(spread.own_weights.Allocate(context, plan.num_entries(), plan.weights.entry_bytes()));
  spread.offsets = spread.own_offsets;
  spread.rows = IndexArray::Of(spread.own_rows);
  spread.weights = {spread.own_weights.data(), plan.weights.element_size};
  spread.own_offsets[out.rows * heads] = spread.rows.size;
  SEGOPS_TRY(
      ForEachSegmentRange(context, plan.offsets, 24 * heads, [&](int64_t first, int64_t last) {
        plan.weights.Visit([&](auto* weights) {
          SpreadOverHeads(plan, weights, table.rows, first, last, &spread);
        });
        return Status();
      }));

  std::vector<Table::Shard> shards(table.shards.begin(), table.shards.end());
  for (Table::Shard& shard : shards) shard.first_row *= heads;
  return ReduceSegments(context, spread, reduction,
                        {{table.dtype, table.data, table.rows * heads, cols}, shards},
                        {out.dtype, out.data, out.rows * heads, cols});
}

}  // namespace segops
