// Dot products of rows, a thread each: for the gradient of weights, and for max_norm.
#include "cuda/engine.h"
#include "cuda/floats.h"
#include "cuda/keys.h"
#include "cuda/reduce.h"

namespace segops::gpu {
namespace {

// Over columns [begin, end), a whole number of vectors.
template <class Lane>
SEGOPS_DEVICE double Dot(const char* left, const char* right, int64_t begin, int64_t end) {
  constexpr int kBatch = 4;
  double total = 0;
  for (int64_t first = begin; first < end; first += kBatch * Lane::kWidth) {
    typename Lane::Raw a[kBatch] = {}, b[kBatch] = {};
    SEGOPS_UNROLL
    for (int j = 0; j < kBatch; ++j) {
      if (const int64_t col = first + j * Lane::kWidth; col < end) {
        a[j] = Lane::Load(left, col);
        b[j] = Lane::Load(right, col);
      }
    }
    typename Lane::Compute sum = 0;
    SEGOPS_UNROLL
    for (int j = 0; j < kBatch; ++j) {
      SEGOPS_UNROLL
      for (int i = 0; i < Lane::kWidth; ++i) sum += Lane::Get(a[j], i) * Lane::Get(b[j], i);
    }
    total += sum;
  }
  return total;
}

template <class Lane>
struct DotHeads {
  EntryKeys entries;
  TableRows data, grad;
  int64_t heads, head_cols;
  typename Lane::Compute* dots;

  SEGOPS_DEVICE void operator()(int64_t thread) const {
    const int64_t i = thread / heads, begin = (thread - i * heads) * head_cols;
    const int64_t segment = entries(i);
    dots[thread] =
        segment < 0 ? 0 : Dot<Lane>(data[entries.rows[i]], grad[segment], begin, begin + head_cols);
  }
};

template <class Lane>
struct FindScales {
  using Compute = typename Lane::Compute;

  SortedEntries entries;
  TableRows table;
  int64_t cols;
  Compute max_norm;
  Compute* scales;

  SEGOPS_DEVICE void operator()(int64_t i) const {
    const int64_t row = entries.rows[i];
    if (!InRange(row, entries.num_rows)) return;
    const auto* weights = static_cast<const Compute*>(entries.weights.data);
    const char* values = table[row];
    const Compute norm = std::sqrt(static_cast<Compute>(Dot<Lane>(values, values, 0, cols)));
    scales[i] = (norm <= max_norm ? 1 : max_norm / norm) * (weights == nullptr ? 1 : weights[i]);
  }
};

}  // namespace

const void* ClippedWeights(Execution& execution, const SortedEntries& entries, const Table& table,
                           double max_norm) {
  void* scales = execution.Scratch(entries.count, SizeOf(ComputeType(table.dtype)));
  const TableRows rows(execution, table);
  VisitVector(table.dtype, rows.alignment(), [&](auto format, auto width) {
    using Lane = Vector<decltype(format), decltype(width)::value>;
    using Compute = typename Lane::Compute;
    LaunchThreads(
        execution, entries.count,
        FindScales<Lane>{entries, rows, table.cols, static_cast<Compute>(std::max(max_norm, 0.0)),
                         static_cast<Compute*>(scales)});
  });
  return scales;
}

Status GpuEngine::EntryDots(const SegmentEntries& entries, int64_t heads, const Table& data,
                            const ConstMatrix& grad, void* dots) {
  const int64_t count = entries.segment_ids.size * heads;
  SEGOPS_TRY(CheckEntriesIfNeeded(execution_, count > 0, entries, grad.rows, data.rows));
  if (count == 0) return {};
  const EntryKeys keys = EntryKeys::Of(execution_, entries, grad.rows, data.rows);
  const TableRows left(execution_, data), right(execution_, Table{grad});
  const int alignment =
      CommonAlignment(left.alignment(), right.alignment(), data.row_bytes() / heads);
  VisitVector(data.dtype, alignment, [&](auto format, auto width) {
    using Lane = Vector<decltype(format), decltype(width)::value>;
    LaunchThreads(execution_, count,
                  DotHeads<Lane>{keys, left, right, heads, data.cols / heads,
                                 static_cast<typename Lane::Compute*>(dots)});
  });
  return {};
}

}  // namespace segops::gpu
