#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/cpu/simd/update_rows.cc"
#include "hwy/foreach_target.h"

#include "cc/core/engine.h"
#include "cc/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace segops::HWY_NAMESPACE {

// A plain loop, so that the compiler vectorises the rule that all devices share.
template <class T, UpdateRule kRule>
void UpdateDistinctRows(const RowUpdate& update, const int64_t* rows, int64_t first_grad,
                        int64_t count) {
  using Compute = ComputeT<T>;
  constexpr int kSlots = SlotCount(kRule);
  const Compute step_size = *static_cast<const Compute*>(update.step_size);
  const UpdateConstants<Compute> constants{Compute(update.constants.epsilon),
                                           Compute(update.constants.first_rate),
                                           Compute(update.constants.second_rate)};
  const int64_t cols = update.variable.cols, row_bytes = cols * sizeof(T);
  const int64_t distance = PrefetchDistance(row_bytes * (1 + kSlots));
  T* arrays[1 + kSlots] = {update.variable.row_as<T>(0)};
  for (int s = 0; s < kSlots; ++s) arrays[1 + s] = update.slots[s].row_as<T>(0);

  const T* grad = update.grads.row_as<T>(first_grad);
  for (int64_t i = -std::min(distance, count); i < count; ++i) {
    if (const int64_t ahead = i + std::min(distance, count); ahead < count) {
      for (T* array : arrays) {
        PrefetchRow(reinterpret_cast<const char*>(array + rows[ahead] * cols), row_bytes);
      }
    }
    if (i < 0) continue;
    const int64_t start = rows[i] * cols;
#pragma GCC ivdep
    for (int64_t col = 0; col < cols; ++col) {
      Compute state[1 + kSlots];
      HWY_UNROLL(4)
      for (int s = 0; s <= kSlots; ++s) {
        state[s] = hwy::ConvertScalarTo<Compute>(arrays[s][start + col]);
      }
      ApplyUpdate<kRule>(step_size, constants, hwy::ConvertScalarTo<Compute>(grad[col]), state[0],
                         state + 1);
      HWY_UNROLL(4)
      for (int s = 0; s <= kSlots; ++s) arrays[s][start + col] = hwy::ConvertScalarTo<T>(state[s]);
    }
    grad += cols;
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
