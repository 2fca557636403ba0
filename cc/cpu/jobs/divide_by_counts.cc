#include "cc/core/checks.h"
#include "cc/cpu/engine.h"
#include "cc/cpu/grouping/grouping.h"
#include "cc/cpu/runtime/ranges.h"

namespace segops {
namespace {

// Entries per segment, as the sum of what several runs of them counted.
class Counts {
 public:
  Status Count(CpuContext& context, const Keys& keys) {
    if (LooksSorted(keys)) SEGOPS_TRY(SplitSorted(context, keys, &plan_, &sorted_));
    if (sorted_) return {};
    const int64_t size = keys.size();
    limit_ = keys.limit();
    runs_ =
        std::min<int64_t>({TaskCount(size, kEntryOverhead), context.num_threads(), size / limit_});
    runs_ = std::max(runs_, 1 + size / UINT32_MAX);
    SEGOPS_TRY(counts_.Allocate(context, runs_, limit_));
    return context.ParallelFor(runs_, [&](int64_t run) {
      uint32_t* own = &counts_[run * limit_];
      std::fill_n(own, limit_, 0);
      const auto count_block = [own, limit = limit_](int64_t, const int64_t* block, int64_t count) {
#pragma GCC unroll 4
        for (int64_t i = 0; i < count; ++i) {
          if (static_cast<uint64_t>(block[i]) < static_cast<uint64_t>(limit)) {
            ++own[block[i]];
          } else if (block[i] >= 0) {
            return false;
          }
        }
        return true;
      };
      return keys.ForEachBlock(PartBegin(size, runs_, run), PartBegin(size, runs_, run + 1),
                               count_block)
                 ? Status()
                 : BadValue();
    });
  }

  int64_t operator[](int64_t segment) const {
    if (sorted_) return plan_.offsets[segment + 1] - plan_.offsets[segment];
    int64_t total = 0;
    for (int64_t run = 0; run < runs_; ++run) total += counts_[run * limit_ + segment];
    return total;
  }

 private:
  OwnedPlan plan_;
  bool sorted_ = false;
  int64_t limit_ = 0, runs_ = 0;
  Buffer<uint32_t> counts_;
};

}  // namespace

Status CpuEngine::DivideByCounts(const IndexArray& segment_ids, Combiner combiner,
                                 const ConstMatrix& in, Matrix out) {
  const auto check = [&] { return CheckEntries({segment_ids}, in.rows, 0); };
  if (out.empty()) return check();
  Counts counts;
  SEGOPS_TRY(
      Explain(counts.Count(context_, ArrayKeys(context_.isa(), segment_ids, in.rows)), check));

  const auto divide = [&](auto type, int64_t begin, int64_t end) {
    using T = decltype(type);
    for (int64_t row = begin; row < end; ++row) {
      const T divisor = Divisor(combiner, std::max<int64_t>(counts[row], 1));
      std::transform(in.row_as<T>(row), in.row_as<T>(row + 1), out.row_as<T>(row),
                     [divisor](T value) { return value / divisor; });
    }
    return Status();
  };
  return ForEachRange(
      context_, in.rows, 2 * in.row_bytes() + kEntryOverhead, [&](int64_t begin, int64_t end) {
        return in.dtype == DType::kFloat64 ? divide(0.0, begin, end) : divide(0.0f, begin, end);
      });
}

}  // namespace segops
