#include <numeric>

#include "cc/core/checks.h"
#include "cc/cpu/engine.h"
#include "cc/cpu/grouping/keys.h"
#include "cc/cpu/grouping/prepared.h"
#include "cc/cpu/runtime/ranges.h"
#include "cc/cpu/simd/columns.h"

namespace segops {
namespace {

template <class Compute>
class Dotter {
 public:
  Dotter(CpuContext& context, int64_t heads, const Table& data, const ConstMatrix& grad, void* dots)
      : context_(context),
        heads_(heads),
        data_(data),
        grad_{grad},
        dots_(static_cast<Compute*>(dots)) {}

  Status InGivenOrder(const SegmentEntries& entries, int64_t begin, int64_t end) const {
    const auto dot_block = [&](int64_t first, const int64_t* segments, int64_t count) {
      if (kernels_.all_below(segments, count, grad_.rows)) {
        return Dot(entries.rows, first, segments, count, nullptr);
      }
      KeyBlock kept_entries, kept_segments, kept_rows;
      int64_t kept = 0;
      for (int64_t i = 0; i < count; ++i) {
        kept_entries[kept] = first + i;
        kept_segments[kept] = segments[i];
        kept += segments[i] >= 0;
      }
      GatherIndices(entries.rows, kept_entries, kept, kept_rows);
      std::fill_n(dots_ + first * heads_, count * heads_, 0);
      return Dot(IndexArray::Of({kept_rows, kept}), 0, kept_segments, kept, kept_entries);
    };
    const ArrayKeys keys(context_.isa(), entries.segment_ids, grad_.rows);
    return keys.ForEachBlock(begin, end, dot_block) ? Status() : BadValue();
  }

  // Each row of `grad` is then read once. The plan's rows are the entries' positions.
  Status InOrderOf(const SegmentPlan& plan, const int64_t* rows, int64_t begin, int64_t end) const {
    const int64_t* next = std::upper_bound(plan.offsets.begin(), plan.offsets.end(), begin);
    for (; begin < end; begin += kBatchEntries) {
      const int64_t count = std::min(kBatchEntries, end - begin);
      // Marking the starts and summing them avoids a loop of unpredictable length per segment.
      KeyBlock segments = {next - plan.offsets.begin() - 1};
      for (; *next < begin + count; ++next) ++segments[*next - begin];
      std::partial_sum(segments, segments + count, segments);
      const auto* positions = static_cast<const int64_t*>(plan.rows.data) + begin;
      if (!Dot(IndexArray::Of({rows + begin, count}), 0, segments, count, positions))
        return BadValue();
    }
    return {};
  }

 private:
  // Takes `rows` from `first` on. Without `positions`, so do the results.
  bool Dot(const IndexArray& rows, int64_t first, const int64_t* segments, int64_t count,
           const int64_t* positions) const {
    Addresses left, right;
    if (!LocateRows(kernels_, data_, rows, first, count, left) ||
        !LocateRows(kernels_, grad_, IndexArray::Of({segments, count}), 0, count, right)) {
      return false;
    }
    PadAddresses(left, count, grad_.data);
    PadAddresses(right, count, grad_.data);
    const bool multiplies = heads_ == data_.cols && SizeOf(data_.dtype) == sizeof(Compute);
    if (heads_ > 1 && multiplies && positions == nullptr) {
      ColumnKernelsFor(context_.isa(), data_.dtype)
          .multiply(left, right, count, heads_, dots_ + first * heads_);
      return true;
    }
    const DotKernel dot = FloatDotKernel(context_.isa(), data_.dtype);
    if (heads_ == 1 && positions == nullptr)
      return dot(left, right, count, data_.cols, dots_ + first), true;
    const int64_t head_bytes = data_.row_bytes() / std::max<int64_t>(heads_, 1);
    for (int64_t head = 0; head < heads_; ++head) {
      Compute own[kBatchEntries];
      dot(left, right, count, data_.cols / heads_, own);
      for (int64_t i = 0; i < count; ++i) {
        dots_[(positions == nullptr ? first + i : positions[i]) * heads_ + head] = own[i];
        left[i] += head_bytes;
        right[i] += head_bytes;
      }
    }
    return true;
  }

  CpuContext& context_;
  const IndexKernels& kernels_ = IndexKernelsFor(context_.isa());
  const int64_t heads_;
  const Table& data_;
  const Table grad_;
  Compute* const dots_;
};

template <class Compute>
Status FindDots(CpuContext& context, const SegmentEntries& entries, int64_t heads,
                const Table& data, const ConstMatrix& grad, void* dots) {
  const Dotter<Compute> dotter(context, heads, data, grad, dots);
  const int64_t size = entries.rows.size, cost = data.row_bytes() + kEntryOverhead;
  // Reading a short row again costs less than putting the results back in order.
  if (entries.prepared == nullptr || heads > 1 || data.row_bytes() <= 128) {
    return ForEachRange(context, size, cost, [&](int64_t begin, int64_t end) {
      return dotter.InGivenOrder(entries, begin, end);
    });
  }
  OwnedPlan plan;
  SEGOPS_TRY(OpenPrepared(context, entries, grad.rows, /*as_positions=*/true, &plan));
  // A malformed order could leave any result unwritten.
  std::fill_n(static_cast<Compute*>(dots), size * heads, 0);
  return ForEachRange(context, plan.num_entries(), cost, [&](int64_t begin, int64_t end) {
    return dotter.InOrderOf(plan, entries.prepared->rows, begin, end);
  });
}

}  // namespace

Status CpuEngine::EntryDots(const SegmentEntries& entries, int64_t heads, const Table& data,
                            const ConstMatrix& grad, void* dots) {
  const auto find = data.dtype == DType::kFloat64 ? &FindDots<double> : &FindDots<float>;
  return Explain(find(context_, entries, heads, data, grad, dots),
                 [&] { return CheckEntries(entries, grad.rows, data.rows); });
}

}  // namespace segops
