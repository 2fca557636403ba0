// The jobs that a device runs for the ops.
#pragma once

#include <array>
#include <cstdint>

#include "cc/core/combiner.h"
#include "cc/core/function_ref.h"
#include "cc/core/plan.h"
#include "cc/core/random_rounding.h"
#include "cc/core/sparse_shapes.h"
#include "cc/core/update_rules.h"

namespace segops {

// Tuples along the last axis of `indices` pick slices of an array.
struct GatherSpec {
  Shape params_shape;
  IndexArray indices;
  int64_t batch_dims;
  bool ignore_bad_indices;
};

struct SplitValues {
  // Copies `count` consecutive elements from `source`, each to its own target.
  using Mover = void (*)(const char* source, char* const* targets, int64_t count);

  const char* data;
  int64_t element_size;  // 1, 2, 4, 8 or 16, unless there is a mover.
  Mover move = nullptr;  // For elements that own memory, on the CPU.
};

// One lookup among several. `out` may have gaps, and `name` starts its error messages.
struct FeatureLookup {
  std::string_view name;
  Bags bags;
  Combiner combiner;
  Table table;
  Matrix out;
};

// rows[i] = RowOfKey(keys[i], num_rows), or -1 for padding.
struct KeyHashing {
  IndexArray keys;
  int64_t num_rows;
  std::optional<int64_t> padding_id;
  int64_t* rows;
};

// What an optimizer's step does, and to what. The variable has a float type. The slots have its
// width, and all have either its type or the ComputeType. A row slot has the latter.
struct UpdateTarget {
  UpdateRule rule;
  const void* step_sizes;  // The rule's, in the compute type.
  std::array<double, kMaxConstants> constants;
  Matrix variable;
  Matrix slots[kMaxSlots];
  void* row_slot = nullptr;
  // With this, a variable of a half type is rounded by RoundAtRandom, and not to the nearest.
  std::optional<RandomRounding> rounding = {};
};

struct RowUpdate : UpdateTarget {
  IndexArray rows;    // In any order, and may repeat.
  ConstMatrix grads;  // A row for each of `rows`, of the variable's type and width.

  // With these, entry i brings weights[i] * grads[segment_ids[i]], unless its id is negative. That
  // spares writing out SparseTransposedSum's result.
  IndexArray segment_ids = {};
  Weights weights = {};
};

// Part of a table's gradient, given as a lookup and the gradient of its result.
struct GradientTerm {
  Bags bags;          // Without a default id.
  Combiner combiner;  // A sum, mean or sqrtn.
  ConstMatrix grads;  // A row for each bag. It may have gaps.
  // If present, these name each id's bag, or drop it if negative, in place of layout and filter.
  IndexArray segment_ids = {};
};

struct TableUpdate : UpdateTarget {
  std::string_view name;
  Span<const GradientTerm> terms;
  const void* divisor = nullptr;  // If present, of the gradient: a number of the compute type.
};

// Given the size of a result that depends on the data, these point at room for it. `rows` has the
// integer type of the entries' rows. `values` is null where the job has none.
using RowsAllocator = FunctionRef<Status(int64_t count, void** rows, Matrix* values)>;
using SparseAllocator = FunctionRef<Status(int64_t count, int64_t** indices, Matrix* values)>;
using PartAllocator =
    FunctionRef<Status(int64_t part, int64_t count, int64_t** indices, char** values)>;

// The most directions that ExclusiveProduct takes.
constexpr int64_t kMaxDirections = 3;

// Serves one execution of an op. Arrays lie in the device's memory; shapes, spans and options in
// the host's. Shapes must have passed the rules in shapes.h. Every job writes all of its output,
// or names the first bad id or index with the messages of checks.h.
//
// A device overrides the jobs that it has. An op that needs another is listed as CpuOnly.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wunused-parameter"
class Engine {
 public:
  // As their namesakes in checks.h. A device that must wait for the count may check the entries
  // then, and spare SegmentReduce a second wait.
  virtual Status CountSortedSegments(const SegmentEntries& entries, int64_t num_rows,
                                     int64_t* num_segments) {
    return Lacks(__func__);
  }
  virtual Status CheckEqual(const IndexArray& array, const IndexArray& expected) {
    return Lacks(__func__);
  }

  // Writes those two parts of a PreparedPlan, with -1 in the order for each dropped entry.
  virtual Status MakePlan(const IndexArray& segment_ids, int64_t num_segments, int64_t* offsets,
                          int64_t* order) {
    return Lacks(__func__);
  }

  // Without entries.rows, `table` has a row per entry. `out` has its type, or for a mean of
  // integers may have their QuotientType.
  virtual Status SegmentReduce(const SegmentEntries& entries, const Reduction& reduction,
                               const Table& table, Matrix out) {
    return Lacks(__func__);
  }

  // Normalises each column within each segment, for float32 and float64. A dropped entry gives 0,
  // and so does a segment whose logits are all minus infinity.
  virtual Status SegmentSoftmax(const IndexArray& segment_ids, int64_t num_segments,
                                const ConstMatrix& logits, Matrix out) {
    return Lacks(__func__);
  }

  // The gradient of the logits, given the result and its gradient.
  virtual Status SoftmaxGradient(const IndexArray& segment_ids, int64_t num_segments,
                                 const ConstMatrix& probabilities, const ConstMatrix& grad,
                                 Matrix out) {
    return Lacks(__func__);
  }

  virtual Status EmbeddingBag(const Bags& bags, const Reduction& reduction, const Table& table,
                              Matrix out) {
    return Lacks(__func__);
  }

  // For float tables. Names the first feature that has a bad value.
  virtual Status LookUpFeatures(Span<const FeatureLookup> features) { return Lacks(__func__); }

  virtual Status HashKeys(Span<const KeyHashing> arrays) { return Lacks(__func__); }

  // The bag that each id belongs to, or -1 where the filter drops it.
  virtual Status BagOfEachId(const Bags& bags, int64_t* bag_numbers) { return Lacks(__func__); }

  // The next four differentiate out[segment_ids[i]] += weights[i] * data[rows[i]]. Their entries
  // have rows and may come in any order.

  // out[rows[i]] += weights[i] * grad[segment_ids[i]].
  virtual Status TransposedSum(const SegmentEntries& entries, const ConstMatrix& grad, Matrix out) {
    return Lacks(__func__);
  }

  // As TransposedSum, for the rows that occur, in rising order.
  virtual Status SparseTransposedSum(const SegmentEntries& entries, const ConstMatrix& grad,
                                     int64_t num_rows, RowsAllocator allocate) {
    return Lacks(__func__);
  }

  // The rows that occur, and where each entry's row stands among them, or -1 if it is dropped.
  virtual Status UniqueRows(const SegmentEntries& entries, int64_t num_rows, RowsAllocator allocate,
                            int64_t* positions) {
    return Lacks(__func__);
  }

  // dots[i, h] is the dot product of data[rows[i]] and grad[segment_ids[i]] over the columns of
  // head h, in the compute type, or 0 for a dropped entry.
  virtual Status EntryDots(const SegmentEntries& entries, int64_t heads, const Table& data,
                           const ConstMatrix& grad, void* dots) {
    return Lacks(__func__);
  }

  // Divides each segment's row as an unweighted mean or sqrtn would its sum, and copies that of an
  // empty segment. For float32 and float64. A negative id is dropped.
  virtual Status DivideByCounts(const IndexArray& segment_ids, Combiner combiner,
                                const ConstMatrix& in, Matrix out) {
    return Lacks(__func__);
  }

  // Shares grad[s] equally, column by column, among the entries of segment s that equal extrema[s].
  // A NaN equals a NaN. For float32 and float64, without weights.
  virtual Status ExtremaGradient(const SegmentEntries& entries, const ConstMatrix& data,
                                 const ConstMatrix& extrema, const ConstMatrix& grad, Matrix out) {
    return Lacks(__func__);
  }

  // The same where the entries have rows and one weight each, which are compared once multiplied.
  virtual Status WeightedExtremaGradient(const SegmentEntries& entries, const ConstMatrix& data,
                                         const ConstMatrix& extrema, const ConstMatrix& grad,
                                         Matrix out, void* weights_grad) {
    return Lacks(__func__);
  }

  // out[i] is the product of the other rows in i's segment, differentiated once along each of
  // `directions`, which have the shape of `data`. Zeros and underflow are safe. For
  // float32, float64 and complex types.
  virtual Status ExclusiveProduct(const IndexArray& segment_ids, int64_t num_segments,
                                  const ConstMatrix& data, Span<const ConstMatrix> directions,
                                  Matrix out) {
    return Lacks(__func__);
  }

  // Copies the slices picked, with zeros for those ignored. With no bytes, only checks.
  virtual Status GatherSlices(const GatherSpec& spec, const char* params, int64_t slice_bytes,
                              char* out) {
    return Lacks(__func__);
  }

  // The row-major number of each slice picked, or -1 for one ignored.
  virtual Status SliceNumbers(const GatherSpec& spec, int64_t* numbers) { return Lacks(__func__); }

  // The next three reduce axes of a sparse tensor. Entries may be unordered or repeated, and
  // implicit zeros take no part. `values` and `out` have one column.

  // Gives 0 where no entry falls.
  virtual Status SparseReduceToDense(const SparseIndices& input, const AxisReduction& axes,
                                     Combiner combiner, const ConstMatrix& values, Matrix out) {
    return Lacks(__func__);
  }

  // The output is in row-major order. Memory follows the number of entries, whatever the shape.
  virtual Status SparseReduceToSparse(const SparseIndices& input, const AxisReduction& axes,
                                      Combiner combiner, const ConstMatrix& values,
                                      SparseAllocator allocate) {
    return Lacks(__func__);
  }

  // The position of each entry's result among the values of the dense or the sparse output.
  virtual Status SparseReduceTargets(const SparseIndices& input, const AxisReduction& axes,
                                     bool sparse_output, int64_t* targets) {
    return Lacks(__func__);
  }

  // The entries' positions in row-major order, where repeated ones keep theirs.
  virtual Status SparseOrder(const SparseIndices& input, int64_t* order) { return Lacks(__func__); }

  // Part p takes the entries in [bounds[p], bounds[p + 1]) along `axis`, in their order.
  virtual Status SplitEntries(const SparseIndices& input, int64_t axis, Span<const int64_t> bounds,
                              const SplitValues& values, PartAllocator allocate) {
    return Lacks(__func__);
  }

  // From a half type to float32, or back.
  virtual Status Convert(const ConstMatrix& in, Matrix out) { return Lacks(__func__); }

  virtual Status Copy(const void* source, int64_t bytes, void* target) { return Lacks(__func__); }

  // Sums the gradients of each row, then updates it once. A bad row leaves everything unchanged.
  virtual Status UpdateRows(const RowUpdate& update) { return Lacks(__func__); }

  // Likewise for distinct variables. A bad value in any term leaves them all unchanged.
  virtual Status UpdateTables(Span<const TableUpdate> updates) { return Lacks(__func__); }

 protected:
  ~Engine() = default;

 private:
  static Status Lacks(const char* job) {
    return {Status::Code::kUnimplemented, Concat("this device has no job ", job)};
  }
};
#pragma GCC diagnostic pop

}  // namespace segops
