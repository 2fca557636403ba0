// Lookups on random input, good and bad, against the CPU.
#include "tests/gpu/engine/inputs.h"

namespace segops::testing {
namespace {

SEGOPS_TEST(EmbeddingBag, 4 * kSeeds) {
  const DType dtype = in.OneIn(2) ? in.Float() : in.Number();
  const int64_t rows = in.Size(), cols = in.Width();
  Reduction reduction{static_cast<Combiner>(in.Below(6))};
  const bool product = reduction.combiner == Combiner::kProd;
  // Clipped rows are inexact, so their sums are only comparable in the widest type.
  if (dtype == DType::kFloat64 && in.OneIn(2)) reduction.max_norm = in.Pick({0.0, 1.5, 3.0});
  Bags bags = in.BagsOf(reduction.max_norm ? in.Below(200) : in.Count(), rows, dtype, product);
  if (in.OneIn(4)) bags.default_id = in.Below(rows + 1);
  bags.filter.positive_weights_only = bags.weights.present() && in.OneIn(3);

  const Table table = in.TableOf(in.Values(dtype, rows, cols, product));
  CompareWithOneWait(in, [&](Engine& engine, Outputs& out) {
    return engine.EmbeddingBag(bags, reduction, table, out.Get(0, dtype, bags.num_bags, cols));
  });
  CompareWithOneWait(in, [&](Engine& engine, Outputs& out) {
    return engine.BagOfEachId(bags, out.Integers(0, bags.ids.size));
  });
}

SEGOPS_TEST(ClippedRows, kSeeds) {
  const DType dtype = in.Float();
  const Table table{in.Values(dtype, 20, in.Width())};
  Bags bags;
  bags.ids = in.Array("ids", in.Ids(bags.num_bags = in.Size(), table.rows));
  CompareWithOneWait(in, [&](Engine& engine, Outputs& out) {
    return engine.EmbeddingBag(bags, {Combiner::kSum, {}, 1.5}, table,
                               out.Get(0, dtype, bags.num_bags, table.cols));
  });
}

SEGOPS_TEST(LookUpFeatures, kSeeds) {
  const DType dtype = in.Float();
  std::vector<FeatureLookup> features(in.Pick({1, 2, 3, 9}));
  in.SpoilLessOften(features.size());
  const int64_t margin = in.Pick({0, 1, 8});
  for (FeatureLookup& feature : features) {
    const Table table{in.Values(dtype, in.Size(), in.Width())};
    feature = {std::string_view("abcdefghi").substr(&feature - features.data(), 1),
               in.BagsOf(in.Count(), table.rows, dtype),
               static_cast<Combiner>(in.Below(5)),
               table,
               {}};
  }
  const Outcome outcome = Compare([&](Engine& engine, Outputs& out) {
    for (size_t i = 0; i < features.size(); ++i) {
      const int64_t cols = features[i].table.cols;
      features[i].out =
          out.Get(i, dtype, features[i].bags.num_bags, margin + cols).columns(margin, cols);
    }
    return engine.LookUpFeatures(features);
  });
  EXPECT(outcome.waits <= 2);
}

SEGOPS_TEST(HashKeys, kSeeds) {
  std::vector<KeyHashing> arrays(in.Pick({1, 2, 30}));
  for (KeyHashing& array : arrays) {
    array = {in.Array("keys", in.Spoiled(in.Ids(in.Size(), 100), 100)), 1 + in.Size(), {}, nullptr};
    if (in.OneIn(2)) array.padding_id = in.Below(100);
  }
  const Outcome outcome = Compare([&](Engine& engine, Outputs& out) {
    for (size_t i = 0; i < arrays.size(); ++i)
      arrays[i].rows = out.Integers(i, arrays[i].keys.size);
    return engine.HashKeys(arrays);
  });
  EXPECT(outcome.waits == 0);
}

}  // namespace
}  // namespace segops::testing
