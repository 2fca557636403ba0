#include "cc/cpu/reduce/reduce.h"

#include <cstring>
#include <numeric>
#include <vector>

#include "cc/core/checks.h"
#include "cc/cpu/reduce/gaps.h"
#include "cc/cpu/reduce/heads.h"
#include "cc/cpu/reduce/rows.h"
#include "cc/cpu/runtime/buffer.h"
#include "cc/cpu/runtime/ranges.h"
#include "cc/cpu/simd/wide.h"

namespace segops {
namespace {

constexpr int64_t kBatchSegments = 512;
// Contiguous scalars are spread over at least 16 lanes, each of which then takes one piece.
constexpr int64_t kScalarPieceEntries = 16 * kPieceEntries;
// Rows read for max_norm should still be in the second cache when they are summed.
constexpr int64_t kClippedBatchBytes = 128 << 10;

constexpr int64_t kWideBatchBytes = 16 << 10;

// What all tasks of one reduction share.
struct Job {
  Job(CpuContext& context, const SegmentPlan& plan, const Reduction& reduction, const Table& table,
      Matrix out)
      : context(context),
        plan(plan),
        reduction(reduction),
        table(table),
        out(out),
        indices(IndexKernelsFor(context.isa())),
        wide(WideKernelsFor(context.isa(), table.dtype, reduction.combiner)) {
    RowFormat format{table.encoding, table.dtype, FoldOf(reduction.combiner),
                     plan.weights.present() || reduction.max_norm, table.cols};
    // Integer means and complex products have no SIMD kernel: they accumulate wide throughout.
    const bool has_kernel =
        IsFloat(table.dtype) || (IsInteger(table.dtype) && !Divides(reduction.combiner));
    scalars = format.contiguous_scalars = table.cols == 1 && !format.weighted &&
                                          !plan.rows.present() && table.shards.empty() &&
                                          table.gap == 0;
    if (has_kernel) {
      kernel =
          (IsFloat(table.dtype) ? FloatReduceKernel : IntegerReduceKernel)(context.isa(), format);
    } else {
      batch_segments = std::clamp<int64_t>(kWideBatchBytes / wide_row_bytes(), 1, kBatchSegments);
    }
    piece_entries = scalars ? kScalarPieceEntries : kPieceEntries;
    batch_entries = scalars ? plan.num_entries() : kBatchEntries;
    if (reduction.max_norm) {
      batch_entries =
          std::clamp(kClippedBatchBytes / table.row_bytes(), kPieceEntries, kBatchEntries);
    }
  }

  int64_t wide_row_bytes() const { return table.cols * wide.element_size; }

  double Mass(int64_t begin, int64_t end) const {
    if (!plan.weights.present() || !Divides(reduction.combiner)) return end - begin;
    return plan.weights.Visit([&](auto* weights) {
      double mass = 0;
      for (int64_t i = begin; i < end; ++i) mass += EntryMass(reduction.combiner, weights[i]);
      return mass;
    });
  }

  void FinishWide(int64_t segment, char* wide_row, double mass) const {
    const double divisor = Divisor(reduction.combiner, mass);
    wide.finish(wide_row, Divides(reduction.combiner) ? &divisor : nullptr, out.slice(segment, 1));
  }

  CpuContext& context;
  const SegmentPlan& plan;
  const Reduction& reduction;
  const Table& table;
  const Matrix out;
  const IndexKernels& indices;
  const WideKernels& wide;
  ReduceKernel kernel = nullptr;
  bool scalars;
  int64_t piece_entries;
  int64_t batch_entries;
  int64_t batch_segments = kBatchSegments;
};

// Runs one task's segments through the kernel, a batch at a time.
class Reducer {
 public:
  explicit Reducer(const Job& job) : job_(job), offsets_(job.plan.offsets.data()) {}

  // Writes the rows of whole segments.
  Status Reduce(int64_t first, int64_t last) {
    while (first < last) {
      const int64_t end = BatchEnd(first, last);
      SEGOPS_TRY(end > first ? ReduceBatch(first, end) : ReduceLong(first));
      first = std::max(end, first + 1);
    }
    return {};
  }

  // Folds entries [begin, end) of one segment into `wide_row`, a piece at a time.
  Status Accumulate(int64_t begin, int64_t end, char* wide_row) {
    const int64_t cols = job_.table.cols;
    if (job_.kernel && !partial_.allocated()) {
      SEGOPS_TRY(partial_.Allocate(job_.context, cols, SizeOf(ComputeType(job_.table.dtype))));
    }
    job_.wide.clear(wide_row, cols);
    for (; begin < end; begin += job_.piece_entries) {
      const int64_t piece[] = {begin, std::min(begin + job_.piece_entries, end)};
      SEGOPS_TRY(Load(piece[0], piece[1]));
      if (job_.kernel) {
        job_.kernel({piece, 1, addresses_, weights_, nullptr, cols, partial_.data(), cols, true});
        job_.wide.add_partial(wide_row, partial_.data(), cols);
      } else if (job_.scalars) {
        job_.wide.fold_runs(wide_row, piece, 1, job_.table.data);
      } else {
        static constexpr int64_t kFirstRow[kPieceEntries] = {};
        job_.wide.scatter(wide_row, kFirstRow,
                          {addresses_, nullptr, nullptr, piece[1] - begin, cols});
      }
    }
    return {};
  }

 private:
  // The end of the run of short segments from `first` that fits in a batch.
  int64_t BatchEnd(int64_t first, int64_t last) const {
    const int64_t entry_limit = offsets_[first] + job_.batch_entries;
    const int64_t piece_entries = job_.piece_entries;
    last = std::min(last, first + job_.batch_segments);
    int64_t end = first;
    while (end < last && offsets_[end + 1] <= entry_limit &&
           offsets_[end + 1] - offsets_[end] <= piece_entries) {
      ++end;
    }
    return end;
  }

  // Points addresses_ and weights_ at entries [begin, end).
  Status Load(int64_t begin, int64_t end) {
    if (job_.scalars) {
      addresses_[0] = job_.table.data;
      return {};
    }
    const int64_t wanted = end - begin + kLookahead;
    const int64_t known = std::min(wanted, job_.plan.num_entries() - begin);
    if (!LocateRows(job_.indices, job_.table, job_.plan.rows, begin, known, addresses_)) {
      return BadValue();
    }
    std::fill(addresses_ + known, addresses_ + wanted, job_.out.data);
    weights_ = job_.plan.weights.from(begin).data;
    if (job_.reduction.max_norm) {
      job_.table.dtype == DType::kFloat64 ? Clip<double>(end - begin) : Clip<float>(end - begin);
    }
    return {};
  }

  // Makes max_norm part of the weights.
  template <class Compute>
  void Clip(int64_t count) {
    auto* scales = reinterpret_cast<Compute*>(clipped_weights_);
    FloatDotKernel(job_.context.isa(), job_.table.dtype)(addresses_, addresses_, count,
                                                         job_.table.cols, scales);
    const Compute max_norm = std::max(*job_.reduction.max_norm, 0.0);
    const auto* weights = static_cast<const Compute*>(weights_);
    for (int64_t i = 0; i < count; ++i) {
      const Compute norm = std::sqrt(scales[i]);
      const Compute shrink = max_norm / norm;
      scales[i] = norm <= max_norm ? 1 : shrink;
    }
    for (int64_t i = 0; weights != nullptr && i < count; ++i) scales[i] *= weights[i];
    weights_ = scales;
  }

  Status ReduceBatch(int64_t first, int64_t last) {
    SEGOPS_TRY(Load(offsets_[first], offsets_[last]));
    if (job_.kernel == nullptr) {
      SEGOPS_TRY(RunWithoutKernel(first, last));
    } else if (job_.table.dtype == DType::kFloat64) {
      RunKernel<double>(first, last);
    } else {
      RunKernel<float>(first, last);
    }
    const EmptyValue& empty_value = job_.reduction.empty_value;
    if (FoldOf(job_.reduction.combiner) == Fold::kAdd && empty_value.is_zero()) return {};
    FillGaps(empty_value, job_.out.slice(first, last - first),
             [offsets = offsets_ + first](int64_t s) { return offsets[s] == offsets[s + 1]; });
    return {};
  }

  // Returns null if the combiner does not divide.
  template <class T>
  const T* FindDivisors(int64_t first, int64_t last, T* divisors) const {
    const Combiner combiner = job_.reduction.combiner;
    if (!Divides(combiner)) return nullptr;
    for (int64_t s = first; s < last; ++s) {
      divisors[s - first] = Divisor(combiner, job_.Mass(offsets_[s], offsets_[s + 1]));
    }
    return divisors;
  }

  template <class Compute>
  void RunKernel(int64_t first, int64_t last) {
    const Matrix& out = job_.out;
    Compute room[kBatchSegments];
    const Compute* divisors = FindDivisors(first, last, room);
    job_.kernel({offsets_ + first, last - first, addresses_, weights_, divisors, out.cols,
                 out.row(first), out.cols + out.gap / SizeOf(out.dtype), false});
    if (divisors == nullptr) return;
    FillGaps({}, out.slice(first, last - first),
             [divisors](int64_t s) { return divisors[s] == 0; });
  }

  Status RunWithoutKernel(int64_t first, int64_t last) {
    SEGOPS_TRY(AllocateWideRows());
    job_.wide.clear(wide_rows_.data(), (last - first) * job_.out.cols);
    if (job_.scalars) {
      job_.wide.fold_runs(wide_rows_.data(), offsets_ + first, last - first, job_.table.data);
    } else {
      // Marking the starts and summing them avoids a loop of unpredictable length per segment.
      const int64_t begin = offsets_[first], count = offsets_[last] - begin;
      int64_t targets[kBatchEntries + 1];
      std::fill_n(targets, count + 1, 0);
      for (int64_t s = first + 1; s < last; ++s) ++targets[offsets_[s] - begin];
      std::partial_sum(targets, targets + count, targets);
      job_.wide.scatter(wide_rows_.data(), targets,
                        {addresses_, nullptr, nullptr, count, job_.out.cols});
    }
    double room[kBatchSegments];
    job_.wide.finish(wide_rows_.data(), FindDivisors(first, last, room),
                     job_.out.slice(first, last - first));
    return {};
  }

  Status ReduceLong(int64_t segment) {
    const int64_t begin = offsets_[segment], end = offsets_[segment + 1];
    SEGOPS_TRY(AllocateWideRows());
    SEGOPS_TRY(Accumulate(begin, end, wide_rows_.data()));
    job_.FinishWide(segment, wide_rows_.data(), job_.Mass(begin, end));
    return {};
  }

  Status AllocateWideRows() {
    if (wide_rows_.allocated()) return {};
    return wide_rows_.Allocate(job_.context, job_.kernel ? 1 : job_.batch_segments,
                               job_.wide_row_bytes());
  }

  const Job& job_;
  const int64_t* offsets_;
  const void* weights_ = nullptr;
  Buffer<char> partial_;
  Buffer<char> wide_rows_;
  alignas(64) Addresses addresses_;
  alignas(64) char clipped_weights_[kBatchEntries * sizeof(double)];
};

// Where one task ends and the next begins: at the start of a segment, or of a piece within it.
struct Cut {
  int64_t segment;
  int64_t entry;
};

std::vector<Cut> CutEvenly(const Job& job, int64_t num_tasks) {
  const Span<const int64_t> offsets = job.plan.offsets;
  std::vector<Cut> cuts = {{0, 0}};
  for (int64_t task = 1; task <= num_tasks; ++task) {
    const int64_t work = PartBegin(TotalWork(offsets), num_tasks, task);
    const int64_t segment = SegmentAtWork(offsets, work);
    const int64_t inside = work - offsets[segment] - kSegmentWork * segment;
    Cut cut{segment, offsets[segment] + inside / job.piece_entries * job.piece_entries};
    if (cut.entry > offsets[segment] && cut.entry >= offsets[segment + 1]) {
      cut = {segment + 1, offsets[segment + 1]};
    }
    if (cut.segment != cuts.back().segment || cut.entry != cuts.back().entry) cuts.push_back(cut);
  }
  return cuts;
}

// A task's share of a segment that it has in common with a neighbour.
struct Share {
  int64_t segment = 0;
  double mass = 0;
  Buffer<char> wide_row;
};

Status ReduceBetween(const Job& job, Cut from, Cut to, Share* head, Share* tail) {
  const Span<const int64_t> offsets = job.plan.offsets;
  Reducer reducer(job);
  const auto reduce_share = [&](int64_t segment, int64_t begin, int64_t end, Share* share) {
    share->segment = segment;
    share->mass = job.Mass(begin, end);
    SEGOPS_TRY(share->wide_row.Allocate(job.context, job.wide_row_bytes()));
    return reducer.Accumulate(begin, end, share->wide_row.data());
  };
  int64_t first = from.segment;
  if (from.entry > offsets[first]) {
    SEGOPS_TRY(reduce_share(first, from.entry, std::min(to.entry, offsets[first + 1]), head));
    if (++first > to.segment) return {};
  }
  SEGOPS_TRY(reducer.Reduce(first, to.segment));
  if (to.entry == offsets[to.segment]) return {};
  return reduce_share(to.segment, offsets[to.segment], to.entry, tail);
}

void MergeShares(const Job& job, std::vector<Share>& shares) {
  Share* open = nullptr;
  for (Share& share : shares) {
    if (!share.wide_row.allocated()) continue;
    if (open != nullptr && open->segment == share.segment) {
      job.wide.merge(open->wide_row.data(), share.wide_row.data(), job.out.cols);
      open->mass += share.mass;
      continue;
    }
    if (open != nullptr) job.FinishWide(open->segment, open->wide_row.data(), open->mass);
    open = &share;
  }
  if (open != nullptr) job.FinishWide(open->segment, open->wide_row.data(), open->mass);
}

}  // namespace

void SplitComplexSum(Combiner combiner, Table* table, Matrix* out) {
  if (!IsComplex(table->dtype) || FoldOf(combiner) != Fold::kAdd) return;
  out->dtype = table->dtype = table->dtype == DType::kComplex64 ? DType::kFloat32 : DType::kFloat64;
  out->cols = table->cols *= 2;
}

Status SumSegmentsHere(CpuContext& context, const SegmentPlan& plan, const Table& table,
                       Matrix out) {
  const Reduction sum;
  const Job job(context, plan, sum, table, out);
  return Reducer(job).Reduce(0, plan.num_segments());
}

Status ReduceSegments(CpuContext& context, const SegmentPlan& plan, const Reduction& reduction,
                      Table table, Matrix out) {
  if (plan.weights.heads > 1) return ReduceHeads(context, plan, reduction, table, out);
  SplitComplexSum(reduction.combiner, &table, &out);
  const Job job(context, plan, reduction, table, out);
  const int64_t entry_cost = table.stride() + (job.scalars ? 4 : kEntryOverhead);
  const int64_t num_tasks = TaskCount(TotalWork(plan.offsets), entry_cost);
  if (num_tasks == 1) return Reducer(job).Reduce(0, plan.num_segments());

  const std::vector<Cut> cuts = CutEvenly(job, num_tasks);
  std::vector<Share> shares(2 * cuts.size());
  SEGOPS_TRY(context.ParallelFor(cuts.size() - 1, [&](int64_t task) {
    return ReduceBetween(job, cuts[task], cuts[task + 1], &shares[2 * task], &shares[2 * task + 1]);
  }));
  MergeShares(job, shares);
  return {};
}

}  // namespace segops
