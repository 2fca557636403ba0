// The gradient and an optimizer's step, for any number of tables. Each feature is a term of its
// table's gradient: a lookup, and the gradient of that lookup's result.
//
//   feature_grads[i]    which of `grads` that is
//   feature_columns[i]  where it starts along the last axis, or -1 if it is the whole tensor
//   layouts[i]          'entries' if the feature's partition holds the bag of each id, or -1
//   padded[i], padding_ids[i], drops_negative[i], ignores_bad[i]   the ids that did not count
//
// `divisors` has one for each table's gradient, or none. `streams` serve random rounding.
#include "cc/core/checks.h"
#include "cc/ops/features.h"
#include "cc/ops/registration.h"
#include "cc/ops/update_kernel.h"

namespace segops {
namespace {

class UpdateTablesKernel : public UpdateKernel {
 public:
  explicit UpdateTablesKernel(const Node& node)
      : UpdateKernel(node, node.def.attr().at("num_tables").i(),
                     node.def.attr().at("num_slots").i()) {
    Require(Parse([&](const char* name) -> auto& { return node.def.attr().at(name); }));
  }

 private:
  struct Term : Feature {
    int64_t grad;
    int64_t column;
    BagRules rules;
  };

  Status Parse(AttrFinder attr) {
    std::vector<Feature> features;
    SEGOPS_TRY(ListFeatures(attr, Find("ids").first, {}, &features));
    const auto list = [&](const char* name) -> auto& { return attr(name).list(); };
    SEGOPS_TRY(RequireOneEach({list("feature_grads").i_size(), list("feature_columns").i_size(),
                               list("padded").b_size(), list("padding_ids").i_size(),
                               list("drops_negative").b_size(), list("ignores_bad").b_size()},
                              features.size()));
    const int num_tables = attr("num_tables").i();
    if (list("table_names").s_size() != num_tables ||
        (divisors_.count != 0 && divisors_.count != num_tables)) {
      return InvalidArgument("table_names, and any divisors, must have one for each table");
    }
    names_.assign(list("table_names").s().begin(), list("table_names").s().end());
    terms_.resize(num_tables);
    for (size_t i = 0; i < features.size(); ++i) {
      Term term{features[i], list("feature_grads").i(i), list("feature_columns").i(i), {}};
      if (!InRange(term.grad, grads_.count))
        return InvalidArgument("there is no grads[", term.grad, "]");
      if (FoldOf(term.combiner) != Fold::kAdd ||
          (term.arguments.layout == "entries" && Divides(term.combiner))) {
        return InvalidArgument("feature ", i, " cannot have combiner '", list("combiners").s(i),
                               "'");
      }
      if (list("padded").b(i)) term.rules.filter.padding_id = list("padding_ids").i(i);
      if (list("drops_negative").b(i)) term.rules.filter.min_id = 0;
      term.rules.ignore_bad_ids = list("ignores_bad").b(i);
      term.arguments.ids_name = "indices";
      terms_[term.table].push_back(term);
    }
    return {};
  }

  Status Run(Call& call) const override {
    const int64_t count = Find("ids").count;
    TableInput variables;
    std::vector<BagInput> inputs(count);
    std::vector<GradientTerm> terms(count);
    std::vector<TableUpdate> updates;
    int64_t next = 0;
    const auto add = [&](int table, const UpdateTarget& target, const PartialShape& row) {
      const Span<const GradientTerm> own(terms.data() + next, terms_[table].size());
      for (const Term& term : terms_[table]) {
        SEGOPS_TRY(Naming(names_[table],
                          ReadTerm(call, term, target.variable, row, &inputs[next], &terms[next])));
        ++next;
      }
      updates.push_back({target, names_[table], own});
      return divisors_.count == 0 ? Status()
                                  : ReadDivisor(call.Input(divisors_, table), &updates.back());
    };
    SEGOPS_TRY(Open(call, streams_, &variables, add));
    return call.engine().UpdateTables(updates);
  }

  static Status ReadDivisor(const tf::Tensor& divisor, TableUpdate* update) {
    SEGOPS_TRY(RequireRank("a divisor", DimsOf(divisor), 0));
    update->divisor = divisor.data();
    return {};
  }

  Status ReadTerm(Call& call, const Term& term, const Matrix& variable, const PartialShape& row,
                  BagInput* input, GradientTerm* read) const {
    const tf::Tensor& grad = call.Input(grads_, term.grad);
    const PartialShape given = DimsOf(grad);
    SEGOPS_TRY(RequireRankAtLeast("values", given, term.column >= 0));
    BagArguments arguments = term.arguments;
    if (arguments.layout == "entries") {
      PartialShape ids = call.Dims(arguments.ids);
      SEGOPS_TRY(MergeShape("indices", &ids, "segment_ids", call.Dims(arguments.partition)));
      SEGOPS_TRY(RequireRankAtLeast("values", given, 1));
      read->segment_ids = call.Indices(arguments.partition, "segment_ids");
      arguments.layout = "single";
      arguments.partition.count = 0;
    }
    SEGOPS_TRY(input->Read(call, arguments, term.rules, variable.rows));
    read->bags = input->bags;
    read->combiner = term.combiner;

    const bool has_ids = read->segment_ids.present();
    const int64_t num_bags = has_ids ? given.dim(0) : input->bags.num_bags;
    const int64_t width = term.column < 0 ? variable.cols : given.dims.back();
    PartialShape expected = (has_ids ? given.First(1) : input->shape)
                                .Then(term.column < 0 ? row : PartialShape{{width}});
    SEGOPS_TRY(MergeShape("a row for each index", &expected, "values", given));
    if (term.column > width - variable.cols) {
      return InvalidArgument("values has no ", variable.cols, " columns from ", term.column, " on");
    }
    read->grads =
        MatrixOf(grad, num_bags, width).columns(std::max<int64_t>(term.column, 0), variable.cols);
    return {};
  }

  const Argument grads_ = Find("grads");
  const Argument divisors_ = Find("divisors");
  const std::vector<int64_t> streams_ = Attr<std::vector<int64_t>>("streams");
  std::vector<std::string> names_;
  std::vector<std::vector<Term>> terms_;  // Of each table.
};

REGISTER_OP("Segops>UpdateTables")
    .Input("tables: num_tables * resource")
    .Input("slots: num_slots * resource")
    .Input("step_size: Tstep")
    .Input("constants: double")
    .Input("divisors: num_divisors * Tstep")
    .Input("grads: num_grads * T")
    .SEGOPS_FEATURE_INPUTS.SEGOPS_OPTIONAL_INPUT("counter", "double")
    .SEGOPS_STEP_ATTRIBUTES.Attr("rule: string")
    .Attr("num_slots: int >= 0")
    .Attr("num_divisors: int >= 0")
    .Attr("num_grads: int >= 1")
    .Attr("table_names: list(string)")
    .Attr("streams: list(int) = []")
    .Attr("layouts: list({" SEGOPS_BAG_LAYOUTS ", 'entries'})")
    .Attr("feature_grads: list(int)")
    .Attr("feature_columns: list(int)")
    .Attr("padded: list(bool)")
    .Attr("padding_ids: list(int)")
    .Attr("drops_negative: list(bool)")
    .Attr("ignores_bad: list(bool)")
    .SetShapeFn([](tf::shape_inference::InferenceContext*) { return absl::OkStatus(); });
SEGOPS_REGISTER_KERNEL("Segops>UpdateTables", UpdateTablesKernel,
                       Traits().OnHost({"constants", "dense_shapes"}).TakesVariables());

}  // namespace
}  // namespace segops
