// How the reduce kernel reads a row of each encoding.

#if defined(SEGOPS_SIMD_ROW_LOADERS_INL_H_) == defined(HWY_TARGET_TOGGLE)
#ifdef SEGOPS_SIMD_ROW_LOADERS_INL_H_
#undef SEGOPS_SIMD_ROW_LOADERS_INL_H_
#else
#define SEGOPS_SIMD_ROW_LOADERS_INL_H_
#endif

#include "cc/cpu/simd/vectors-inl.h"

HWY_BEFORE_NAMESPACE();
namespace segops::HWY_NAMESPACE {

// A loader is made for each row and tile, and may keep what it reads then, such as a row's scale.
template <class T>
class PlainLoader {
 public:
  using Value = T;

  // Where a column starts in a row, for prefetching.
  static constexpr int64_t ByteOf(int64_t col) { return col * sizeof(T); }

  PlainLoader(const char* row, int64_t first_col)
      : tile_(reinterpret_cast<const T*>(row) + first_col) {}

  // The columns from first_col + offset on, in the compute type.
  template <class D>
  HWY_INLINE hn::Vec<D> Load(D d, int64_t offset) const {
    return LoadAs(d, tile_ + offset);
  }

 private:
  const T* tile_;
};

// Calls `visit` with a TypeTag of the loader for rows of floats.
template <class Visitor>
decltype(auto) VisitFloatLoader(Encoding encoding, DType dtype, Visitor&& visit) {
  switch (encoding) {
    case Encoding::kPlain:
      break;
  }
  return VisitFloat(dtype, [&](auto type) {
    return visit(TypeTag<PlainLoader<typename decltype(type)::Type>>());
  });
}

}  // namespace segops::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#endif
