// A tensor with a row for each entry, described but not yet built.
#pragma once

#include <memory>
#include <mutex>
#include <optional>

#include "cc/ops/call.h"
#include "tensorflow/core/framework/variant_tensor_data.h"

namespace segops {

class Deferred {
 public:
  // table[rows]. The rows have been checked.
  struct Gathered {
    tf::Tensor table, rows;

    ConstMatrix matrix() const;
  };

  // Row i is mask[i] ? weights[i] * first[i] : 0, or mask[i] ? first[i] * second[i] : 0.
  struct Terms {
    Gathered first;
    std::optional<Gathered> second = {};
    std::optional<tf::Tensor> weights = {};  // One for each entry and head.
    std::optional<tf::Tensor> mask = {};     // One for each entry.
  };

  Deferred() = default;
  explicit Deferred(const tf::Tensor& built);
  Deferred(Terms terms, tf::TensorShape shape);
  // `values` has one element, or one for each entry.
  static Deferred Repeating(const tf::Tensor& values, tf::TensorShape shape);

  const tf::TensorShape& shape() const { return shape_; }
  tf::DataType dtype() const { return dtype_; }
  // Each is null for a tensor of another kind.
  const Terms* terms() const { return terms_ ? &*terms_ : nullptr; }
  const tf::Tensor* repeated() const { return repeated_ ? &*repeated_ : nullptr; }

  // Builds it once, however many ops ask.
  Status Build(Call& call, tf::Tensor* tensor) const;

  // A variant needs these, but this one never leaves its device.
  std::string TypeName() const { return "segops::Deferred"; }
  void Encode(tf::VariantTensorData*) const {}
  bool Decode(tf::VariantTensorData) { return false; }

 private:
  struct Built {
    std::mutex mutex;
    std::optional<tf::Tensor> tensor;
  };

  tf::TensorShape shape_;
  tf::DataType dtype_ = tf::DT_INVALID;
  std::optional<Terms> terms_;
  std::optional<tf::Tensor> repeated_;
  std::shared_ptr<Built> built_ = std::make_shared<Built>();
};

Status NewTensor(Call& call, tf::DataType dtype, const tf::TensorShape& shape, tf::Tensor* tensor);

}  // namespace segops
