// An optimizer's step is a fold of gradients by row, whose sink updates the row.
#include <map>

#include "cuda/float_rows.h"
#include "cuda/update_rows.h"

namespace segops::gpu {
namespace {

// One kernel serves every rule, since the fold around it is slow to compile.
template <class Format, class SlotFormat>
struct UpdateRow {
  using T = typename Format::Compute;
  static constexpr int kRegisters = kUsualRegisters;

  UpdateTarget target;
  Step<T> constants;  // The step's sizes are in the device's memory.
  const int* flag;

  template <class Terms>
  SEGOPS_DEVICE void operator()(const FoldJob<Terms>& job, const Run& run, int64_t first) const {
    if (*flag != 0) return;
    // A row slot needs all the row's squares first. A row of several slices is summed twice.
    const int64_t slices = job.takes_whole_rows ? job.slices : 1;
    const int64_t first_update = slices == 1 ? 0 : slices;
    T squares = 0, factor = 1;
    for (int64_t turn = 0; turn < first_update + slices; ++turn) {
      auto sum = FoldRun<Fold::kAdd>(job, run, first + turn - (turn < slices ? 0 : slices));
      if (job.takes_whole_rows && turn < slices) {
        SEGOPS_UNROLL
        for (T grad : sum.values.at) squares += grad * grad;
        if (turn == slices - 1) factor = ApplyToRow(job, run.key, squares);
      }
      if (turn >= first_update && run.key >= 0 && sum.slice.is_used) {
        ApplyToElements(sum.values.at, factor, run.key * job.cols + sum.slice.col);
      }
    }
  }

  SEGOPS_DEVICE Step<T> LoadStep() const {
    Step<T> step = constants;
    SEGOPS_UNROLL
    for (int i = 0; i < kMaxStepSizes; ++i) {
      if (i < target.rule.step_sizes) step.sizes[i] = static_cast<const T*>(target.step_sizes)[i];
    }
    return step;
  }

  // Updates the row's slot, and gives every lane the factor for the gradient.
  SEGOPS_DEVICE T ApplyToRow(const FoldInput& job, int64_t row, T own_squares) const {
    const LaneGroup group = job.sharing.group;
    const T mean_square = group.Sum(own_squares) / job.cols;
    T factor = 0;
    if (row >= 0 && group.lane() == 0) {
      UpdateRules::Visit(target.rule.index, [&](auto rule) {
        factor = rule.ApplyToRow(LoadStep(), mean_square, static_cast<T*>(target.row_slot)[row]);
      });
    }
    return __shfl_sync(kAllLanes, factor, 0, group.size());
  }

  template <int kWidth>
  SEGOPS_DEVICE void ApplyToElements(const T (&grads)[kWidth], T factor, int64_t position) const {
    using Lane = Vector<Format, kWidth>;
    using SlotLane = Vector<SlotFormat, kWidth>;
    const int num_slots = target.rule.slots;
    const typename Lane::Raw loaded = Lane::Load(target.variable.data, position);
    typename SlotLane::Raw loaded_slots[kMaxSlots] = {};
    SEGOPS_UNROLL
    for (int s = 0; s < kMaxSlots; ++s) {
      if (s < num_slots) loaded_slots[s] = SlotLane::Load(target.slots[s].data, position);
    }
    const Step<T> step = LoadStep();
    T values[kWidth], slots[kMaxSlots][kWidth];
    UpdateRules::Visit(target.rule.index, [&](auto rule) {
      SEGOPS_UNROLL
      for (int i = 0; i < kWidth; ++i) {
        T cell[kMaxSlots];
        SEGOPS_UNROLL
        for (int s = 0; s < kMaxSlots; ++s) cell[s] = SlotLane::Get(loaded_slots[s], i);
        values[i] = Lane::Get(loaded, i);
        rule.Apply(step, rule.kHasRowSlot ? AsStored(grads[i] * factor) : grads[i], values[i],
                   cell);
        SEGOPS_UNROLL
        for (int s = 0; s < kMaxSlots; ++s) slots[s][i] = cell[s];
      }
    });
    if constexpr (Format::kBytes == 2) {
      if (target.rounding) Round(values, position);
    }
    Lane::Store(values, target.variable.data, position);
    SEGOPS_UNROLL
    for (int s = 0; s < kMaxSlots; ++s) {
      if (s < num_slots) SlotLane::Store(slots[s], target.slots[s].data, position);
    }
  }

  // The CPU keeps a scaled gradient in the variable's type.
  static SEGOPS_DEVICE T AsStored(T value) {
    typename Vector<Format, 1>::Raw raw = {};
    Format::Put(raw.words, 0, value);
    return Format::Get(raw.words, 0);
  }

  template <int kWidth>
  SEGOPS_DEVICE void Round(float (&values)[kWidth], int64_t position) const {
    constexpr bool kIsBFloat16 = std::is_same_v<Format, HalfFloat<BFloat16Conversions>>;
    const uint32_t seed = RoundingSeed(BitCast<uint64_t>((*target.rounding).number()));
    SEGOPS_UNROLL
    for (int i = 0; i < kWidth; ++i) {
      values[i] = BitCast<float>(
          RoundAtRandom<kIsBFloat16>(BitCast<uint32_t>(values[i]), seed, position + i));
    }
  }
};

template <class Format, class SlotFormat, int kWidth>
void FoldIntoRows(Execution& execution, const std::vector<const SortedUpdate*>& updates,
                  const int* flag) {
  using Sink = UpdateRow<Format, SlotFormat>;
  std::vector<SinkJob<FloatRows<Format, kWidth>, Sink>> jobs;
  for (const SortedUpdate* update : updates) {
    const UpdateTarget& target = update->target;
    FoldInput input{update->entries, update->grads, target.variable.cols};
    input.takes_whole_rows = target.rule.has_row_slot;
    Sink sink{target, {}, flag};
    std::copy(target.constants.begin(), target.constants.end(), sink.constants.constants);
    jobs.push_back({{input, {}}, sink});
  }
  FoldRuns<Fold::kAdd, ByKeys>(execution, jobs);
}

}  // namespace

void UpdateSortedRows(Execution& execution, Span<const SortedUpdate> updates, const int* flag) {
  std::map<std::tuple<DType, bool, bool>, std::vector<const SortedUpdate*>> by_kernel;
  for (const SortedUpdate& update : updates) {
    const Matrix &variable = update.target.variable, *slots = update.target.slots;
    const int num_slots = update.target.rule.slots;
    int alignment = CommonAlignment(update.grads.alignment(), variable.data, variable.row_bytes());
    for (int s = 0; s < num_slots; ++s) alignment = CommonAlignment(alignment, slots[s].data);
    const bool has_narrow_slots = num_slots > 0 && SizeOf(slots[0].dtype) == 2;
    by_kernel[{variable.dtype, alignment == kVectorBytes, has_narrow_slots}].push_back(&update);
  }
  for (const auto& group : by_kernel) {
    const auto [dtype, is_aligned, narrow] = group.first;
    VisitVector(
        dtype, is_aligned ? kVectorBytes : 1, [&, narrow = narrow](auto format, auto width) {
          using Format = decltype(format);
          using Wide = NativeFloat<typename Format::Compute>;
          // A vector of the compute type, so that three slots fit the registers.
          constexpr int kWidth = std::min<int>(decltype(width)::value, kVectorBytes / Wide::kBytes);
          if (narrow) return FoldIntoRows<Format, Format, kWidth>(execution, group.second, flag);
          FoldIntoRows<Format, Wide, kWidth>(execution, group.second, flag);
        });
  }
}

}  // namespace segops::gpu
