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

// Writes each entry's gradient times its probability, or in the second pass what its logit gets.
template <class T>
struct WeighGradients {
  SortedEntries entries;
  int64_t cols;
  const T *probabilities, *grad;
  const T* expected;  // For each segment. Null in the first pass.
  T* out;

  SEGOPS_DEVICE void operator()(int64_t thread) const {
    const int64_t i = thread / cols, col = thread - i * cols, row = entries.rows[i];
    if (row < 0) return;
    const T mean = expected == nullptr ? 0 : expected[entries.keys[i] * cols + col];
    const int64_t cell = row * cols + col;
    out[cell] = ByProbability(probabilities[cell], grad[cell] - mean);
  }
};

// Zeros `out`, and calls job(a zero of its type, entries, totals), where `totals` has a row for
// each of their keys.
template <class Job>
Status WithTotals(Execution& execution, const IndexArray& segment_ids, int64_t num_segments,
                  Matrix out, const Job& job) {
  SEGOPS_TRY(CheckEntriesIfNeeded(execution, !out.empty(), {segment_ids}, num_segments, out.rows));
  if (out.empty()) return {};
  SortedEntries entries = GroupBySegment(execution, {segment_ids}, num_segments, out.rows);
  // Renumbering keeps scratch memory in step with the entries.
  if (num_segments > entries.count) entries = Rank(execution, entries);
  char* scratch = static_cast<char*>(execution.Scratch(entries.num_keys, out.row_bytes()));
  execution.SetBytes(out.data, 0, out.rows * out.row_bytes());
  VisitNative(out.dtype, [&](auto zero) {
    job(zero, entries, Matrix{out.dtype, scratch, entries.num_keys, out.cols});
  });
  return {};
}

}  // namespace

Status GpuEngine::SegmentSoftmax(const IndexArray& segment_ids, int64_t num_segments,
                                 const ConstMatrix& logits, Matrix out) {
  const auto job = [&](auto zero, const SortedEntries& entries, Matrix totals) {
    using T = decltype(zero);
    Normalise<T> pass{entries, out.cols, logits.row_as<T>(0), totals.row_as<T>(0),
                      out.row_as<T>(0)};
    ReduceRuns(execution_, entries, {Combiner::kMax}, {logits}, totals);
    LaunchThreads(execution_, out.rows * out.cols, pass);
    ReduceRuns(execution_, entries, {}, {out.view()}, totals);
    pass.logits = nullptr;
    LaunchThreads(execution_, out.rows * out.cols, pass);
  };
  return WithTotals(execution_, segment_ids, num_segments, out, job);
}

Status GpuEngine::SoftmaxGradient(const IndexArray& segment_ids, int64_t num_segments,
                                  const ConstMatrix& probabilities, const ConstMatrix& grad,
                                  Matrix out) {
  const auto job = [&](auto zero, const SortedEntries& entries, Matrix totals) {
    using T = decltype(zero);
    WeighGradients<T> pass{entries,           out.cols, probabilities.row_as<T>(0),
                           grad.row_as<T>(0), nullptr,  out.row_as<T>(0)};
    LaunchThreads(execution_, out.rows * out.cols, pass);
    ReduceRuns(execution_, entries, {}, {out.view()}, totals);
    pass.expected = totals.row_as<T>(0);
    LaunchThreads(execution_, out.rows * out.cols, pass);
  };
  return WithTotals(execution_, segment_ids, num_segments, out, job);
}

}  // namespace segops::gpu
