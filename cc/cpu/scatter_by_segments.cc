#include <map>
#include <vector>

#include "cc/core/checks.h"
#include "cc/cpu/buffer.h"
#include "cc/cpu/gaps.h"
#include "cc/cpu/ranges.h"
#include "cc/cpu/reduce.h"
#include "cc/cpu/scatter.h"
#include "cc/cpu/simd/wide.h"

namespace segops {
namespace {

// Every owner reads all the keys, so more than this many gain nothing.
constexpr int64_t kMaxOwners = 16;
constexpr int64_t kSamplesPerOwner = 128;

// Folds the entries of segments [first, end) in their order. Every kPieceEntries of them, a
// segment's running sum moves into a wide row, as it does in ReduceSegments.
class Owner {
 public:
  Owner(CpuContext& context, const ScatterJob& job, int64_t first, int64_t end)
      : context_(context),
        job_(job),
        first_(first),
        end_(end),
        indices_(IndexKernelsFor(context.isa())),
        wide_(WideKernelsFor(context.isa(), job.table.dtype, job.reduction.combiner)),
        piece_(PieceKernelsFor(context.isa(), job.table.dtype, job.reduction.combiner)),
        out_(job.out.slice(first, end - first)) {}

  Status Run() {
    SEGOPS_TRY(Clear());
    Status status;
    job_.keys.ForEachBlock(
        0, job_.keys.size(), [&](int64_t entry, const int64_t* keys, int64_t count) {
          status = picked_.Pick(indices_, job_, entry, keys, count, first_, end_) ? FoldPicked()
                                                                                  : BadValue();
          return status.ok();
        });
    if (status.ok()) Finish();
    return status;
  }

 private:
  struct LongSegment {
    int64_t count = 0;
    Buffer<char> wide_row;
  };

  char* SumsOf(int64_t row) const { return sums_ + row * out_.cols * piece_.element_size; }

  Status Clear() {
    if (piece_.element_size != SizeOf(job_.table.dtype)) {
      SEGOPS_TRY(own_sums_.Allocate(context_, out_.rows * out_.cols, piece_.element_size));
      sums_ = own_sums_.data();
    }
    piece_.clear(sums_, out_.rows * out_.cols);
    SEGOPS_TRY(piece_sizes_.Allocate(context_, out_.rows));
    std::fill_n(piece_sizes_.data(), out_.rows, 0);
    return {};
  }

  Status FoldPicked() {
    int32_t full_pieces[kBatchEntries];
    const int64_t count = picked_.count, first = first_;
    int64_t* const targets = picked_.segments;
    uint8_t* const piece_sizes = piece_sizes_.data();
    int64_t num_full = 0;
    for (int64_t i = 0; i < count; ++i) {
      const int64_t row = targets[i] -= first;
      static_assert(kPieceEntries == 256, "a piece is full when its byte counter wraps");
      if (++piece_sizes[row] == 0) full_pieces[num_full++] = i;
    }

    int64_t begin = 0;
    for (int64_t piece = 0; piece <= num_full; ++piece) {
      const int64_t end = piece < num_full ? full_pieces[piece] + 1 : count;
      piece_.scatter(sums_, targets + begin,
                     {picked_.addresses + begin, nullptr, picked_.weights.from(begin).data,
                      end - begin, out_.cols});
      if (piece < num_full) SEGOPS_TRY(MovePiece(targets[end - 1]));
      begin = end;
    }
    return {};
  }

  Status MovePiece(int64_t row) {
    LongSegment& segment = long_segments_[row];
    if (segment.count == 0) {
      SEGOPS_TRY(segment.wide_row.Allocate(context_, out_.cols, wide_.element_size));
      wide_.clear(segment.wide_row.data(), out_.cols);
    }
    segment.count += kPieceEntries;
    wide_.add_partial(segment.wide_row.data(), SumsOf(row), out_.cols);
    piece_.clear(SumsOf(row), out_.cols);
    return {};
  }

  void Finish() {
    const Combiner combiner = job_.reduction.combiner;
    for (auto& [row, segment] : long_segments_) {
      wide_.add_partial(segment.wide_row.data(), SumsOf(row), out_.cols);
    }

    for (int64_t row = 0; row < out_.rows; row += kBatchEntries) {
      double divisors[kBatchEntries];
      const int64_t count = std::min(kBatchEntries, out_.rows - row);
      for (int64_t i = 0; Divides(combiner) && i < count; ++i) {
        divisors[i] = Divisor(combiner, piece_sizes_[row + i]);
      }
      piece_.finish(SumsOf(row), Divides(combiner) ? divisors : nullptr, out_.slice(row, count));
    }
    if (!job_.GapsFillThemselves()) {
      FillGaps(job_.reduction.empty_value, out_,
               [sizes = piece_sizes_.data()](int64_t row) { return sizes[row] == 0; });
    }

    for (auto& [row, segment] : long_segments_) {
      const double divisor = Divisor(combiner, segment.count + piece_sizes_[row]);
      wide_.finish(segment.wide_row.data(), Divides(combiner) ? &divisor : nullptr,
                   out_.slice(row, 1));
    }
  }

  CpuContext& context_;
  const ScatterJob& job_;
  const int64_t first_, end_;
  const IndexKernels& indices_;
  const WideKernels &wide_, &piece_;
  const Matrix out_;
  char* sums_ = out_.data;  // Unless a piece needs a wider type.
  Buffer<char> own_sums_;
  Buffer<uint8_t> piece_sizes_;
  std::map<int64_t, LongSegment> long_segments_;
  PickedEntries picked_;
};

// Ranges of segments with about equal work, judged from a sample. No result depends on them.
std::vector<int64_t> ShareSegments(const Keys& keys, int64_t owners) {
  std::vector<int64_t> bounds(owners + 1, keys.limit());
  bounds[0] = 0;
  if (owners == 1) return bounds;
  std::vector<int64_t> sample;
  const int64_t work = keys.size() + keys.limit(), picks = owners * kSamplesPerOwner;
  for (int64_t pick = 0; pick < picks; ++pick) {
    const int64_t unit = PartBegin(work, picks, pick);
    const int64_t segment = unit < keys.size() ? keys.At(unit) : unit - keys.size();
    if (segment >= 0 && segment < keys.limit()) sample.push_back(segment);
  }
  std::sort(sample.begin(), sample.end());
  for (int64_t owner = 1; owner < owners && !sample.empty(); ++owner) {
    bounds[owner] = sample[sample.size() * owner / owners];
  }
  return bounds;
}

}  // namespace

Status ScatterBySegments(CpuContext& context, const ScatterJob& job) {
  const int64_t tasks =
      TaskCount(job.keys.size() + job.out.rows, job.out.row_bytes() + kEntryOverhead);
  const int64_t owners = std::min<int64_t>({tasks, context.num_threads(), kMaxOwners});
  const std::vector<int64_t> bounds = ShareSegments(job.keys, owners);
  return context.ParallelFor(owners, [&](int64_t owner) {
    if (bounds[owner] == bounds[owner + 1]) return Status();
    return Owner(context, job, bounds[owner], bounds[owner + 1]).Run();
  });
}

}  // namespace segops
