#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/cpu/simd/update_rows.cc"
#include "hwy/foreach_target.h"

#include <array>

#include "cc/core/engine.h"
#include "cc/core/random_rounding.h"
#include "cc/cpu/copy_slices.h"
#include "cc/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace segops::HWY_NAMESPACE {

// A plain loop, so that the compiler vectorises the rule that all devices share. `state` holds the
// variable's elements and then each slot's.
template <class Compute, UpdateRule kRule>
HWY_INLINE void UpdateElements(const RowUpdate& update, const Compute* grad, int64_t count,
                               const std::array<Compute*, 1 + SlotCount(kRule)> state) {
  const Compute step_size = *static_cast<const Compute*>(update.step_size);
  const UpdateConstants<Compute> constants{Compute(update.constants.epsilon),
                                           Compute(update.constants.first_rate),
                                           Compute(update.constants.second_rate)};
#pragma GCC ivdep
  for (int64_t i = 0; i < count; ++i) {
    Compute own[1 + SlotCount(kRule)];
    HWY_UNROLL(4)
    for (size_t s = 0; s < state.size(); ++s) own[s] = state[s][i];
    ApplyUpdate<kRule>(step_size, constants, grad[i], own[0], own + 1);
    HWY_UNROLL(4)
    for (size_t s = 0; s < state.size(); ++s) state[s][i] = own[s];
  }
}

const Matrix& StateArray(const RowUpdate& update, int64_t index) {
  return index == 0 ? update.variable : update.slots[index - 1];
}

template <UpdateRule kRule>
using State = std::array<char*, 1 + SlotCount(kRule)>;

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
template <class T, UpdateRule kRule>
HWY_INLINE void UpdateRun(const RowUpdate& update, const int64_t* rows, const T* grad,
                          int64_t count, const State<kRule>& state) {
  using Compute = ComputeT<T>;
  std::array<Compute*, 1 + SlotCount(kRule)> wide;
  if constexpr (std::is_same_v<T, Compute>) {
    for (size_t s = 0; s < wide.size(); ++s) wide[s] = reinterpret_cast<T*>(state[s]);
    UpdateElements<T, kRule>(update, grad, count, wide);
  } else {
    constexpr int64_t kPiece = 256;
    alignas(64) Compute room[2 + SlotCount(kRule)][kPiece];
    const size_t num_halves = update.slots[0].dtype == update.variable.dtype ? wide.size() : 1;
    for (int64_t begin = 0; begin < count; begin += kPiece) {
      const int64_t size = std::min(kPiece, count - begin);
      const auto halves = [&](size_t s) { return reinterpret_cast<T*>(state[s]) + begin; };
      ConvertFloats(grad + begin, size, room[0]);
      for (size_t s = 0; s < wide.size(); ++s) {
        wide[s] = s < num_halves ? room[1 + s] : reinterpret_cast<Compute*>(state[s]) + begin;
        if (s < num_halves) ConvertFloats(halves(s), size, wide[s]);
      }
      UpdateElements<Compute, kRule>(update, room[0], size, wide);
      if (update.rounding_seed) {
        alignas(64) uint32_t positions[kPiece];
        ListPositions(rows, update.variable.cols, begin, size, positions);
        RoundElements<T>(wide[0], positions, size, *update.rounding_seed);
      }
      for (size_t s = 0; s < num_halves; ++s) ConvertFloats(wide[s], size, halves(s));
    }
  }
}

// A constant, but for a half type, whose slots may be wider.
template <class T>
HWY_INLINE int64_t ElementBytes(const RowUpdate& update, size_t index) {
  return std::is_same_v<T, ComputeT<T>> ? sizeof(T) : SizeOf(StateArray(update, index).dtype);
}

// Rows of a few vectors would spend their time starting loops, so many are copied into one run.
template <class T, UpdateRule kRule>
void UpdateNarrowRows(const RowUpdate& update, const int64_t* rows, const T* grad, int64_t count) {
  constexpr int64_t kRunBytes = 4 << 10;
  const int64_t cols = update.variable.cols, step = kRunBytes / sizeof(ComputeT<T>) / cols;
  alignas(64) char room[1 + SlotCount(kRule)][kRunBytes];
  State<kRule> state;
  for (int64_t begin = 0; begin < count; begin += step) {
    const int64_t size = std::min(step, count - begin);
    for (size_t s = 0; s < state.size(); ++s) {
      const int64_t row_bytes = cols * ElementBytes<T>(update, s);
      SliceCopierFor(row_bytes, update.variable.rows)(StateArray(update, s).data, rows + begin,
                                                      size, row_bytes, state[s] = room[s]);
    }
    UpdateRun<T, kRule>(update, rows + begin, grad + begin * cols, size * cols, state);
    for (size_t s = 0; s < state.size(); ++s) {
      const int64_t row_bytes = cols * ElementBytes<T>(update, s);
      SlicePlacerFor(row_bytes)(room[s], rows + begin, size, row_bytes, StateArray(update, s).data);
    }
  }
}

template <class T, UpdateRule kRule>
void UpdateDistinctRows(const RowUpdate& shared_update, const int64_t* rows, int64_t first_grad,
                        int64_t count) {
  const RowUpdate update = shared_update;  // A copy that stores cannot alias.
  const int64_t cols = update.variable.cols, row_bytes = cols * sizeof(T);
  const T* grad = update.grads.row_as<T>(first_grad);
  const bool whole_vectors = std::is_same_v<T, ComputeT<T>> && cols % 8 == 0;
  if (row_bytes < (whole_vectors ? 1 : 2) * kCacheLine) {
    return UpdateNarrowRows<T, kRule>(update, rows, grad, count);
  }
  State<kRule> state;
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
    UpdateRun<T, kRule>(update, rows + i, grad + i * cols, cols, state);
  }
}

UpdateKernel ChooseUpdate(DType dtype, UpdateRule rule) {
  return VisitFloat(dtype, [&](auto type) {
    using T = typename decltype(type)::Type;
    constexpr UpdateKernel kKernels[] = {
        &UpdateDistinctRows<T, UpdateRule::kSgd>, &UpdateDistinctRows<T, UpdateRule::kAdagrad>,
        &UpdateDistinctRows<T, UpdateRule::kAdam>, &UpdateDistinctRows<T, UpdateRule::kAmsGrad>};
    return kKernels[static_cast<int>(rule)];
  });
}

}  // namespace segops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace segops {

UpdateKernel UpdateKernelFor(Isa isa, DType dtype, UpdateRule rule) {
  return SEGOPS_FOR_ISA(isa, ChooseUpdate)(dtype, rule);
}

}  // namespace segops
#endif
