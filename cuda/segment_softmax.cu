#include "cuda/engine.h"
#include "cuda/floats.h"
#include "cuda/grouping.h"
#include "cuda/reduce.h"

namespace segops::gpu {
namespace {

// Subtracts the segment's maximum and exponentiates, or in the second pass divides by its sum.
template <class T>
struct Normalise {
  SortedEntries entries;
  int64_t cols;
  const T* logits;  // Null in the second pass.
  const T* per_segment;
  T* out;

  SEGOPS_DEVICE void operator()(int64_t thread) const {
    const int64_t i = thread / cols, col = thread - i * cols, row = entries.rows[i];
    if (row < 0) return;
    const T total = per_segment[entries.keys[i] * cols + col];
    T& result = out[row * cols + col];
    if (logits != nullptr) {
      result = std::exp(logits[row * cols + col] - SoftmaxShift(total));
    } else {
      result /= SoftmaxDivisor(total);
    }
  }
};

}  // namespace

Status GpuEngine::SegmentSoftmax(const IndexArray& segment_ids, int64_t num_segments,
                                 const ConstMatrix& logits, Matrix out) {
  SEGOPS_TRY(CheckEntriesIfNeeded(execution_, !out.empty(), {segment_ids}, num_segments, out.rows));
  if (out.empty()) return {};
  SortedEntries entries = GroupBySegment(execution_, {segment_ids}, num_segments, out.rows);
  // Renumbering keeps scratch memory in step with the entries.
  if (num_segments > entries.count) entries = Rank(execution_, entries);
  char* scratch = static_cast<char*>(execution_.Scratch(entries.num_keys, out.row_bytes()));
  const Matrix totals{out.dtype, scratch, entries.num_keys, out.cols};
  const auto normalise = [&](const char* source) {
    VisitNative(out.dtype, [&](auto zero) {
      using T = decltype(zero);
      execution_.Launch(out.rows * out.cols,
                        Normalise<T>{entries, out.cols, reinterpret_cast<const T*>(source),
                                     totals.row_as<T>(0), out.row_as<T>(0)});
    });
  };
  execution_.SetBytes(out.data, 0, out.rows * out.row_bytes());
  ReduceRuns(execution_, entries, {Combiner::kMax}, {logits}, totals);
  normalise(logits.data);
  ReduceRuns(execution_, entries, {}, {{out.dtype, out.data, out.rows, out.cols}}, totals);
  normalise(nullptr);
  return {};
}

}  // namespace segops::gpu
