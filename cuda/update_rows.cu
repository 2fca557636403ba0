// An optimizer's step is a fold of gradients by row, whose sink updates the row.
#include "cc/core/random_rounding.h"
#include "cuda/engine.h"
#include "cuda/float_rows.h"
#include "cuda/grouping.h"
#include "cuda/reduce.h"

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

// A Step whose sizes are still in the device's memory.
template <class T>
struct PendingStep {
  explicit PendingStep(const RowUpdate& update)
      : rule(update.rule), sizes(static_cast<const T*>(update.step_sizes)) {
    std::copy(update.constants.begin(), update.constants.end(), step.constants);
  }

  SEGOPS_DEVICE Step<T> Load() const {
    Step<T> loaded = step;
    SEGOPS_UNROLL
    for (int i = 0; i < kMaxStepSizes; ++i) {
      if (i < rule.step_sizes) loaded.sizes[i] = sizes[i];
    }
    return loaded;
  }

  UpdateRule rule;
  const T* sizes;
  Step<T> step = {};
};

// One kernel serves every rule, since the fold around it is slow to compile.
template <class Format, class SlotFormat>
struct UpdateRow {
  using T = typename Format::Compute;

  PendingStep<T> pending;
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
      if (s < pending.rule.slots) loaded_slots[s] = SlotLane::Load(slots[s], position);
    }
    const Step<T> step = pending.Load();
    T updated[kWidth], updated_slots[kMaxSlots][kWidth];
    SEGOPS_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      T value = Lane::Get(loaded, i), cell[kMaxSlots];
      SEGOPS_UNROLL
      for (int s = 0; s < kMaxSlots; ++s) cell[s] = SlotLane::Get(loaded_slots[s], i);
      UpdateRules::Visit(pending.rule.index, [&](auto rule) {
        decltype(rule)::Apply(step, static_cast<T>(grads[i]), value, cell);
      });
      updated[i] = Round(value, position + i);
      SEGOPS_UNROLL
      for (int s = 0; s < kMaxSlots; ++s) updated_slots[s][i] = cell[s];
    }
    Lane::Store(updated, variable, position);
    SEGOPS_UNROLL
    for (int s = 0; s < kMaxSlots; ++s) {
      if (s < pending.rule.slots) SlotLane::Store(updated_slots[s], slots[s], position);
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
};

// A thread for each distinct row: updates its slot, and scales its summed gradient in place.
template <class Format>
struct ApplyToRow {
  using T = typename Format::Compute;
  using Element = Vector<Format, 1>;

  PendingStep<T> pending;
  Integers rows;
  char* sums;
  int64_t cols;
  T* slot;

  SEGOPS_DEVICE void operator()(int64_t i) const {
    const auto at = [&](int64_t col) {
      return Element::Get(Element::Load(sums, i * cols + col), 0);
    };
    T squares = 0, factor = 1;
    for (int64_t col = 0; col < cols; ++col) squares += at(col) * at(col);
    UpdateRules::Visit(pending.rule.index, [&](auto rule) {
      factor = decltype(rule)::ApplyToRow(pending.Load(), squares / cols, slot[rows[i]]);
    });
    for (int64_t col = 0; col < cols; ++col) {
      const T scaled[] = {at(col) * factor};
      Element::Store(scaled, sums, i * cols + col);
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

// A fold's threads each see a few columns, so whole rows are summed first. Leaves `sorted` with one
// entry for each distinct row, whose gradient is in `grads`.
Status ApplyToRows(Execution& execution, const RowUpdate& update, SortedEntries* sorted,
                   ConstMatrix* grads) {
  SortedEntries ranked = Rank(execution, *sorted);
  SEGOPS_TRY(CountRanks(execution, *sorted, &ranked));
  const int64_t count = ranked.num_keys;
  const Integers rows{execution.Scratch<int64_t>(count), sizeof(int64_t)};
  const Matrix sums{grads->dtype, static_cast<char*>(execution.Scratch(count, grads->row_bytes())),
                    count, grads->cols};
  WriteDistinctKeys(execution, *sorted, ranked, rows);
  if (count > 0) ReduceRuns(execution, ranked, {}, {*grads}, sums);
  VisitFormat(sums.dtype, [&](auto format) {
    using T = typename decltype(format)::Compute;
    execution.Launch(
        count, ApplyToRow<decltype(format)>{PendingStep<T>(update), rows, sums.data, sums.cols,
                                            static_cast<T*>(update.row_slot)});
  });
  *sorted = {count, rows, update.variable.rows, {}, count};
  *grads = sums.view();
  return {};
}

template <class Format, class SlotFormat, int kWidth>
void FoldIntoRows(Execution& execution, const SortedEntries& sorted, const TableRows& grads,
                  const RowUpdate& update) {
  using T = typename Format::Compute;
  const UpdateRow<Format, SlotFormat> sink{
      PendingStep<T>(update),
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
  SortedEntries sorted = GroupGradients(execution_, update);
  ConstMatrix terms = update.grads;
  if (update.rule.has_row_slot) SEGOPS_TRY(ApplyToRows(execution_, update, &sorted, &terms));
  if (sorted.count == 0) return {};

  const TableRows grads(execution_, {terms});
  int alignment = CommonAlignment(grads.alignment(), variable.data);
  for (int s = 0; s < update.rule.slots; ++s) {
    alignment = CommonAlignment(alignment, update.slots[s].data);
  }
  VisitVector(variable.dtype, alignment, [&](auto format, auto width) {
    using Format = decltype(format);
    using Wide = NativeFloat<typename Format::Compute>;
    constexpr int kWidth = decltype(width)::value;
    if (update.rule.slots > 0 && update.slots[0].dtype == variable.dtype) {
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
