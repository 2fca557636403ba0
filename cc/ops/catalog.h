// The list of kernels, from which each device and runtime registers its own.
#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "cc/ops/kernel.h"

namespace segops {

using KernelFactory = std::unique_ptr<Kernel> (*)(const Node& node);

template <class K>
std::unique_ptr<Kernel> MakeKernel(const Node& node) {
  return std::make_unique<K>(node);
}

// The arguments that a kernel reads or writes itself, and so needs in the host's memory.
struct HostArguments {
  std::vector<const char*> sizes = {};  // Inputs that fix an output's shape, for XLA.
  std::vector<const char*> others = {};

  std::vector<const char*> All() const;
};

struct CatalogEntry {
  const char* op;
  KernelFactory make;
  HostArguments host;

  // Whether the op has an attribute T. Its definition may not be registered yet.
  bool has_data_type() const;
};

// Both run during static initialisation, in any order: every visitor sees every entry once.
bool AddToCatalog(CatalogEntry entry);
bool ForEachInCatalog(std::function<void(const CatalogEntry&)> visit);

const CatalogEntry* FindInCatalog(const std::string& op);

// Builds the kernel of an op in the catalog.
Status BuildKernel(const tf::NodeDef& def, std::unique_ptr<Kernel>* kernel);

}  // namespace segops
