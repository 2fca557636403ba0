#include <utility>

#include "cuda/engine.h"
#include "cuda/grouping.h"
#include "cuda/reduce.h"

namespace segops::gpu {
namespace {

constexpr int kEntriesPerThread = 8;
using Strided = WarpStrided<kEntriesPerThread>;

struct NumberPaddedBags {
  int64_t length;
  Integers bags;

  SEGOPS_DEVICE void operator()(int64_t i) const { bags.Set(i, i / length); }
};

// Each thread checks one split, and finds the bags of a few entries.
struct NumberRaggedBags {
  Integers splits;
  int64_t num_bags;
  int64_t count;
  Integers bags;
  int* flag;

  SEGOPS_DEVICE void operator()(int64_t thread) const {
    if (thread <= num_bags) {
      const int64_t split = splits[thread];
      const bool follows = thread == 0 ? split == 0 : split >= splits[thread - 1];
      if (!follows || (thread == num_bags && split != count)) *flag = 1;
    }
    int64_t bag = 0;
    for (int k = 0; k < kEntriesPerThread; ++k) {
      const int64_t i = Strided::Item(thread, k);
      if (i >= count) return;
      bag = LastWhere(bag, num_bags, [&](int64_t b) { return splits[b] <= i; });
      bags.Set(i, bag);
    }
  }
};

// Copies the elements of a matrix into one with gaps. Every float type has an even size.
struct SpreadRows {
  const uint16_t* packed;
  uint16_t* spaced;
  int64_t length;
  int64_t stride;

  SEGOPS_DEVICE void operator()(int64_t i) const {
    spaced[i / length * stride + i % length] = packed[i];
  }
};

struct Filter {
  EntryFilter filter;
  Weights weights;

  SEGOPS_DEVICE bool Keeps(int64_t id, int64_t i) const {
    return weights.element_size == 8 ? filter.Keeps(id, static_cast<const double*>(weights.data), i)
                                     : filter.Keeps(id, static_cast<const float*>(weights.data), i);
  }
};

struct FilterIds {
  Filter filter;
  Integers ids;
  int64_t num_rows;
  Integers rows;
  int* flag;

  SEGOPS_DEVICE void operator()(int64_t i) const {
    const int64_t id = ids[i];
    const bool kept = filter.Keeps(id, i), inside = InRange(id, num_rows);
    if (kept && !inside) *flag = 1;
    rows.Set(i, kept && inside ? id : -1);
  }
};

struct DropFiltered {
  Filter filter;
  Integers ids;
  int64_t* bags;

  SEGOPS_DEVICE void operator()(int64_t i) const {
    if (!filter.Keeps(ids[i], i)) bags[i] = -1;
  }
};

Status CheckBagsOnHost(Execution& execution, Bags bags, int64_t num_rows) {
  const int64_t weight_bytes =
      bags.filter.positive_weights_only ? bags.ids.size * bags.weights.element_size : 0;
  return execution.CheckOnHost({&bags.ids, &bags.partition, {&bags.weights.data, weight_bytes}},
                               [&] { return CheckBags(bags, num_rows); });
}

// For padded and ragged bags, whose entries are in order already.
void NumberOrderedBags(Execution& execution, const Bags& bags, Integers out) {
  const int64_t count = bags.ids.size;
  if (bags.layout == Bags::Layout::kPadded) {
    return execution.Launch(count, NumberPaddedBags{bags.padded_length(), out});
  }
  execution.Launch(
      std::max(Strided::Threads(count), bags.num_bags + 1),
      NumberRaggedBags{Integers::Of(bags.partition), bags.num_bags, count, out, execution.Flag()});
}

TupleKeys SparseBagKeys(Execution& execution, const Bags& bags) {
  return {execution, bags.partition, BagAxes(bags), execution.Flag()};
}

Status GroupByBag(Execution& execution, const Bags& bags, int64_t num_rows, SortedEntries* sorted) {
  const int64_t count = bags.ids.size;
  const bool sparse = bags.layout == Bags::Layout::kSparse;
  // Without this pass the fold checks the ids itself, which it cannot do after a sort.
  const bool filters = !bags.filter.keeps_all() || sparse;
  Integers rows = Integers::Of(bags.ids);
  if (filters) {
    const Integers ids = std::exchange(rows, Integers::Allocate(execution, count, num_rows));
    execution.Launch(count,
                     FilterIds{{bags.filter, bags.weights}, ids, num_rows, rows, execution.Flag()});
  }
  if (sparse) {
    const Grouping grouping{count, bags.num_bags, rows, num_rows, bags.weights, /*drops=*/false};
    return SortUnlessInOrder(
        execution, KeyEntries(execution, SparseBagKeys(execution, bags), grouping), sorted);
  }
  const Integers keys = Integers::Allocate(execution, count, bags.num_bags);
  NumberOrderedBags(execution, bags, keys);
  *sorted = {count, keys, bags.num_bags, rows, num_rows, bags.weights};
  if (!filters) sorted->flag = execution.Flag();
  return {};
}

// Gives every bag the result of holding `id` alone.
void FillWithDefault(Execution& execution, int64_t id, const Reduction& reduction,
                     const Table& table, Matrix out) {
  const Integers rows{const_cast<int64_t*>(Upload<int64_t>(execution, {&id, 1})), sizeof(id)};
  char* row = execution.Scratch<char>(out.row_bytes());
  ReduceRuns(execution, {1, {}, 1, rows, table.rows}, reduction, table,
             {out.dtype, row, 1, out.cols});
  FillRows(execution, row, out);
}

}  // namespace

Status GpuEngine::EmbeddingBag(const Bags& bags, const Reduction& reduction, const Table& table,
                               Matrix out) {
  SEGOPS_TRY(CheckGpuReduction(reduction, table.dtype, bags.weights.element_size));
  const bool bad_default = bags.default_id && !InRange(*bags.default_id, table.rows);
  if (bad_default || execution_.MustCheck(!out.empty())) {
    SEGOPS_TRY(CheckBagsOnHost(execution_, bags, table.rows));
  }
  if (out.empty()) return {};
  SortedEntries sorted;
  SEGOPS_TRY(GroupByBag(execution_, bags, table.rows, &sorted));
  if (bags.default_id) {
    FillWithDefault(execution_, *bags.default_id, reduction, table, out);
    ReduceRuns(execution_, sorted, reduction, table, out);
  } else {
    Reduce(execution_, sorted, reduction, table, out);
  }
  return {};
}

Status GpuEngine::LookUpFeatures(Span<const FeatureLookup> features) {
  for (const auto& [name, bags, combiner, table, out] : features) {
    Matrix packed{out.dtype, out.data, out.rows, out.cols};
    const bool spreads = out.gap != 0 && !out.empty();
    if (spreads) packed.data = static_cast<char*>(execution_.Scratch(out.rows, out.row_bytes()));
    SEGOPS_TRY(Naming(name, EmbeddingBag(bags, {combiner}, table, packed)));
    if (!spreads) continue;
    const int64_t length = out.row_bytes() / 2;
    execution_.Launch(out.rows * length, SpreadRows{reinterpret_cast<const uint16_t*>(packed.data),
                                                    reinterpret_cast<uint16_t*>(out.data), length,
                                                    length + out.gap / 2});
  }
  return {};
}

Status GpuEngine::BagOfEachId(const Bags& bags, int64_t* bag_numbers) {
  const int64_t count = bags.ids.size;
  if (count == 0) return {};
  if (execution_.MustCheck(true)) {
    SEGOPS_TRY(CheckBagsOnHost(execution_, bags, std::numeric_limits<int64_t>::max()));
  }
  if (bags.layout == Bags::Layout::kSparse) {
    execution_.Launch(count, WriteKeys<TupleKeys>{SparseBagKeys(execution_, bags), bag_numbers});
  } else {
    NumberOrderedBags(execution_, bags, {bag_numbers, sizeof(int64_t)});
  }
  if (!bags.filter.keeps_all()) {
    execution_.Launch(
        count, DropFiltered{{bags.filter, bags.weights}, Integers::Of(bags.ids), bag_numbers});
  }
  return {};
}

}  // namespace segops::gpu
