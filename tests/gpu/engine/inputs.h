// Seeded random inputs, which favour the awkward: empty, odd, misaligned, skewed and bad.
#pragma once

#include <algorithm>
#include <list>
#include <random>

#include "tests/gpu/engine/comparison.h"

namespace segops::testing {

using List = std::vector<int64_t>;

class Inputs {
 public:
  explicit Inputs(int seed) : random_(seed) {}

  int64_t Below(int64_t limit) { return limit <= 0 ? 0 : random_() % limit; }
  bool OneIn(int64_t odds) { return Below(odds) == 0; }
  template <class T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Below(choices.size())];
  }

  DType Float() { return static_cast<DType>(Below(4)); }
  DType Native() { return Pick({DType::kFloat32, DType::kFloat64}); }
  DType Number() { return OneIn(3) ? static_cast<DType>(6 + Below(8)) : Float(); }
  int64_t Width() { return OneIn(40) ? 132 : Pick({0, 1, 1, 2, 3, 4, 7, 8, 16, 24, 33}); }
  int64_t Size() { return OneIn(2 * spoiling_odds_ + 1) ? 0 : Pick({1, 2, 7, 16, 64, 300, 1000}); }
  // Each side of a batch, of a window, and of a window of windows.
  int64_t Count() { return OneIn(40) ? 17000 : Pick({0, 1, 7, 9, 16, 17, 127, 128, 513, 1500}); }

  Reduction ReductionFor(DType dtype) {
    Reduction reduction{static_cast<Combiner>(Below(6))};
    if (OneIn(2)) reduction.empty_value = EmptyValue::Neutral(reduction.combiner, dtype);
    return reduction;
  }

  // Uniform, or with most on one hot id.
  List Ids(int64_t count, int64_t limit) {
    const int64_t hot = Below(limit), odds = Pick({1, 1, 2, 50});
    List ids(count);
    for (int64_t& id : ids) id = OneIn(odds) ? Below(limit) : hot;
    return ids;
  }

  List Sorted(List values) {
    std::sort(values.begin(), values.end());
    return values;
  }

  List WithDropped(List ids) {
    if (OneIn(2)) return ids;
    for (int64_t& id : ids) id = OneIn(4) ? -1 - Below(3) : id;
    return ids;
  }

  // Sometimes spoils a value. Some of the bad ones would be good if cut to 32 bits.
  List Spoiled(List values, int64_t limit) {
    if (values.empty() || !OneIn(spoiling_odds_)) return values;
    values[Below(values.size())] = Pick<int64_t>({-1, limit, 1LL << 32, INT64_MIN, INT64_MAX - 1});
    return values;
  }

  // `count` tuples inside `shape`, sometimes in order.
  List Tuples(int64_t count, const List& shape) {
    std::vector<List> tuples(count);
    for (int64_t size : shape) {
      const List coordinates = Spoiled(Ids(count, size), size);
      for (int64_t i = 0; i < count; ++i) tuples[i].push_back(coordinates[i]);
    }
    if (OneIn(2)) std::sort(tuples.begin(), tuples.end());
    List flat;
    for (const List& tuple : tuples) flat.insert(flat.end(), tuple.begin(), tuple.end());
    return flat;
  }

  // In a type of at least `min_size` bytes that holds the values.
  IndexArray Array(const char* name, const List& values, List shape = {}, int min_size = 2) {
    int size = std::max(min_size, Pick({2, 4, 8}));
    for (int64_t v : values) {
      size = std::max(size, v != static_cast<int32_t>(v)   ? 8
                            : v != static_cast<int16_t>(v) ? 4
                                                           : 2);
    }
    char* data = blocks_.Allocate(values.size() * size, OneIn(4) ? size : 0);
    for (size_t i = 0; i < values.size(); ++i) {
      std::copy_n(reinterpret_cast<const char*>(&values[i]), size, data + i * size);
    }
    if (shape.empty()) shape.push_back(values.size());
    return {data, static_cast<int64_t>(values.size()), size, name, shapes_.emplace_back(shape)};
  }

  // Sums and products of these floats are exact, in any order. Integers take their whole range.
  ConstMatrix Values(DType dtype, int64_t rows, int64_t cols, bool for_products = false) {
    const int64_t size = SizeOf(dtype);
    char* data = blocks_.Allocate(rows * cols * size, OneIn(6) ? size : 0);
    if (IsInteger(dtype)) {
      std::generate_n(data, rows * cols * size, [&] { return random_() | for_products; });
    }
    for (int64_t i = 0; IsFloat(dtype) && i < rows * cols; ++i) {
      Write(dtype, data, i, for_products ? Pick({1, -1}) : (Below(17) - 8) / 4.0);
    }
    if (IsFloat(dtype) && rows * cols > 0 && OneIn(5)) {
      Write(dtype, data, Below(rows * cols), Pick<double>({0, NAN, INFINITY, -INFINITY}));
    }
    return {dtype, data, rows, cols};
  }

  // Sometimes in shards, of which some may be empty.
  Table TableOf(const ConstMatrix& values) {
    if (!OneIn(4)) return {values};
    List starts = Sorted(Ids(Pick({2, 3, 12}), values.rows + 1));
    starts[0] = 0;
    starts.push_back(values.rows);
    std::vector<Table::Shard>& shards = shards_.emplace_back();
    for (size_t s = 0; s + 1 < starts.size(); ++s) {
      const int64_t bytes = (starts[s + 1] - starts[s]) * values.row_bytes();
      char* data = blocks_.Allocate(bytes, OneIn(10) ? SizeOf(values.dtype) : 0);
      std::copy_n(values.row(starts[s]), bytes, data);
      shards.push_back({data, starts[s]});
    }
    return {{values.dtype, shards[0].data, values.rows, values.cols}, shards};
  }

  int64_t HeadsOf(int64_t cols) {
    const int64_t heads = Pick({1, 2, 3, 4, 11});
    return cols % heads == 0 ? heads : 1;
  }

  Weights MaybeWeights(DType dtype, int64_t count, int64_t heads, bool for_products = false) {
    if (!IsFloat(dtype) || OneIn(2)) return {};
    const DType type = ComputeType(dtype);
    char* data = blocks_.Allocate(count * heads * SizeOf(type));
    for (int64_t i = 0; i < count * heads; ++i) {
      Write(type, data, i, for_products ? Pick({1, -1}) : (Below(7) - 2) / 2.0);
    }
    return {data, static_cast<int>(SizeOf(type)), heads};
  }

  // Unsorted. Without `num_rows`, entry i reads row i.
  SegmentEntries Entries(int64_t count, int64_t num_segments, std::optional<int64_t> num_rows) {
    SegmentEntries entries{
        Array("segment_ids", Spoiled(WithDropped(Ids(count, num_segments)), num_segments))};
    if (num_rows) entries.rows = Array("indices", Spoiled(Ids(count, *num_rows), *num_rows), {}, 4);
    return entries;
  }

  // In any layout, with any filter, and sometimes with a bad value.
  Bags BagsOf(int64_t count, int64_t rows, DType dtype, bool for_products = false) {
    Bags bags;
    bags.layout = static_cast<Bags::Layout>(Below(3));
    const int64_t size = Size(), across = bags.layout == Bags::Layout::kSparse ? Pick({1, 3}) : 1;
    const List& dense_shape = shapes_.emplace_back(List{size, across, 5});
    bags.shape = Shape(dense_shape).first(2);
    bags.num_bags = size * across;
    List ids_shape;
    if (bags.layout == Bags::Layout::kPadded) {
      ids_shape = {size, count / (size + 1) + Below(3)};
      count = ids_shape[0] * ids_shape[1];
    } else if (bags.layout == Bags::Layout::kRagged) {
      List splits = Sorted(Ids(bags.num_bags + 1, count + 1));
      splits.back() = count;
      splits[0] = 0;
      bags.partition = Array("row_splits", Spoiled(splits, count + 1));
    } else {
      bags.dense_shape = dense_shape;
      bags.partition = Array("indices", Tuples(count, dense_shape), {count, 3});
    }
    List ids = Spoiled(Ids(count, rows), rows);
    bags.weights = MaybeWeights(dtype, count, 1, for_products);
    if (OneIn(3)) ids = WithDropped(ids), bags.filter.min_id = 0;
    if (OneIn(5)) bags.filter.max_id = rows - 1;
    if (OneIn(4)) bags.filter.padding_id = Below(rows);
    bags.ids = Array("ids", ids, ids_shape);
    return bags;
  }

  // With many inputs in one job, most jobs would have a bad one.
  void SpoilLessOften(int64_t times) { spoiling_odds_ *= times; }

  Blocks& blocks() { return blocks_; }

  ConstMatrix Floats(const std::vector<float>& values, int64_t cols) {
    return {DType::kFloat32, reinterpret_cast<const char*>(blocks_.Copy(values)),
            static_cast<int64_t>(values.size()) / cols, cols};
  }

 private:
  std::mt19937_64 random_;
  int64_t spoiling_odds_ = 12;
  Blocks blocks_;
  std::list<List> shapes_;
  std::list<std::vector<Table::Shard>> shards_;
};

constexpr int kSeeds = 300;

// Good input costs one wait, whether for a size, the verdict or both.
inline void CompareWithOneWait(Inputs& in, const Job& job) {
  const Outcome outcome = Compare(job, {in.OneIn(6)});
  EXPECT(!outcome.status.ok() || outcome.waits <= 1);
}

// A test runs once for each seed below `seeds`.
bool AddTest(const char* name, int seeds, void (*body)(Inputs&));

#define SEGOPS_TEST(name, seeds)                          \
  void name(Inputs&);                                     \
  const bool added_##name = AddTest(#name, seeds, &name); \
  void name([[maybe_unused]] Inputs& in)

}  // namespace segops::testing
