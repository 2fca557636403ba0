// tf_segops._engine: the engine over DLPack arrays, with no TensorFlow involved.
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <optional>
#include <string>

#include "cc/bindings/dlpack_array.h"
#include "cc/bindings/standalone_context.h"
#include "cc/cpu/engine.h"

namespace segops {
namespace {

namespace py = pybind11;
using IsaChoice = std::optional<std::string>;

Isa ChooseIsa(const IsaChoice& name) {
  Isa isa;
  Raise(name ? ParseIsa(*name, &isa) : DefaultIsa(&isa));
  return isa;
}

Reduction ReductionOf(const std::string& combiner) {
  Reduction reduction;
  Raise(ParseCombiner(combiner, &reduction.combiner));
  return reduction;
}

// Checks that `out` has the shape leading + row and the table's dtype.
Matrix OutputFor(const DlpackArray& out, const PartialShape& leading, const PartialShape& row,
                 const Table& table) {
  PartialShape expected = leading.Then(row);
  Raise(MergeShape("the result", &expected, "out", out.shape()));
  const Matrix matrix = out.AsMatrix(row);
  if (matrix.dtype != table.dtype) Raise(InvalidArgument("out must have the data's dtype"));
  return matrix;
}

template <class Work>
void Run(const IsaChoice& isa, int threads, const Work& work) {
  StandaloneContext context(ChooseIsa(isa), threads);
  const py::gil_scoped_release unlocked;
  Raise(work(CpuEngine(context)));
}

void ReduceEntries(const py::object& data_object, const py::object& ids_object,
                   const py::object& out_object, const py::object& indices_object,
                   const py::object& weights_object, const std::string& combiner, bool sorted,
                   int threads, const IsaChoice& isa) {
  const DlpackArray data(data_object, "data"), ids(ids_object, "segment_ids"),
      out(out_object, "out"), indices(indices_object, "indices"),
      weights(weights_object, "weights");
  if (!ids.present()) Raise(InvalidArgument("segment_ids must be an array"));
  PartialShape row;
  Raise(SegmentRowShape(
      {{data.shape()}, ids.shape(), indices.optional_shape(), weights.optional_shape(), sorted},
      &row));
  const SegmentEntries entries{ids.AsIndices(), indices.AsIndices(), weights.AsWeights(), sorted};
  const Table table = data.AsTable(row);
  const Matrix result = OutputFor(out, PartialShape::OfRank(1), row, table);
  const Reduction reduction = ReductionOf(combiner);
  Run(isa, threads,
      [&](CpuEngine engine) { return engine.SegmentReduce(entries, reduction, table, result); });
}

void LookUpBags(const py::object& params_object, const py::object& ids_object,
                const py::object& out_object, const py::object& splits_object,
                const py::object& weights_object, const std::string& combiner,
                std::optional<int64_t> padding_id, std::optional<double> max_norm, int threads,
                const IsaChoice& isa) {
  const DlpackArray params(params_object, "params"), ids(ids_object, "ids"), out(out_object, "out"),
      splits(splits_object, "row_splits"), weights(weights_object, "weights");
  Bags bags;
  bags.layout = splits.present() ? Bags::Layout::kRagged : Bags::Layout::kPadded;
  PartialShape shape, row;
  Raise(RowShape("params", {params.shape()}, &row));
  Raise(BagArrayShape(
      {bags.layout, false, ids.shape(), splits.optional_shape(), {}, weights.optional_shape(), {}},
      &shape));
  const Table table = params.AsTable(row);
  const Matrix result = OutputFor(out, shape, row, table);
  bags.ids = ids.AsIndices();
  bags.partition = splits.AsIndices();
  bags.num_bags = result.rows;
  bags.weights = weights.AsWeights();
  bags.filter.padding_id = padding_id;
  Reduction reduction = ReductionOf(combiner);
  reduction.max_norm = max_norm;
  Run(isa, threads,
      [&](CpuEngine engine) { return engine.EmbeddingBag(bags, reduction, table, result); });
}

py::dict BuildInfo() {
  py::list supported;
  for (Isa isa : SupportedIsas()) supported.append(IsaName(isa));
  return py::dict(py::arg("tensorflow") = SEGOPS_TENSORFLOW_VERSION,
                  py::arg("instruction_set") = IsaName(ChooseIsa({})),
                  py::arg("instruction_sets") = supported,
                  py::arg("cuda_targets") = py::str(SEGOPS_CUDA_TARGETS).attr("split")());
}

}  // namespace

PYBIND11_MODULE(_engine, module) {
  using py::literals::operator""_a;
  module.def("build_info", &BuildInfo);
  module.def("segment_reduce", &ReduceEntries, "data"_a, "segment_ids"_a, "out"_a, py::kw_only(),
             "indices"_a = py::none(), "weights"_a = py::none(), "combiner"_a = "sum",
             "sorted"_a = false, "threads"_a = 1, "instruction_set"_a = py::none(),
             "Reduces `data` into `out`, which has a row per segment.");
  module.def("embedding_bag", &LookUpBags, "params"_a, "ids"_a, "out"_a, py::kw_only(),
             "row_splits"_a = py::none(), "weights"_a = py::none(), "combiner"_a = "sum",
             "padding_id"_a = py::none(), "max_norm"_a = py::none(), "threads"_a = 1,
             "instruction_set"_a = py::none(),
             "Looks up ragged bags, or padded ones without `row_splits`, into `out`.");
}

}  // namespace segops
