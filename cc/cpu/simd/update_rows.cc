#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/cpu/simd/update_rows.cc"
#include "hwy/foreach_target.h"

#include <array>

#include "cc/core/engine.h"
#include "cc/core/random_rounding.h"
#include "cc/cpu/jobs/copy_slices.h"
#include "cc/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace segops::HWY_NAMESPACE {

template <class Compute>
Step<Compute> StepOf(const UpdateTarget& update) {
  Step<Compute> step = {};
  std::copy_n(static_cast<const Compute*>(update.step_sizes), update.rule.step_sizes, step.sizes);
  std::copy(update.constants.begin(), update.constants.end(), step.constants);
  return step;
}

// A plain loop, so that the compiler vectorises the rule that all devices share. `state` holds the
// variable's elements and then each slot's.
template <class Compute, class Rule>
HWY_INLINE void UpdateElements(const Step<Compute> step, const Compute* grad, int64_t count,
                               const std::array<Compute*, 1 + Rule::kSlots> state) {
#pragma GCC ivdep
  for (int64_t i = 0; i < count; ++i) {
    Compute own[1 + Rule::kSlots];
    HWY_UNROLL(4)
    for (size_t s = 0; s < state.size(); ++s) own[s] = state[s][i];
    Rule::Apply(step, grad[i], own[0], own + 1);
    HWY_UNROLL(4)
    for (size_t s = 0; s < state.size(); ++s) state[s][i] = own[s];
  }
}

const Matrix& StateArray(const UpdateTarget& update, int64_t index) {
  return index == 0 ? update.variable : update.slots[index - 1];
}

template <class Rule>
using State = std::array<char*, 1 + Rule::kSlots>;

template <class T>
HWY_INLINE void RoundElements(float* values, const uint32_t* positions, int64_t count,
                              uint32_t seed) {
  for (int64_t i = 0; i < count; ++i) {
    values[i] = hwy::BitCastScalar<float>(RoundAtRandom<std::is_same_v<T, hwy::bfloat16_t>>(
        hwy::BitCastScalar<uint32_t>(values[i]), seed, positions[i]));
  }
}

// The positions in the variable of `count` elements of `rows`, from their element `first` on.
HWY_INLINE void ListPositions(const int64_t* rows, int64_t cols, int64_t first, int64_t count,
                              uint32_t* positions) {
  rows += first / cols;
  for (int64_t col = first % cols; count > 0; col = 0) {
    const uint32_t start = *rows++ * cols + col, size = std::min(cols - col, count);
    for (uint32_t i = 0; i < size; ++i) positions[i] = start + i;
    positions += size;
    count -= size;
  }
}

// Updates `count` elements that make up whole `rows`, a piece at a time if they need converting.
template <class T, class Rule>
HWY_INLINE void UpdateRun(const UpdateTarget& update, const Step<ComputeT<T>>& step,
                          const int64_t* rows, const T* grad, int64_t count,
                          const State<Rule>& state) {
  using Compute = ComputeT<T>;
  std::array<Compute*, 1 + Rule::kSlots> wide;
  if constexpr (std::is_same_v<T, Compute>) {
    for (size_t s = 0; s < wide.size(); ++s) wide[s] = reinterpret_cast<T*>(state[s]);
    UpdateElements<T, Rule>(step, grad, count, wide);
  } else {
    constexpr int64_t kPiece = 256;
    alignas(64) Compute room[2 + Rule::kSlots][kPiece];
    const size_t num_halves = update.slots[0].dtype == update.variable.dtype ? wide.size() : 1;
    for (int64_t begin = 0; begin < count; begin += kPiece) {
      const int64_t size = std::min(kPiece, count - begin);
      const auto halves = [&](size_t s) { return reinterpret_cast<T*>(state[s]) + begin; };
      ConvertFloats(grad + begin, size, room[0]);
      for (size_t s = 0; s < wide.size(); ++s) {
        wide[s] = s < num_halves ? room[1 + s] : reinterpret_cast<Compute*>(state[s]) + begin;
        if (s < num_halves) ConvertFloats(halves(s), size, wide[s]);
      }
      UpdateElements<Compute, Rule>(step, room[0], size, wide);
      if (update.rounding) {
        alignas(64) uint32_t positions[kPiece];
        ListPositions(rows, update.variable.cols, begin, size, positions);
        RoundElements<T>(wide[0], positions, size,
                         RoundingSeed(hwy::BitCastScalar<uint64_t>(update.rounding->number())));
      }
      for (size_t s = 0; s < num_halves; ++s) ConvertFloats(wide[s], size, halves(s));
    }
  }
}

// A constant, but for a half type, whose slots may be wider.
template <class T>
HWY_INLINE int64_t ElementBytes(const UpdateTarget& update, size_t index) {
  return std::is_same_v<T, ComputeT<T>> ? sizeof(T) : SizeOf(StateArray(update, index).dtype);
}

// Rows of a few vectors would spend their time starting loops, so many are copied into one run.
template <class T, class Rule>
void UpdateShortRows(const UpdateTarget& update, const int64_t* rows, const T* grad,
                     int64_t count) {
  constexpr int64_t kRunBytes = 4 << 10;
  const int64_t cols = update.variable.cols, run = kRunBytes / sizeof(ComputeT<T>) / cols;
  alignas(64) char room[1 + Rule::kSlots][kRunBytes];
  State<Rule> state;
  const auto step = StepOf<ComputeT<T>>(update);
  for (int64_t begin = 0; begin < count; begin += run) {
    const int64_t size = std::min(run, count - begin);
    for (size_t s = 0; s < state.size(); ++s) {
      const int64_t row_bytes = cols * ElementBytes<T>(update, s);
      SliceCopierFor(row_bytes, update.variable.rows)(
          StateArray(update, s).data, rows + begin, size, row_bytes, state[s] = room[s], row_bytes);
    }
    UpdateRun<T, Rule>(update, step, rows + begin, grad + begin * cols, size * cols, state);
    for (size_t s = 0; s < state.size(); ++s) {
      const int64_t row_bytes = cols * ElementBytes<T>(update, s);
      SlicePlacerFor(row_bytes)(room[s], rows + begin, size, row_bytes, StateArray(update, s).data);
    }
  }
}

template <class T, class Rule>
void UpdateDistinctRows(const UpdateTarget& shared_update, const int64_t* rows, const char* grads,
                        int64_t count) {
  const UpdateTarget update = shared_update;  // A copy that stores cannot alias.
  const int64_t cols = update.variable.cols, row_bytes = cols * sizeof(T);
  const T* grad = reinterpret_cast<const T*>(grads);
  const bool whole_vectors = std::is_same_v<T, ComputeT<T>> && cols % 8 == 0;
  if (row_bytes < (whole_vectors ? 1 : 2) * kCacheLine) {
    return UpdateShortRows<T, Rule>(update, rows, grad, count);
  }
  State<Rule> state;
  const auto step = StepOf<ComputeT<T>>(update);
  const auto row_of = [&](size_t s, int64_t i) {
    return StateArray(update, s).data + rows[i] * cols * ElementBytes<T>(update, s);
  };
  const int64_t distance = std::min(PrefetchDistance(row_bytes * state.size()), count);
  for (int64_t i = -distance; i < count; ++i) {
    for (size_t s = 0; i + distance < count && s < state.size(); ++s) {
      PrefetchRow(row_of(s, i + distance), cols * ElementBytes<T>(update, s));
    }
    if (i < 0) continue;
    for (size_t s = 0; s < state.size(); ++s) state[s] = row_of(s, i);
    UpdateRun<T, Rule>(update, step, rows + i, grad + i * cols, cols, state);
  }
}

// Calls visit(d, col) for vectors that cover `cols` columns once: full ones, then ever shorter.
template <class Compute, size_t kLanes = kFullLanes<Compute>, class Visitor>
HWY_INLINE void ForEachVector(int64_t col, int64_t cols, const Visitor& visit) {
  for (; col + int64_t{kLanes} <= cols; col += kLanes) visit(hn::CappedTag<Compute, kLanes>(), col);
  if constexpr (kLanes > 1) {
    if (col < cols) ForEachVector<Compute, kLanes / 2>(col, cols, visit);
  }
}

template <class T, class Rule>
void ApplyToRows(const UpdateTarget& update, DotKernel dot, const int64_t* rows, const char* grads,
                 int64_t count, char* scaled) {
  using Compute = ComputeT<T>;
  constexpr int64_t kRun = 64;  // Long enough to hide the slots' cache misses.
  const int64_t cols = update.variable.cols;
  const Step<Compute> step = StepOf<Compute>(update);
  auto* slot = static_cast<Compute*>(update.row_slot);
  for (int64_t begin = 0; begin < count; begin += kRun) {
    const int64_t size = std::min(kRun, count - begin);
    const char* addresses[kRun + kLookahead];
    Compute factors[kRun], own[kRun];
    for (int64_t i = 0; i < size + kLookahead; ++i) {
      addresses[i] = grads + std::min(begin + i, count - 1) * cols * sizeof(T);
    }
    for (int64_t i = 0; i < size; ++i) hwy::Prefetch(slot + rows[begin + i]);
    dot(addresses, addresses, size, cols, factors);
    for (int64_t i = 0; i < size; ++i) own[i] = slot[rows[begin + i]];
    for (int64_t i = 0; i < size; ++i)
      factors[i] = Rule::ApplyToRow(step, factors[i] / cols, own[i]);
    for (int64_t i = 0; i < size; ++i) {
      slot[rows[begin + i]] = own[i];
      const T* from = reinterpret_cast<const T*>(addresses[i]);
      T* to = reinterpret_cast<T*>(scaled) + (begin + i) * cols;
      ForEachVector<Compute>(0, cols, [&](auto d, int64_t col) HWY_ATTR {
        StoreAs(hn::Mul(LoadAs(d, from + col), hn::Set(d, factors[i])), d, to + col);
      });
    }
  }
}

UpdateKernels ChooseUpdate(DType dtype, const UpdateRule& chosen) {
  UpdateKernels kernels = {};
  VisitFloat(dtype, [&](auto type) {
    UpdateRules::Visit(chosen.index, [&](auto rule) {
      using T = typename decltype(type)::Type;
      using Rule = decltype(rule);
      kernels.apply = &UpdateDistinctRows<T, Rule>;
      if constexpr (Rule::kHasRowSlot) kernels.apply_to_rows = &ApplyToRows<T, Rule>;
    });
  });
  return kernels;
}

}  // namespace segops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace segops {

UpdateKernels UpdateKernelsFor(Isa isa, DType dtype, const UpdateRule& rule) {
  return SEGOPS_FOR_ISA(isa, ChooseUpdate)(dtype, rule);
}

}  // namespace segops
#endif
