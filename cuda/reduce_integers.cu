// Integers of every type accumulate in 128 bits: exact for a mean, and one kernel per fold.
#include "cuda/fold.h"
#include "cuda/reduce.h"

namespace segops::gpu {
namespace {

// `Wide` is unsigned where overflow must wrap.
template <class Wide>
struct IntegerRows : TableRows {
  using Value = Wide;
  using Raw = uint64_t;
  static constexpr int kWidth = 1, kBatch = 4;

  int element_size;
  bool is_signed;

  SEGOPS_DEVICE Raw Load(int64_t, int64_t, const char* row, int64_t col) const {
    if (element_size == 4) return reinterpret_cast<const uint32_t*>(row)[col];
    if (element_size == 8) return reinterpret_cast<const uint64_t*>(row)[col];
    if (element_size == 2) return reinterpret_cast<const uint16_t*>(row)[col];
    return reinterpret_cast<const uint8_t*>(row)[col];
  }

  SEGOPS_DEVICE Wide Get(Raw raw, int) const {
    const int unused = 64 - 8 * element_size;
    if (is_signed) return static_cast<Wide>(static_cast<int64_t>(raw << unused) >> unused);
    return raw;
  }
};

template <Fold kFold>
struct StoreIntegers {
  char* out;
  int64_t cols;
  int element_size;
  bool divides;
  bool gives_floats;

  template <class Wide>
  SEGOPS_DEVICE void operator()(int64_t col, const Wide (&values)[1], const Tally& tally) const {
    auto result = static_cast<__int128_t>(values[0]);
    const int64_t cell = tally.key * cols + col;
    if (kFold == Fold::kAdd && gives_floats) {
      const double mean = static_cast<double>(result) / tally.count;
      if (element_size == 8) reinterpret_cast<double*>(out)[cell] = mean;
      if (element_size == 4) reinterpret_cast<float*>(out)[cell] = static_cast<float>(mean);
      return;
    }
    if (kFold == Fold::kAdd && divides) result /= tally.count;
    if (element_size == 1) {
      out[cell] = static_cast<char>(result);
    } else {
      Integers{out, element_size}.Set(cell, static_cast<int64_t>(result));
    }
  }
};

}  // namespace

void ReduceIntegerRuns(Execution& execution, const SortedEntries& entries, Combiner combiner,
                       const Table& table, Matrix out) {
  const int element_size = SizeOf(table.dtype);
  const TableRows rows(execution, table);
  VisitFold(FoldOf(combiner), [&](auto fold) {
    constexpr Fold kFold = decltype(fold)::value;
    constexpr bool kCompares = kFold == Fold::kMax || kFold == Fold::kMin;
    using Terms = IntegerRows<std::conditional_t<kCompares, __int128_t, __uint128_t>>;
    FoldRuns<kFold>(execution, entries, out.cols,
                    Terms{rows, element_size, table.dtype <= DType::kInt64},
                    StoreIntegers<kFold>{out.data, out.cols, static_cast<int>(SizeOf(out.dtype)),
                                         Divides(combiner), IsFloat(out.dtype)});
  });
}

}  // namespace segops::gpu
