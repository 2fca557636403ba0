#include "cc/cpu/reduce/column_sums.h"

#include <cstring>

#include "cc/core/checks.h"
#include "cc/cpu/reduce/reduce.h"
#include "cc/cpu/reduce/rows.h"
#include "cc/cpu/runtime/buffer.h"
#include "cc/cpu/runtime/ranges.h"

namespace segops {
namespace {

template <class T>
class ColumnSummer {
 public:
  ColumnSummer(CpuContext& context, const SegmentPlan& plan, const ColumnSums& job, Matrix out)
      : context_(context), plan_(plan), job_(job), out_(out) {}

  Status Sum(int64_t first, int64_t last) {
    const int64_t* offsets = plan_.offsets.data();
    while (first < last) {
      int64_t end = first;
      while (end < last && offsets[end + 1] - offsets[first] <= kBatchEntries &&
             offsets[end + 1] - offsets[end] <= kPieceEntries) {
        ++end;
      }
      SEGOPS_TRY(end > first ? SumBatch(offsets + first, first, end - first, out_.row(first))
                             : SumLong(end++));
      first = end;
    }
    return {};
  }

 private:
  Status SumLong(int64_t segment) {
    Buffer<double> totals;
    SEGOPS_TRY(totals.Allocate(context_, out_.cols));
    std::fill_n(totals.data(), out_.cols, 0);
    T* row = out_.row_as<T>(segment);
    const int64_t end = plan_.offsets[segment + 1];
    for (int64_t begin = plan_.offsets[segment]; begin < end; begin += kPieceEntries) {
      const int64_t piece[] = {begin, std::min(begin + kPieceEntries, end)};
      SEGOPS_TRY(SumBatch(piece, segment, 1, out_.row(segment)));
      for (int64_t col = 0; col < out_.cols; ++col) totals[col] += row[col];
    }
    std::copy_n(totals.data(), out_.cols, row);
    return {};
  }

  Status SumBatch(const int64_t* offsets, int64_t first, int64_t segments, char* out) {
    const int64_t begin = offsets[0], count = offsets[segments] - begin;
    const int64_t known = std::min(count + kLookahead, plan_.num_entries() - begin);
    for (int64_t i = 0; i < known; ++i) positions_[i] = plan_.row(begin + i);
    const bool same_rows = job_.left.of_entry.data == job_.right.of_entry.data;
    if (!Locate(job_.left, known, /*has_rows=*/false, left_) ||
        !Locate(job_.right, known, same_rows, right_)) {
      return BadValue();
    }
    if (job_.weights.present()) GatherWeights(job_.weights, positions_, count, weights_);
    ColumnKernelsFor(context_.isa(), out_.dtype)
        .sum[static_cast<int>(job_.term)](
            {offsets, segments, left_, right_, job_.weights.present() ? weights_ : nullptr,
             job_.term == ColumnTerm::kProduct ? out : job_.own.row(first), out_.cols, out,
             job_.dots == nullptr ? nullptr : dots_});
    for (int64_t i = 0; job_.dots != nullptr && i < count; ++i) {
      static_cast<T*>(job_.dots)[positions_[i]] = dots_[i];
    }
    return {};
  }

  bool Locate(const ColumnSums::Rows& source, int64_t count, bool has_rows,
              const char** addresses) {
    if (source.of_entry.present() && !has_rows)
      GatherIndices(source.of_entry, positions_, count, rows_);
    std::fill(addresses + count, addresses + std::min(count + kLookahead, kRoom), out_.data);
    return LocateRows(IndexKernelsFor(context_.isa()), {source.matrix},
                      IndexArray::Of({source.of_entry.present() ? rows_ : positions_, count}), 0,
                      count, addresses);
  }

  static constexpr int64_t kRoom = kBatchEntries + kLookahead;

  CpuContext& context_;
  const SegmentPlan& plan_;
  const ColumnSums& job_;
  const Matrix out_;
  int64_t positions_[kRoom], rows_[kRoom];
  Addresses left_, right_;
  T weights_[kBatchEntries], dots_[kBatchEntries];
};

}  // namespace

Status SumColumns(CpuContext& context, const SegmentPlan& plan, const ColumnSums& job, Matrix out) {
  const auto sum = [&](int64_t first, int64_t last) {
    return out.dtype == DType::kFloat64
               ? ColumnSummer<double>(context, plan, job, out).Sum(first, last)
               : ColumnSummer<float>(context, plan, job, out).Sum(first, last);
  };
  return ForEachSegmentRange(context, plan.offsets, 2 * out.row_bytes() + kEntryOverhead, sum);
}

}  // namespace segops
