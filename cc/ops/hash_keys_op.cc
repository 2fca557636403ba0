// Turns each array of keys into rows of a table with as many as its `num_rows`. An integer goes by
// cc/core/key_hash.h, and a string where StringToHashBucketFast puts it. Both are part of the
// stored format. With a padding id, that integer and the empty string give -1.
#include "cc/core/key_hash.h"
#include "cc/cpu/runtime/items.h"
#include "cc/cpu/runtime/ranges.h"
#include "cc/ops/bag_input.h"
#include "cc/ops/registration.h"
#include "tensorflow/core/platform/fingerprint.h"

namespace segops {
namespace {

Status InferRows(const Inference& op) {
  const std::vector<PartialShape> keys = op.AllDims("keys");
  for (size_t i = 0; i < keys.size(); ++i) SEGOPS_TRY(op.SetOutput(i, keys[i]));
  return {};
}

class HashKeysKernel : public Kernel {
 public:
  explicit HashKeysKernel(const Node& node) : Kernel(node) {
    Require(OptionalId("padding_id", Attr<std::vector<int64_t>>("padding_id"), &padding_id_));
    if (num_rows_.size() != static_cast<size_t>(keys_.count)) {
      Require(InvalidArgument("num_rows must have a number for each array of keys"));
    }
    for (int64_t rows : num_rows_) {
      if (rows >= 1 && rows <= kMaxHashedRows) continue;
      Require(InvalidArgument("num_rows = ", rows, " is not in [1, ", kMaxHashedRows, "]"));
    }
  }

 private:
  Status Run(Call& call) const override {
    const bool takes_strings = input_type(0) == tf::DT_STRING;
    std::vector<KeyHashing> arrays;
    for (int i = 0; i < keys_.count; ++i) {
      const tf::Tensor& keys = call.Input(keys_, i);
      tf::Tensor* rows;
      SEGOPS_TRY(call.AllocateOutput(i, DimsOf(keys), &rows));
      arrays.push_back(
          {takes_strings ? IndexArray{keys.data(), keys.NumElements()} : FlatIndices(keys),
           num_rows_[i], padding_id_, static_cast<int64_t*>(rows->data())});
    }
    return takes_strings ? HashStrings(*call.cpu(), arrays) : call.engine().HashKeys(arrays);
  }

  static Status HashStrings(CpuContext& all_threads, const std::vector<KeyHashing>& arrays) {
    constexpr int64_t kStringCost = 160;
    const auto cost = [&](int64_t i) { return arrays[i].keys.size * kStringCost; };
    return ForEachItem(all_threads, arrays.size(), cost, [&](CpuContext& context, int64_t i) {
      const KeyHashing& array = arrays[i];
      const auto* strings = static_cast<const tf::tstring*>(array.keys.data);
      return ForEachRange(context, array.keys.size, kStringCost, [&](int64_t begin, int64_t end) {
        for (int64_t k = begin; k < end; ++k) {
          const int64_t row = tf::Fingerprint64(strings[k]) % static_cast<uint64_t>(array.num_rows);
          array.rows[k] = array.padding_id && strings[k].empty() ? -1 : row;
        }
        return Status();
      });
    });
  }

  const Argument keys_ = Find("keys");
  const std::vector<int64_t> num_rows_ = Attr<std::vector<int64_t>>("num_rows");
  std::optional<int64_t> padding_id_;
};

REGISTER_OP("Segops>HashKeys")
    .Input("keys: num_arrays * T")
    .Output("rows: num_arrays * int64")
    .Attr("num_arrays: int >= 1")
    .Attr("T: {int16, int32, int64, string}")
    .Attr("num_rows: list(int)")
    .Attr("padding_id: list(int) = []")
    .SetShapeFn(ShapeFunction<InferRows>);
SEGOPS_REGISTER_KERNEL("Segops>HashKeys", HashKeysKernel, Traits());

}  // namespace
}  // namespace segops
