#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "cc/cpu/simd/convert.cc"
#include "hwy/foreach_target.h"

#include "cc/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace segops::HWY_NAMESPACE {

template <class From, class To>
void ConvertAs(const void* from, int64_t count, void* to) {
  ConvertFloats(static_cast<const From*>(from), count, static_cast<To*>(to));
}

ConvertKernel ChooseConvert(DType from, DType to) {
  if (from == DType::kFloat16) return &ConvertAs<hwy::float16_t, float>;
  if (from == DType::kBFloat16) return &ConvertAs<hwy::bfloat16_t, float>;
  if (to == DType::kFloat16) return &ConvertAs<float, hwy::float16_t>;
  return &ConvertAs<float, hwy::bfloat16_t>;
}

}  // namespace segops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace segops {

ConvertKernel ConvertKernelFor(Isa isa, DType from, DType to) {
  return SEGOPS_FOR_ISA(isa, ChooseConvert)(from, to);
}

}  // namespace segops
#endif
