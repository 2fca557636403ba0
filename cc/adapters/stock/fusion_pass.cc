// Defers gathered rows on their way to a segment reduction, so that they are never built:
//
//   GatherV2 -> SelectV2 -> Mul -> Sum -> Reshape -> UnsortedSegmentSum
//
// Each node is replaced by one that passes on a description of its result. Whether that can be done
// depends on shapes, which are often unknown here, so each node decides when it runs. Any other
// user of such a result gets it built. Only the copy of a graph that is about to run is changed.
#include <atomic>
#include <set>

#include "cc/adapters/stock/shortcuts.h"
#include "tensorflow/core/common_runtime/device_set.h"
#include "tensorflow/core/common_runtime/optimization_registry.h"
#include "tensorflow/core/framework/node_def_util.h"
#include "tensorflow/core/graph/algorithm.h"
#include "tensorflow/core/graph/graph.h"

namespace segops {
namespace {

std::atomic<bool> fusion_is_on = false;

bool IsOneOf(const tf::Node* node, std::initializer_list<std::string_view> ops) {
  return std::count(ops.begin(), ops.end(), node->type_string()) > 0;
}

bool IsSegmentReduction(const tf::Node* node) {
  return absl::StrContains(node->type_string(), "Segment");
}

tf::Node* InputOf(const tf::Node* node, int input) {
  const tf::Node* source = nullptr;
  node->input_node(input, &source).IgnoreError();
  return const_cast<tf::Node*>(source);
}

class Fusion {
 public:
  Fusion(tf::Graph& graph, const tf::DeviceSet& devices) : graph_(graph), devices_(devices) {
    tf::GetReversePostOrder(graph, &order_);
  }

  absl::Status Run() {
    FindDeferred();
    for (tf::Node* node : order_) {
      if (deferred_.count(node) && IsOneOf(node, {"SelectV2"})) {
        for (int input : {0, 2}) DeferIfRepeated(InputOf(node, input), node);
      }
    }
    std::vector<tf::Node*> replaced;
    std::copy_if(order_.begin(), order_.end(), std::back_inserter(replaced),
                 [this](const tf::Node* node) { return TakesShortcut(node); });
    replaced_.insert(replaced.begin(), replaced.end());
    for (tf::Node* node : replaced) TF_RETURN_IF_ERROR(Replace(node));
    for (tf::Node* node : replaced) graph_.RemoveNode(node);
    return absl::OkStatus();
  }

 private:
  bool HasShortcut(const tf::Node* node) const {
    if (!node->IsOp() || FindShortcut(node->type_string()) == nullptr) return false;
    const tf::Device* device = devices_.FindDeviceByName(node->assigned_device_name());
    if (device == nullptr || !device->IsLocal() || device->device_type() != tf::DEVICE_CPU)
      return false;
    const auto is_number = [](tf::DataType type) {
      return type == tf::DT_BOOL || EngineType(type) <= DType::kUInt64;
    };
    const tf::DataTypeVector& types = node->input_types();
    return std::all_of(types.begin(), types.end(), is_number) && is_number(node->output_type(0));
  }

  static bool HasFloats(const tf::Node* node) {
    return node->output_type(0) == tf::DT_FLOAT || node->output_type(0) == tf::DT_DOUBLE;
  }

  static bool Passes(const tf::Edge* edge) {
    return !edge->IsControlEdge() &&
           edge->src()->assigned_device_name() == edge->dst()->assigned_device_name();
  }

  static bool TakesFrom(const std::set<const tf::Node*>& sources, const tf::Node* node) {
    return std::any_of(node->in_edges().begin(), node->in_edges().end(), [&](const tf::Edge* edge) {
      return Passes(edge) && sources.count(edge->src());
    });
  }

  // Those that lie between a gather and an op that gains by it.
  void FindDeferred() {
    std::set<const tf::Node*> gathered;
    for (const tf::Node* node : order_) {
      const bool passes_on =
          IsOneOf(node, {"Identity", "Mul", "Reshape", "SelectV2", "Sum", "ZerosLike"});
      if ((IsOneOf(node, {"GatherV2"}) || (passes_on && TakesFrom(gathered, node))) &&
          HasShortcut(node) && HasFloats(node)) {
        gathered.insert(node);
      }
    }
    for (auto node = order_.rbegin(); node != order_.rend(); ++node) {
      if (!gathered.count(*node)) continue;
      const auto gains = [&](const tf::Edge* edge) {
        const tf::Node* user = edge->dst();
        if (!Passes(edge) || !HasShortcut(user) || IsOneOf(user, {"GatherV2"})) return false;
        return deferred_.count(user) || IsSegmentReduction(user) ||
               (IsOneOf(user, {"Sum"}) && IsOneOf(*node, {"Mul"})) ||
               (IsOneOf(user, {"SelectV2"}) && edge->dst_input() == 1);
      };
      const bool is_mask = IsOneOf(*node, {"SelectV2"}) && gathered.count(InputOf(*node, 1));
      if (is_mask || std::any_of((*node)->out_edges().begin(), (*node)->out_edges().end(), gains)) {
        deferred_.insert(*node);
      }
    }
  }

  // A mask or a tensor of zeros, which stock's gradients make as large as the rows.
  void DeferIfRepeated(const tf::Node* node, const tf::Node* user) {
    if (!IsOneOf(node, {"BroadcastTo", "Const", "Fill", "LogicalAnd", "ZerosLike"}) ||
        !HasShortcut(node) || !(HasFloats(node) || node->output_type(0) == tf::DT_BOOL)) {
      return;
    }
    if (node->IsConstant()) {
      const tf::TensorProto& value = node->def().attr().at("value").tensor();
      const int listed = value.float_val_size() + value.double_val_size() + value.bool_val_size();
      if (listed > 1 || !value.tensor_content().empty()) return;
      // For any other user it would be built anew in every run.
      for (const tf::Edge* edge : node->out_edges()) {
        if (!edge->IsControlEdge() && edge->dst() != user && !deferred_.count(edge->dst())) return;
      }
    }
    deferred_.insert(node);
    if (!IsOneOf(node, {"LogicalAnd"})) return;
    for (int input : {0, 1}) DeferIfRepeated(InputOf(node, input), node);
  }

  bool TakesShortcut(const tf::Node* node) const {
    if (deferred_.count(node)) return true;
    if (!HasShortcut(node)) return false;
    const bool ends_chain = IsSegmentReduction(node) || IsOneOf(node, {"Shape", "Size", "Sum"});
    return IsOneOf(node, {"RaggedTensorToTensor"}) || (ends_chain && TakesFrom(deferred_, node));
  }

  // Makes a node that runs `stock`, beside `beside`.
  absl::StatusOr<tf::Node*> AddShortcut(const tf::NodeDef& stock, const tf::DataTypeVector& inputs,
                                        tf::DataType output, const tf::Node* beside) {
    tf::NodeDef def;
    def.set_name(stock.name());
    def.set_op(kShortcutOp);
    tf::AddNodeAttr("Tinputs", inputs, &def);
    tf::AddNodeAttr("Toutput", output, &def);
    tf::AddNodeAttr("node", stock.SerializeAsString(), &def);
    TF_ASSIGN_OR_RETURN(tf::Node * node, graph_.AddNode(def));
    node->set_assigned_device_name(beside->assigned_device_name());
    return node;
  }

  // Gives the node's successor, and for a deferred result one that builds it, if that is needed.
  absl::Status Replace(tf::Node* node) {
    const bool defers = deferred_.count(node);
    tf::DataTypeVector types = node->input_types();
    for (const tf::Edge* edge : node->in_edges()) {
      if (!edge->IsControlEdge() && variants_.count(edge->src()))
        types[edge->dst_input()] = tf::DT_VARIANT;
    }
    TF_ASSIGN_OR_RETURN(
        tf::Node * successor,
        AddShortcut(node->def(), types, defers ? tf::DT_VARIANT : node->output_type(0), node));
    if (defers) variants_.insert(successor);
    for (const tf::Edge* edge : node->in_edges()) {
      graph_.AddEdge(edge->src(), edge->src_output(), successor, edge->dst_input());
    }

    tf::Node* builder = defers ? nullptr : successor;
    for (const tf::Edge* edge : std::vector(node->out_edges().begin(), node->out_edges().end())) {
      const bool takes_as_is =
          edge->IsControlEdge() || (Passes(edge) && replaced_.count(edge->dst()));
      if (!takes_as_is && builder == nullptr) {
        tf::NodeDef identity;
        identity.set_name(graph_.NewName(node->name() + "/built"));
        identity.set_op("Identity");
        TF_ASSIGN_OR_RETURN(builder,
                            AddShortcut(identity, {tf::DT_VARIANT}, node->output_type(0), node));
        graph_.AddEdge(successor, 0, builder, 0);
      }
      tf::Node* user = edge->dst();
      const int input = edge->dst_input(), output = edge->src_output();
      graph_.RemoveEdge(edge);
      graph_.AddEdge(takes_as_is ? successor : builder, output, user, input);
    }
    return absl::OkStatus();
  }

  tf::Graph& graph_;
  const tf::DeviceSet& devices_;
  std::vector<tf::Node*> order_;
  std::set<const tf::Node*> deferred_, replaced_, variants_;
};

// A reference variable changes in place, perhaps while rows of it, or of any alias, are deferred.
bool HasReferences(const tf::Graph& graph) {
  return std::any_of(graph.op_nodes().begin(), graph.op_nodes().end(), [](const tf::Node* node) {
    return std::any_of(node->output_types().begin(), node->output_types().end(), tf::IsRefType);
  });
}

class FusionPass final : public tf::GraphOptimizationPass {
  absl::Status Run(const tf::GraphOptimizationPassOptions& options) override {
    if (!fusion_is_on || options.graph == nullptr || options.device_set == nullptr ||
        HasReferences(**options.graph)) {
      return absl::OkStatus();
    }
    return Fusion(**options.graph, *options.device_set).Run();
  }
};

// After Grappler, and after XLA has taken its clusters, which it does by phase 60.
const tf::optimization_registration::OptimizationPassRegistration registration(
    tf::OptimizationPassRegistry::POST_REWRITE_FOR_EXEC, 100, std::make_unique<FusionPass>(),
    "segops::FusionPass");

}  // namespace

void EnableFusion() { fusion_is_on = true; }

}  // namespace segops
