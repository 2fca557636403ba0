#pragma once

#include <optional>
#include <tuple>

#include "cc/core/engine.h"
#include "cuda/execution.h"

namespace segops::gpu {

// The jobs that a GPU has. Each is defined in the file of its name, or of its family. Jobs must be
// called from within Execution::Advance. Arithmetic takes real floats and integers, not complex
// numbers.
class GpuEngine final : public Engine {
 public:
  explicit GpuEngine(Execution& execution) : execution_(execution) {}

  Status CountSortedSegments(const SegmentEntries& entries, int64_t num_rows,
                             int64_t* num_segments) override;
  Status CheckEqual(const IndexArray& array, const IndexArray& expected) override;
  Status MakePlan(const IndexArray& segment_ids, int64_t num_segments, int64_t* offsets,
                  int64_t* order) override;
  Status SegmentReduce(const SegmentEntries& entries, const Reduction& reduction,
                       const Table& table, Matrix out) override;
  Status SegmentSoftmax(const IndexArray& segment_ids, int64_t num_segments,
                        const ConstMatrix& logits, Matrix out) override;
  Status SoftmaxGradient(const IndexArray& segment_ids, int64_t num_segments,
                         const ConstMatrix& probabilities, const ConstMatrix& grad,
                         Matrix out) override;
  Status EmbeddingBag(const Bags& bags, const Reduction& reduction, const Table& table,
                      Matrix out) override;
  Status LookUpFeatures(Span<const FeatureLookup> features) override;
  Status HashKeys(Span<const KeyHashing> arrays) override;
  Status BagOfEachId(const Bags& bags, int64_t* bag_numbers) override;
  Status TransposedSum(const SegmentEntries& entries, const ConstMatrix& grad, Matrix out) override;
  Status SparseTransposedSum(const SegmentEntries& entries, const ConstMatrix& grad,
                             int64_t num_rows, RowsAllocator allocate) override;
  Status UniqueRows(const SegmentEntries& entries, int64_t num_rows, RowsAllocator allocate,
                    int64_t* positions) override;
  Status EntryDots(const SegmentEntries& entries, int64_t heads, const Table& data,
                   const ConstMatrix& grad, void* dots) override;
  Status DivideByCounts(const IndexArray& segment_ids, Combiner combiner, const ConstMatrix& in,
                        Matrix out) override;
  Status ExtremaGradient(const SegmentEntries& entries, const ConstMatrix& data,
                         const ConstMatrix& extrema, const ConstMatrix& grad, Matrix out) override;
  Status ExclusiveProduct(const IndexArray& segment_ids, int64_t num_segments,
                          const ConstMatrix& data, Span<const ConstMatrix> directions,
                          Matrix out) override;
  Status GatherSlices(const GatherSpec& spec, const char* params, int64_t slice_bytes,
                      char* out) override;
  Status SliceNumbers(const GatherSpec& spec, int64_t* numbers) override;
  Status SparseReduceToDense(const SparseIndices& input, const AxisReduction& axes,
                             Combiner combiner, const ConstMatrix& values, Matrix out) override;
  Status SparseReduceToSparse(const SparseIndices& input, const AxisReduction& axes,
                              Combiner combiner, const ConstMatrix& values,
                              SparseAllocator allocate) override;
  Status SparseReduceTargets(const SparseIndices& input, const AxisReduction& axes,
                             bool sparse_output, int64_t* targets) override;
  Status SparseOrder(const SparseIndices& input, int64_t* order) override;
  Status SplitEntries(const SparseIndices& input, int64_t axis, Span<const int64_t> bounds,
                      const SplitValues& values, PartAllocator allocate) override;
  Status Convert(const ConstMatrix& in, Matrix out) override;
  Status Copy(const void* source, int64_t bytes, void* target) override;
  Status UpdateRows(const RowUpdate& update) override;
  Status UpdateTables(Span<const TableUpdate> updates) override;

 private:
  // Segment ids, rows, and the limit of each.
  using Checked = std::tuple<const void*, const void*, int64_t, int64_t>;

  Execution& execution_;
  std::optional<Checked> counted_;  // What CountSortedSegments found to be in order and in range.
};

}  // namespace segops::gpu
