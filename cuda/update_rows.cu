// An optimizer's step is a fold of gradients by row, whose sink updates the row.
#include "cuda/engine.h"
#include "cuda/float_rows.h"
#include "cuda/grouping.h"

namespace segops::gpu {
namespace {

struct RowKeys {
  Integers rows;
  int64_t num_rows;
  int* flag;

  SEGOPS_DEVICE int64_t operator()(int64_t i) const {
    if (const int64_t row = rows[i]; InRange(row, num_rows)) return row;
    *flag = 1;
    return -1;
  }
};

template <class Format>
struct UpdateRow {
  using T = typename Format::Compute;

  UpdateRule rule;
  const T* step_size;
  UpdateConstants<T> constants;
  char* arrays[1 + kMaxSlots];  // The variable, then its slots.
  int64_t row_bytes;
  const int* flag;  // Final before the fold begins, since grouping has seen every row.

  template <class Value, int kWidth>
  SEGOPS_DEVICE void operator()(int64_t col, const Value (&grads)[kWidth],
                                const Tally& tally) const {
    using Lane = Vector<Format, kWidth>;
    if (*flag != 0) return;
    const int64_t offset = tally.key * row_bytes;
    typename Lane::Raw loaded[1 + kMaxSlots] = {};
    SEGOPS_UNROLL
    for (int a = 0; a <= kMaxSlots; ++a) {
      if (a <= SlotCount(rule)) loaded[a] = Lane::Load(arrays[a] + offset, col);
    }
    const T step = *step_size;
    T updated[1 + kMaxSlots][kWidth];
    SEGOPS_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      T cell[1 + kMaxSlots];
      SEGOPS_UNROLL
      for (int a = 0; a <= kMaxSlots; ++a) cell[a] = Lane::Get(loaded[a], i);
      Step(step, grads[i], cell[0], cell + 1);
      SEGOPS_UNROLL
      for (int a = 0; a <= kMaxSlots; ++a) updated[a][i] = cell[a];
    }
    SEGOPS_UNROLL
    for (int a = 0; a <= kMaxSlots; ++a) {
      if (a <= SlotCount(rule)) Lane::Store(updated[a], arrays[a] + offset, col);
    }
  }

  SEGOPS_DEVICE void Step(T step, T grad, T& value, T* slots) const {
    if (rule == UpdateRule::kSgd) {
      ApplyUpdate<UpdateRule::kSgd>(step, constants, grad, value, slots);
    } else if (rule == UpdateRule::kAdagrad) {
      ApplyUpdate<UpdateRule::kAdagrad>(step, constants, grad, value, slots);
    } else if (rule == UpdateRule::kAdam) {
      ApplyUpdate<UpdateRule::kAdam>(step, constants, grad, value, slots);
    } else {
      ApplyUpdate<UpdateRule::kAmsGrad>(step, constants, grad, value, slots);
    }
  }
};

Status CheckRowsIfNeeded(Execution& execution, bool has_kernels, const RowUpdate& update) {
  IndexArray rows = update.rows;
  const int64_t num_rows = update.variable.rows;
  if (update.segment_ids.present()) {
    return CheckEntriesIfNeeded(execution, has_kernels, {update.segment_ids, rows},
                                update.grads.rows, num_rows);
  }
  if (!execution.MustCheck(has_kernels)) return {};
  return execution.CheckOnHost({&rows}, [&] { return CheckInRange(rows, num_rows); });
}

SortedEntries GroupGradients(Execution& execution, const RowUpdate& update) {
  const int64_t count = update.rows.size, num_rows = update.variable.rows;
  if (update.segment_ids.present()) {
    return GroupByRow(execution, {update.segment_ids, update.rows, update.weights},
                      update.grads.rows, num_rows);
  }
  const RowKeys keys{Integers::Of(update.rows), num_rows, execution.Flag()};
  return Sort(execution, KeyEntries(execution, keys, Grouping::KeepingAll(count, num_rows)));
}

}  // namespace

Status GpuEngine::UpdateRows(const RowUpdate& update) {
  const Matrix& variable = update.variable;
  SEGOPS_TRY(CheckReduction({}, variable.dtype, update.weights.element_size));
  const bool has_kernels = !update.grads.empty() && update.rows.size > 0;
  SEGOPS_TRY(CheckRowsIfNeeded(execution_, has_kernels, update));
  if (!has_kernels) return {};
  const SortedEntries sorted = GroupGradients(execution_, update);

  const TableRows grads(execution_, {update.grads});
  int alignment = CommonAlignment(grads.alignment(), variable.data);
  for (int s = 0; s < SlotCount(update.rule); ++s) {
    alignment = CommonAlignment(alignment, update.slots[s].data);
  }
  VisitVector(variable.dtype, alignment, [&](auto format, auto width) {
    using Format = decltype(format);
    using T = typename Format::Compute;
    const auto& [epsilon, first_rate, second_rate] = update.constants;
    const UpdateRow<Format> sink{
        update.rule,
        static_cast<const T*>(update.step_size),
        {static_cast<T>(epsilon), static_cast<T>(first_rate), static_cast<T>(second_rate)},
        {variable.data, update.slots[0].data, update.slots[1].data, update.slots[2].data},
        variable.row_bytes(),
        execution_.Flag()};
    // The sink is compiled once for each entry in flight, and has loads of its own.
    FoldRuns<Fold::kAdd>(execution_, sorted, variable.cols,
                         FloatRows<Format, decltype(width)::value, 2>{grads}, sink);
  });
  return {};
}

}  // namespace segops::gpu
