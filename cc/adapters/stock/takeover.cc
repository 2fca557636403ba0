// Registers our kernels for stock ops, above stock's own. Nothing here runs until it is asked for.
#include <map>

#include "cc/adapters/cpu/cpu_kernel.h"
#include "cc/adapters/stock/lookup_kernels.h"
#include "cc/adapters/stock/scatter_kernels.h"
#include "cc/adapters/stock/segment_kernels.h"
#include "cc/adapters/stock/shortcuts.h"
#include "cc/adapters/stock/sparse_kernels.h"
#include "tensorflow/core/framework/kernel_def.pb.h"
#include "tensorflow/core/framework/kernel_def_builder.h"

namespace segops {
namespace {

struct Takeover {
  KernelFactory make;
  // Our names for the stock op's inputs, in its order. Without any, they keep theirs.
  std::vector<const char*> inputs;
  const char* combiner;
  tf::DataTypeVector types;
  const char* type_attr = "T";
};

// Half types and integer means stay with stock, whose narrow sums give other answers than ours.
const std::map<std::string, Takeover>& Takeovers() {
  static const auto* takeovers = [] {
    auto* all = new std::map<std::string, Takeover>;
    const auto ours = [](const char* op) { return FindInCatalog(Concat("Segops>", op))->make; };
    const tf::DataTypeVector floats = {tf::DT_FLOAT, tf::DT_DOUBLE};
    const tf::DataTypeVector numbers = {tf::DT_FLOAT, tf::DT_DOUBLE, tf::DT_INT32, tf::DT_INT64};
    const tf::DataTypeVector moved = {tf::DT_HALF,  tf::DT_BFLOAT16, tf::DT_FLOAT, tf::DT_DOUBLE,
                                      tf::DT_INT32, tf::DT_INT64,    tf::DT_BOOL};
    const tf::DataTypeVector float_rows = {tf::DT_HALF, tf::DT_BFLOAT16, tf::DT_FLOAT,
                                           tf::DT_DOUBLE};
    using Names = std::initializer_list<std::pair<std::string, const char*>>;

    for (const auto& [name, combiner] :
         Names{{"Sum", "sum"}, {"Prod", "prod"}, {"Max", "max"}, {"Min", "min"}}) {
      (*all)["Segment" + name] = {
          ours("SortedSegmentReduce"), {"data", "segment_ids"}, combiner, numbers};
      (*all)["UnsortedSegment" + name] = {
          name[0] == 'M' ? &MakeFiniteExtremumKernel : ours("UnsortedSegmentReduce"),
          {"data", "segment_ids", "num_segments"},
          combiner,
          numbers};
    }
    (*all)["SegmentMean"] = {ours("SortedSegmentReduce"), {"data", "segment_ids"}, "mean", floats};

    for (const auto& [name, combiner] :
         Names{{"Sum", "sum"}, {"Mean", "mean"}, {"SqrtN", "sqrtn"}}) {
      const std::string op = "SparseSegment" + name;
      (*all)[op] =
          (*all)[op + "WithNumSegments"] = {ours("SparseSegmentReduce"),
                                            {"data", "indices", "segment_ids", "num_segments"},
                                            combiner,
                                            name == "Sum" ? numbers : floats};
      (*all)[op + "Grad"] = (*all)[op + "GradV2"] = {
          &MakeSegmentGradKernel, {"grad", "indices", "segment_ids", "num_rows"}, combiner, floats};
    }

    for (const auto& [name, combiner] : Names{{"Sum", "sum"}, {"Max", "max"}}) {
      const std::vector<const char*> inputs = {"indices", "values", "dense_shape", "axes"};
      (*all)["SparseReduce" + name] = {ours("SparseReduce"), inputs, combiner, numbers};
      (*all)["SparseReduce" + name + "Sparse"] = {ours("SparseReduceToSparse"), inputs, combiner,
                                                  numbers};
    }
    (*all)["SparseSplit"] = {
        ours("SparseSplit"), {"axis", "indices", "values", "dense_shape"}, "", moved};
    (*all)["SparseSplit"].types.push_back(tf::DT_STRING);
    (*all)["GatherNd"] = {ours("GatherNd"), {"params", "indices"}, "", moved, "Tparams"};
    (*all)["ResourceGatherNd"] = {ours("GatherNd"), {"params", "indices"}, "", moved, "dtype"};

    (*all)["Unique"] = {&MakeUniqueKernel, {"x"}, "", {tf::DT_INT32, tf::DT_INT64}};
    (*all)["GatherV2"] = {&MakeGatherKernel, {"params", "indices", "axis"}, "", moved, "Tparams"};
    (*all)["ResourceGather"] = {&MakeGatherKernel, {"params", "indices"}, "", float_rows, "dtype"};
    (*all)["ResourceScatterAdd"] = (*all)["ResourceScatterSub"] = {
        &MakeScatterKernel, {"variable", "indices", "updates"}, "", floats, "dtype"};
    (*all)["ScatterNd"] = {&MakeScatterNdKernel, {"indices", "updates", "shape"}, "sum", numbers};
    for (const auto& [name, combiner] :
         Names{{"Add", "sum"}, {"Sub", "sum"}, {"Max", "max"}, {"Min", "min"}}) {
      (*all)["TensorScatter" + name] = {
          &MakeScatterNdKernel, {"tensor", "indices", "updates"}, combiner, floats};
    }
    (*all)["ResourceSparseApplyAdagrad"] =
        (*all)["ResourceSparseApplyAdagradV2"] = {&MakeSparseAdagradKernel, {}, "", floats};

    (*all)["SparseTensorDenseMatMul"] = {
        &MakeMatMulKernel, {"indices", "values", "dense_shape", "b"}, "", floats};
    (*all)["SparseReorder"] = (*all)["SparseConcat"] = {&MakeOrderingKernel, {}, "", moved};
    (*all)["SparseSoftmax"] = {
        &MakeSparseSoftmaxKernel, {"indices", "values", "dense_shape"}, "", floats};
    (*all)["SparseFillEmptyRows"] = {&MakeFillEmptyRowsKernel, {}, "", moved};
    return all;
  }();
  return *takeovers;
}

// Restates a stock node with the names that our kernels look for.
std::unique_ptr<Kernel> MakeForStock(const Node& stock) {
  const Takeover& takeover = Takeovers().at(stock.def.op());
  Node node = stock;
  if (!takeover.inputs.empty()) node.inputs.clear();
  for (int i = 0; !takeover.inputs.empty() && i < static_cast<int>(node.input_types.size()); ++i) {
    node.inputs[takeover.inputs[i]] = {i, i + 1};
  }
  auto& attrs = *node.def.mutable_attr();
  const bool keepdims = attrs["keep_dims"].b();
  attrs["keepdims"].set_b(keepdims);
  attrs["combiner"].set_s(takeover.combiner);
  if (!attrs["batch_dims"].has_i()) attrs["batch_dims"].set_i(0);
  attrs["bad_indices_policy"].mutable_s();  // Adds an empty one where the op has none.
  return takeover.make(node);
}

bool HasGpuKernel(const std::string& op) {
  const tf::KernelList kernels = tf::GetRegisteredKernelsForOp(op);
  return std::any_of(kernels.kernel().begin(), kernels.kernel().end(),
                     [](const tf::KernelDef& k) { return k.device_type() == tf::DEVICE_GPU; });
}

std::string TakeOver(bool gpu_is_visible) {
  EnableFusion();
  std::string report;
  for (const auto& [op, takeover] : Takeovers()) {
    // A kernel's priority also ranks its device, so ours would pull the op off the GPU.
    if (gpu_is_visible && HasGpuKernel(op)) continue;
    tf::KernelDefBuilder kernel(op.c_str());
    kernel.Device(tf::DEVICE_CPU).Priority(1).TypeConstraint(takeover.type_attr, takeover.types);
    const tf::kernel_factory::OpKernelRegistrar registrar(
        kernel.Build(), "segops::CpuKernel", [](tf::OpKernelConstruction* construction) {
          return static_cast<tf::OpKernel*>(new CpuKernel(construction, &MakeForStock));
        });
    report += op;
    for (tf::DataType type : takeover.types) report += Concat(" ", type);
    report += "\n";
  }
  return report;
}

}  // namespace
}  // namespace segops

// Returns a line for each op taken over: its name and the numbers of its dtypes. Only the first
// call acts.
extern "C" [[gnu::visibility("default")]] const char* segops_take_over(bool gpu_is_visible) {
  static const auto* report = new std::string(segops::TakeOver(gpu_is_visible));
  return report->c_str();
}
