// An optimizer's step is a fold of gradients by row, whose sink updates the row.
#include "cc/core/random_rounding.h"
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

template <class Format, class SlotFormat>
struct UpdateRow {
  using T = typename Format::Compute;

  UpdateRule rule;
  const T* step_size;
  UpdateConstants<T> constants;
  char* variable;
  char* slots[kMaxSlots];
  int64_t cols;
  bool rounds_at_random;
  uint32_t rounding_seed;
  const int* flag;  // Final before the fold begins, since grouping has seen every row.

  template <class Value, int kWidth>
  SEGOPS_DEVICE void operator()(int64_t col, const Value (&grads)[kWidth],
                                const Tally& tally) const {
    using Lane = Vector<Format, kWidth>;
    using SlotLane = Vector<SlotFormat, kWidth>;
    if (*flag != 0) return;
    const int64_t position = tally.key * cols + col;
    const typename Lane::Raw loaded = Lane::Load(variable, position);
    typename SlotLane::Raw loaded_slots[kMaxSlots] = {};
    SEGOPS_UNROLL
    for (int s = 0; s < kMaxSlots; ++s) {
      if (s < SlotCount(rule)) loaded_slots[s] = SlotLane::Load(slots[s], position);
    }
    const T step = *step_size;
    T updated[kWidth], updated_slots[kMaxSlots][kWidth];
    SEGOPS_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      T value = Lane::Get(loaded, i), cell[kMaxSlots];
      SEGOPS_UNROLL
      for (int s = 0; s < kMaxSlots; ++s) cell[s] = SlotLane::Get(loaded_slots[s], i);
      Step(step, grads[i], value, cell);
      updated[i] = Round(value, position + i);
      SEGOPS_UNROLL
      for (int s = 0; s < kMaxSlots; ++s) updated_slots[s][i] = cell[s];
    }
    Lane::Store(updated, variable, position);
    SEGOPS_UNROLL
    for (int s = 0; s < kMaxSlots; ++s) {
      if (s < SlotCount(rule)) SlotLane::Store(updated_slots[s], slots[s], position);
    }
  }

  SEGOPS_DEVICE T Round(T value, [[maybe_unused]] int64_t position) const {
    if constexpr (Format::kBytes == 2) {
      constexpr bool kIsBFloat16 = std::is_same_v<Format, HalfFloat<BFloat16Conversions>>;
      if (rounds_at_random) {
        value = BitCast<float>(
            RoundAtRandom<kIsBFloat16>(BitCast<uint32_t>(value), rounding_seed, position));
      }
    }
    return value;
  }

  SEGOPS_DEVICE void Step(T step, T grad, T& value, T* cell) const {
    if (rule == UpdateRule::kSgd) {
      ApplyUpdate<UpdateRule::kSgd>(step, constants, grad, value, cell);
    } else if (rule == UpdateRule::kAdagrad) {
      ApplyUpdate<UpdateRule::kAdagrad>(step, constants, grad, value, cell);
    } else if (rule == UpdateRule::kAdam) {
      ApplyUpdate<UpdateRule::kAdam>(step, constants, grad, value, cell);
    } else {
      ApplyUpdate<UpdateRule::kAmsGrad>(step, constants, grad, value, cell);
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

template <class Format, class SlotFormat, int kWidth>
void FoldIntoRows(Execution& execution, const SortedEntries& sorted, const TableRows& grads,
                  const RowUpdate& update) {
  using T = typename Format::Compute;
  const auto& [epsilon, first_rate, second_rate] = update.constants;
  const UpdateRow<Format, SlotFormat> sink{
      update.rule,
      static_cast<const T*>(update.step_size),
      {static_cast<T>(epsilon), static_cast<T>(first_rate), static_cast<T>(second_rate)},
      update.variable.data,
      {update.slots[0].data, update.slots[1].data, update.slots[2].data},
      update.variable.cols,
      update.rounding_seed.has_value(),
      update.rounding_seed.value_or(0),
      execution.Flag()};
  // The sink is compiled once for each entry in flight, and has loads of its own.
  FoldRuns<Fold::kAdd>(execution, sorted, update.variable.cols, FloatRows<Format, kWidth, 2>{grads},
                       sink);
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
    using Wide = NativeFloat<typename Format::Compute>;
    constexpr int kWidth = decltype(width)::value;
    if (SlotCount(update.rule) > 0 && update.slots[0].dtype == variable.dtype) {
      FoldIntoRows<Format, Format, kWidth>(execution_, sorted, grads, update);
    } else {
      // A vector of the slots is then as long as any other.
      constexpr int kWideWidth = std::min<int>(kWidth, kVectorBytes / Wide::kBytes);
      FoldIntoRows<Format, Wide, kWideWidth>(execution_, sorted, grads, update);
    }
  });
  return {};
}

}  // namespace segops::gpu
