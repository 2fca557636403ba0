#include "cc/ops/catalog.h"

#include <map>

namespace segops {
namespace {

struct Catalog {
  std::map<std::string, CatalogEntry> entries;
  std::vector<std::function<void(const CatalogEntry&)>> visitors;
};

Catalog& TheCatalog() {
  static auto* catalog = new Catalog;
  return *catalog;
}

}  // namespace

Traits::Names Traits::AllOnHost() const {
  Names all = sizes;
  all.insert(all.end(), others_on_host.begin(), others_on_host.end());
  return all;
}

std::vector<bool> Traits::MarkOnHost(const tf::NameRangeMap& ranges, int count) const {
  std::vector<bool> on_host(count);
  for (const char* name : AllOnHost()) {
    const auto found = ranges.find(name);
    if (found == ranges.end()) continue;
    std::fill(on_host.begin() + found->second.first, on_host.begin() + found->second.second, true);
  }
  return on_host;
}

bool AddToCatalog(CatalogEntry entry) {
  const CatalogEntry& added = TheCatalog().entries[entry.op] = entry;
  for (const auto& visit : TheCatalog().visitors) visit(added);
  return true;
}

bool ForEachInCatalog(std::function<void(const CatalogEntry&)> visit) {
  for (const auto& [op, entry] : TheCatalog().entries) visit(entry);
  TheCatalog().visitors.push_back(std::move(visit));
  return true;
}

const CatalogEntry* FindInCatalog(const std::string& op) {
  const auto found = TheCatalog().entries.find(op);
  return found == TheCatalog().entries.end() ? nullptr : &found->second;
}

Status BuildKernel(const tf::NodeDef& def, std::unique_ptr<Kernel>* kernel) {
  const CatalogEntry* entry = FindInCatalog(def.op());
  if (entry == nullptr) return InvalidArgument("no kernel for ", def.op());
  Node node;
  SEGOPS_TRY(Node::Parse(def, &node));
  *kernel = entry->make(node);
  return FromTf((*kernel)->status());
}

}  // namespace segops
