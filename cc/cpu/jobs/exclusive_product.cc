#include <array>
#include <cmath>
#include <complex>
#include <cstring>

#include "cc/core/checks.h"
#include "cc/core/jet.h"
#include "cc/cpu/engine.h"
#include "cc/cpu/grouping/grouping.h"
#include "cc/cpu/jobs/segment_reduce.h"
#include "cc/cpu/reduce/map_entries.h"
#include "cc/cpu/runtime/ranges.h"

namespace segops {
namespace {

// Multiplies the product of the rows before each row by the product of those after it.
template <class T, class Wide, int kDirections>
Status MultiplyOthers(CpuContext& context, const SegmentPlan& plan, const ConstMatrix& data,
                      Span<const ConstMatrix> directions, Matrix out) {
  using Number = Jet<Wide, kDirections>;
  Buffer<Number> before;
  SEGOPS_TRY(before.Allocate(context, plan.num_entries()));

  const auto load = [&](int64_t row, int64_t col) {
    Number number = {Wide(data.row_as<T>(row)[col])};
    for (int d = 0; d < kDirections; ++d) number[1 << d] = directions[d].row_as<T>(row)[col];
    return number;
  };
  const int64_t entry_cost = data.cols * kEntryOverhead;
  return ForEachSegmentRange(context, plan.offsets, entry_cost, [&](int64_t first, int64_t last) {
    for (int64_t segment = first; segment < last; ++segment) {
      const int64_t begin = plan.offsets[segment], end = plan.offsets[segment + 1];
      for (int64_t col = 0; col < data.cols && begin < end; ++col) {
        Number product = {Wide(1)};
        for (int64_t i = begin; i < end; ++i) {
          before[i] = product;
          product = Multiply(product, load(plan.row(i), col));
        }
        product = {Wide(1)};
        for (int64_t i = end - 1; i >= begin; --i) {
          const int64_t row = plan.row(i);
          out.row_as<T>(row)[col] = static_cast<T>(Multiply(before[i], product).back());
          product = Multiply(product, load(row, col));
        }
      }
    }
    return Status();
  });
}

// Divides each segment's product by each of its entries, which needs no sort. Sets `divided` unless
// some product is 0, tiny, infinite or NaN, and so has lost the other entries.
template <class T>
Status DivideProducts(CpuContext& context, const Keys& keys, const ConstMatrix& data, Matrix out,
                      bool* divided) {
  Buffer<T> products;
  SEGOPS_TRY(products.Allocate(context, keys.limit(), data.cols));
  const Reduction product{Combiner::kProd, EmptyValue::Neutral(Combiner::kProd, data.dtype)};
  SEGOPS_TRY(
      ReduceByKey(context, keys, {}, {}, product, {data},
                  {data.dtype, reinterpret_cast<char*>(products.data()), keys.limit(), data.cols}));
  *divided = std::all_of(products.data(), products.data() + products.size(),
                         [](T value) { return std::isnormal(value); });
  if (!*divided) return {};
  return MapEntries(context, keys, products.data(), out,
                    [x = data.row_as<T>(0)](int64_t i, T all) { return all / x[i]; });
}

template <class T, class Wide>
auto ForDirections(int64_t count) {
  constexpr std::array kernels = {&MultiplyOthers<T, Wide, 0>, &MultiplyOthers<T, Wide, 1>,
                                  &MultiplyOthers<T, Wide, 2>, &MultiplyOthers<T, Wide, 3>};
  static_assert(kernels.size() == kMaxDirections + 1);
  return kernels[count];
}

}  // namespace

Status CpuEngine::ExclusiveProduct(const IndexArray& segment_ids, int64_t num_segments,
                                   const ConstMatrix& data, Span<const ConstMatrix> directions,
                                   Matrix out) {
  const int64_t count = directions.size();
  SEGOPS_TRY(CheckDirections(count));
  const auto check = [&] { return CheckEntries({segment_ids}, num_segments, data.rows); };
  if (out.empty()) return check();
  const ArrayKeys keys(context_.isa(), segment_ids, num_segments);
  if (count == 0 && IsFloat(data.dtype) && num_segments > 0 && num_segments <= data.rows) {
    const auto divide =
        data.dtype == DType::kFloat64 ? &DivideProducts<double> : &DivideProducts<float>;
    bool divided = false;
    SEGOPS_TRY(Explain(divide(context_, keys, data, out, &divided), check));
    if (divided) return {};
  }

  OwnedPlan plan;
  Buffer<int64_t> segments;
  SEGOPS_TRY(Explain(GroupDistinct(context_, keys, &plan, &segments), check));
  if (plan.num_entries() < data.rows) std::memset(out.data, 0, out.rows * out.row_bytes());

  using Complex = std::complex<double>;
  const auto multiply = data.dtype == DType::kFloat32   ? ForDirections<float, double>(count)
                        : data.dtype == DType::kFloat64 ? ForDirections<double, double>(count)
                        : data.dtype == DType::kComplex64
                            ? ForDirections<std::complex<float>, Complex>(count)
                            : ForDirections<Complex, Complex>(count);
  return multiply(context_, plan, data, directions, out);
}

}  // namespace segops
