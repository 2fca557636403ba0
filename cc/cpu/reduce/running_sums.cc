#include "cc/cpu/reduce/running_sums.h"

#include "cc/core/checks.h"
#include "cc/cpu/reduce/gaps.h"
#include "cc/cpu/reduce/reduce.h"

namespace segops {

RunningSums::RunningSums(CpuContext& context, const ScatterJob& job, bool in_pieces)
    : context_(context),
      job_(job),
      in_pieces_(in_pieces),
      cols_(job.out.cols),
      wide_(WideKernelsFor(context.isa(), job.table.dtype, job.reduction.combiner)),
      own_(in_pieces ? PieceKernelsFor(context.isa(), job.table.dtype, job.reduction.combiner)
                     : wide_) {}

Status RunningSums::Open(int64_t first, int64_t end, bool may_use_out) {
  first_row_ = first;
  num_rows_ = end - first;
  const Matrix out = job_.out.slice(first_row_, num_rows_);
  sums_ = out.data;
  if (!may_use_out || own_.element_size != SizeOf(job_.table.dtype)) {
    SEGOPS_TRY(own_sums_.Allocate(context_, out.rows * cols_, own_.element_size));
    sums_ = own_sums_.data();
  }
  own_.clear(sums_, out.rows * cols_);
  far_ = out.rows * cols_ * own_.element_size > (512 << 10);
  if (!in_pieces_) return {};
  SEGOPS_TRY(piece_sizes_.Allocate(context_, out.rows));
  std::fill_n(piece_sizes_.data(), out.rows, 0);
  return {};
}

Status RunningSums::AddEntries(int64_t begin, int64_t end) {
  // Blocks this short let the next one load while the current one is in use.
  constexpr int64_t kOverlappedBlock = 256;
  const IndexKernels& kernels = IndexKernelsFor(context_.isa());
  const bool takes_all = num_rows_ == job_.out.rows;
  const bool adjacent = !job_.rows.present() && job_.table.shards.empty();
  PickedEntries picked;
  const auto add_block = [&](int64_t first, const int64_t* keys, int64_t count) {
    if (!takes_all || !kernels.all_below(keys, count, num_rows_)) {
      if (!picked.Pick(kernels, job_, first, keys, count, first_row_, first_row_ + num_rows_)) {
        return BadValue();
      }
      return Add(picked.segments, picked.rows(job_));
    }
    RowList rows{picked.addresses, nullptr, job_.weights.from(first).data, count, cols_};
    if (adjacent) {
      rows.addresses = nullptr;
      rows.first = job_.table.row(first);
    } else if (LocateRows(kernels, job_.table, job_.rows, first, count, picked.addresses)) {
      PadAddresses(picked.addresses, count, job_.out.data);
    } else {
      return BadValue();
    }
    return Add(keys, rows);
  };
  Status status;
  job_.keys.ForEachBlock(
      begin, end, [&](auto... block) { return (status = add_block(block...)).ok(); },
      takes_all && adjacent ? kOverlappedBlock : kBatchEntries);
  return status;
}

Status RunningSums::Add(const int64_t* targets, RowList rows) {
  static_assert(kPieceEntries == 256, "a piece is full when its byte counter wraps");
  rows.read_once = !job_.rows.present();
  rows.far = far_;
  rows.piece_sizes = piece_sizes_.data();
  for (int64_t filler; (filler = own_.scatter(sums_, targets, rows)) < rows.count;) {
    SEGOPS_TRY(MovePiece(targets[filler]));
    const int64_t done = filler + 1;
    targets += done;
    rows.count -= done;
    rows.weights = Weights{rows.weights, job_.weights.element_size}.from(done).data;
    if (rows.addresses != nullptr) {
      rows.addresses += done;
    } else {
      rows.first += done * job_.table.row_bytes();
    }
  }
  return {};
}

Status RunningSums::MovePiece(int64_t row) {
  LongSegment& segment = long_segments_[row];
  if (segment.count == 0) {
    SEGOPS_TRY(segment.wide_row.Allocate(context_, cols_, wide_.element_size));
    wide_.clear(segment.wide_row.data(), cols_);
  }
  segment.count += kPieceEntries;
  wide_.add_partial(segment.wide_row.data(), Row(row), cols_);
  own_.clear(Row(row), cols_);
  return {};
}

void RunningSums::AddTo(int64_t first, int64_t count, char* totals, double* entries) const {
  if (!in_pieces_) return wide_.merge(totals, Row(first), count * cols_);
  wide_.add_partial(totals, Row(first), count * cols_);
  const uint8_t* sizes = &piece_sizes_[first];
  for (int64_t i = 0; i < count; ++i) entries[i] += sizes[i];
  const auto end = long_segments_.lower_bound(first + count);
  for (auto next = long_segments_.lower_bound(first); next != end; ++next) {
    const int64_t i = next->first - first;
    wide_.merge(totals + i * cols_ * wide_.element_size, next->second.wide_row.data(), cols_);
    entries[i] += next->second.count;
  }
}

void RunningSums::Finish() {
  const Matrix out = job_.out.slice(first_row_, num_rows_);
  const Combiner combiner = job_.reduction.combiner;
  for (auto& [row, segment] : long_segments_) {
    wide_.add_partial(segment.wide_row.data(), Row(row), cols_);
  }

  for (int64_t row = 0; row < out.rows; row += kBatchEntries) {
    double divisors[kBatchEntries];
    const int64_t count = std::min(kBatchEntries, out.rows - row);
    for (int64_t i = 0; Divides(combiner) && i < count; ++i) {
      divisors[i] = Divisor(combiner, piece_sizes_[row + i]);
    }
    own_.finish(Row(row), Divides(combiner) ? divisors : nullptr, out.slice(row, count));
  }
  if (!job_.GapsFillThemselves()) {
    FillGaps(job_.reduction.empty_value, out,
             [sizes = piece_sizes_.data()](int64_t row) { return sizes[row] == 0; });
  }

  for (auto& [row, segment] : long_segments_) {
    const double divisor = Divisor(combiner, segment.count + piece_sizes_[row]);
    wide_.finish(segment.wide_row.data(), Divides(combiner) ? &divisor : nullptr,
                 out.slice(row, 1));
  }
}

}  // namespace segops
