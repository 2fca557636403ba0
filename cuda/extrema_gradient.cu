#include "cuda/engine.h"
#include "cuda/float_rows.h"
#include "cuda/grouping.h"

namespace segops::gpu {
namespace {

// Gives an entry's amount in each column where its row of one matrix ties with its key's row of
// another. Grouped by segment that counts the ties; grouped by row it collects their shares.
template <class T>
struct TiedAmounts {
  using Value = T;
  struct Raw {
    T by_row, by_key, amount;
  };
  static constexpr int kWidth = 1, kBatch = 4, kElementBytes = 0, kRegisters = kUsualRegisters;

  const T *by_row, *by_key;
  const T* amounts;  // By row. Null stands for ones.
  int64_t cols;

  SEGOPS_DEVICE Raw Load(int64_t key, const char* row, int64_t col) const {
    return At(key, reinterpret_cast<const T*>(row) - by_row + col, col);
  }
  SEGOPS_DEVICE Raw At(int64_t key, int64_t cell, int64_t col) const {
    return {by_row[cell], by_key[key * cols + col], amounts == nullptr ? 1 : amounts[cell]};
  }
  SEGOPS_DEVICE T Get(const Raw& raw, int) const {
    return Ties(raw.by_row, raw.by_key) ? raw.amount : 0;
  }
};

template <class T>
struct DivideByTies {
  const T* grad;
  T* ties;  // Become shares.

  SEGOPS_DEVICE void operator()(int64_t i) const { ties[i] = grad[i] / ties[i]; }
};

// Where entry i reads row i, and so no row has more than one share.
template <class T>
struct HandOutShares {
  EntryKeys segments;
  TiedAmounts<T> shares;
  T* out;

  SEGOPS_DEVICE void operator()(int64_t cell) const {
    const int64_t row = cell / shares.cols, col = cell - row * shares.cols, segment = segments(row);
    out[cell] = segment < 0 ? 0 : shares.Get(shares.At(row, segment * shares.cols + col, col), 0);
  }
};

template <class T>
void Route(Execution& execution, const SegmentEntries& entries, const ConstMatrix& data,
           const ConstMatrix& extrema, const ConstMatrix& grad, Matrix out) {
  const int64_t cols = data.cols;
  const auto sum = [&](const SortedEntries& sorted, const TiedAmounts<T>& terms, T* sums) {
    execution.SetBytes(sums, 0, sorted.num_keys * data.row_bytes());
    const Table rows{{data.dtype, reinterpret_cast<const char*>(terms.by_row), 0, cols}};
    FoldRuns<Fold::kAdd, ByKeys, TiedAmounts<T>, StoreFloats<NativeFloat<T>, Fold::kAdd>>(
        execution, {{{{sorted, {execution, rows}, cols}, terms},
                     {{reinterpret_cast<char*>(sums), data.row_bytes()}}}});
  };
  T* shares = execution.Scratch<T>(grad.rows * cols);
  sum(GroupBySegment(execution, entries, grad.rows, data.rows),
      {data.row_as<T>(0), extrema.row_as<T>(0), nullptr, cols}, shares);
  LaunchThreads(execution, grad.rows * cols, DivideByTies<T>{grad.row_as<T>(0), shares});

  const TiedAmounts<T> terms{extrema.row_as<T>(0), data.row_as<T>(0), shares, cols};
  if (entries.rows.present()) {
    return sum(GroupByRow(execution, entries, grad.rows, data.rows), terms, out.row_as<T>(0));
  }
  const EntryKeys segments = EntryKeys::Of(execution, entries, grad.rows, data.rows);
  LaunchThreads(execution, out.rows * cols, HandOutShares<T>{segments, terms, out.row_as<T>(0)});
}

}  // namespace

Status GpuEngine::ExtremaGradient(const SegmentEntries& entries, const ConstMatrix& data,
                                  const ConstMatrix& extrema, const ConstMatrix& grad, Matrix out) {
  SEGOPS_TRY(CheckEntriesIfNeeded(execution_, !out.empty(), entries, grad.rows, data.rows));
  if (out.empty()) return {};
  VisitNative(data.dtype, [&](auto zero) {
    Route<decltype(zero)>(execution_, entries, data, extrema, grad, out);
  });
  return {};
}

}  // namespace segops::gpu
