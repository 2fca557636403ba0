// What stock ops come to when their inputs are deferred.
#pragma once

#include "cc/adapters/stock/deferred.h"
#include "tensorflow/core/framework/node_def.pb.h"

namespace segops {

// Gives the op's one output. It declines, by giving nothing, whatever it cannot do exactly as stock
// does, and all bad input. Stock's kernel then runs on built tensors.
using Shortcut = std::optional<Deferred> (*)(Call& call, const tf::NodeDef& node,
                                             const std::vector<Deferred>& inputs);

// Null for an op that has none.
Shortcut FindShortcut(const std::string& op);

// The op that runs a shortcut. Its attribute `node` holds the stock node. An input or output of
// type variant is a Deferred.
constexpr char kShortcutOp[] = "_SegopsShortcut";

// From now on, graphs that are about to run get that op where it helps.
void EnableFusion();

}  // namespace segops
