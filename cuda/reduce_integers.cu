// Integers of every type accumulate in 128 bits: exact for a mean, and one kernel per fold.
#include "cuda/float_rows.h"
#include "cuda/reduce.h"

namespace segops::gpu {
namespace {

// `Wide` is unsigned where overflow must wrap.
template <class Wide>
struct IntegerRows {
  using Value = Wide;
  using Raw = uint64_t;
  static constexpr int kWidth = 1, kBatch = 4, kElementBytes = 0, kRegisters = kUsualRegisters;

  int element_size;
  bool is_signed;

  SEGOPS_DEVICE Raw Load(int64_t, const char* row, int64_t col) const {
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
struct StoreIntegers : OutputRows {
  int element_size;
  bool gives_floats;

  template <class Terms>
  SEGOPS_DEVICE void operator()(const FoldJob<Terms>& job, const Run& run, int64_t slice) const {
    const auto folded = FoldRun<kFold>(job, run, slice);
    char* row = RowFor(run, folded);
    if (row == nullptr) return;
    const int64_t col = folded.slice.col,
                  count = max(static_cast<int64_t>(folded.tally.mass), int64_t{1});
    auto result = static_cast<__int128_t>(folded.tally.kept_any ? folded.values.at[0] : 0);
    if (kFold == Fold::kAdd && gives_floats) {
      const double mean = static_cast<double>(result) / count;
      if (element_size == 8) reinterpret_cast<double*>(row)[col] = mean;
      if (element_size == 4) reinterpret_cast<float*>(row)[col] = static_cast<float>(mean);
      return;
    }
    if (kFold == Fold::kAdd && Divides(job.combiner)) result /= count;
    if (element_size == 1) {
      row[col] = static_cast<char>(result);
    } else {
      Integers{row, element_size}.Set(col, static_cast<int64_t>(result));
    }
  }
};

}  // namespace

void ReduceIntegerRuns(Execution& execution, const ReduceJob& job) {
  const Matrix& out = job.out;
  const DType dtype = job.table.dtype;
  const FoldInput input{job.entries, {execution, job.table}, out.cols, job.reduction.combiner};
  VisitFold(FoldOf(input.combiner), [&](auto fold) {
    constexpr Fold kFold = decltype(fold)::value;
    constexpr bool kCompares = kFold == Fold::kMax || kFold == Fold::kMin;
    using Terms = IntegerRows<std::conditional_t<kCompares, __int128_t, __uint128_t>>;
    const std::vector<SinkJob<Terms, StoreIntegers<kFold>>> jobs = {
        {{input, {static_cast<int>(SizeOf(dtype)), dtype <= DType::kInt64}},
         {OutputRows::Of(out, job.skips_empty), static_cast<int>(SizeOf(out.dtype)),
          IsFloat(out.dtype)}}};
    if (input.entries.is_keyed()) return FoldRuns<kFold, ByKeys>(execution, jobs);
    FoldRuns<kFold, ByBounds>(execution, jobs);
  });
}

}  // namespace segops::gpu
