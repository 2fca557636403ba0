#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/cpu/simd/update_rows.cc"
#include "hwy/foreach_target.h"

#include <array>

#include "cc/core/engine.h"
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

// Updates a run of elements of any float type, a piece at a time if they need converting.
template <class T, UpdateRule kRule>
HWY_INLINE void UpdateRun(const RowUpdate& update, const T* grad, int64_t count,
                          const std::array<T*, 1 + SlotCount(kRule)>& state) {
  using Compute = ComputeT<T>;
  if constexpr (std::is_same_v<T, Compute>) {
    UpdateElements<T, kRule>(update, grad, count, state);
  } else {
    constexpr int64_t kPiece = 256;
    alignas(64) Compute room[2 + SlotCount(kRule)][kPiece];
    std::array<Compute*, 1 + SlotCount(kRule)> wide;
    for (int64_t begin = 0; begin < count; begin += kPiece) {
      const int64_t size = std::min(kPiece, count - begin);
      ConvertFloats(grad + begin, size, room[0]);
      for (size_t s = 0; s < wide.size(); ++s) {
        ConvertFloats(state[s] + begin, size, wide[s] = room[1 + s]);
      }
      UpdateElements<Compute, kRule>(update, room[0], size, wide);
      for (size_t s = 0; s < wide.size(); ++s) ConvertFloats(wide[s], size, state[s] + begin);
    }
  }
}

// Rows of a few vectors would spend their time starting loops, so many are copied into one run.
template <class T, UpdateRule kRule>
void UpdateNarrowRows(const RowUpdate& update, const int64_t* rows, const T* grad, int64_t count) {
  constexpr int64_t kRunBytes = 4 << 10;
  const int64_t cols = update.variable.cols, row_bytes = cols * sizeof(T);
  const SliceCopier gather = SliceCopierFor(row_bytes, update.variable.rows);
  const SlicePlacer place = SlicePlacerFor(row_bytes);
  alignas(64) char room[1 + SlotCount(kRule)][kRunBytes];
  std::array<T*, 1 + SlotCount(kRule)> state;
  for (int64_t begin = 0, step = kRunBytes / row_bytes; begin < count; begin += step) {
    const int64_t size = std::min(step, count - begin);
    for (size_t s = 0; s < state.size(); ++s) {
      gather(StateArray(update, s).data, rows + begin, size, row_bytes, room[s]);
      state[s] = reinterpret_cast<T*>(room[s]);
    }
    UpdateRun<T, kRule>(update, grad + begin * cols, size * cols, state);
    for (size_t s = 0; s < state.size(); ++s) {
      place(room[s], rows + begin, size, row_bytes, StateArray(update, s).data);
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
  std::array<T*, 1 + SlotCount(kRule)> state;
  const int64_t distance = std::min(PrefetchDistance(row_bytes * state.size()), count);
  for (int64_t i = -distance; i < count; ++i) {
    for (size_t s = 0; i + distance < count && s < state.size(); ++s) {
      PrefetchRow(StateArray(update, s).data + rows[i + distance] * row_bytes, row_bytes);
    }
    if (i < 0) continue;
    for (size_t s = 0; s < state.size(); ++s) {
      state[s] = reinterpret_cast<T*>(StateArray(update, s).data) + rows[i] * cols;
    }
    UpdateRun<T, kRule>(update, grad + i * cols, cols, state);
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
