// Gives every name a register or an address, inlines calls, and decodes the instructions.
#include "tests/gpu/ptx/kernel.h"

#include <cctype>
#include <deque>
#include <map>
#include <utility>

#include "tests/gpu/ptx/instruction.h"

namespace ptx {
namespace {

bool StartsWith(const std::string& text, const char* start) { return text.rfind(start, 0) == 0; }

int Reserve(int* used, int bytes) { return std::exchange(*used, *used + (bytes + 15) / 16 * 16); }

uint64_t AddressOf(const void* data) { return reinterpret_cast<uint64_t>(data); }

const std::map<std::string, uint64_t (*)(const Place&)> kSpecialRegisters = {
    {"%tid.x", [](const Place& at) -> uint64_t { return at.thread; }},
    {"%ntid.x", [](const Place& at) -> uint64_t { return at.threads; }},
    {"%ctaid.x", [](const Place& at) -> uint64_t { return at.block; }},
    {"%nctaid.x", [](const Place& at) -> uint64_t { return at.blocks; }},
    {"%laneid", [](const Place& at) -> uint64_t { return at.thread % kLanes; }},
    {"%lanemask_le", [](const Place& at) -> uint64_t { return (2u << at.thread % kLanes) - 1; }},
    {"%lanemask_ge", [](const Place& at) -> uint64_t { return ~0u << at.thread % kLanes; }},
    {"WARP_SZ", [](const Place&) -> uint64_t { return kLanes; }},
    {"_", [](const Place&) -> uint64_t { return 0; }},
};

class Builder {
 public:
  Builder(const Source& source, Kernel& kernel) : source_(source), kernel_(kernel) {}

  void AddKernel(const Function& function) {
    for (const Variable& parameter : function.parameters) {
      const uint64_t at = Reserve(&kernel_.parameter_bytes, parameter.bytes());
      kernel_.parameters.push_back({at, static_cast<uint64_t>(parameter.bytes())});
      scopes_.back()[parameter.name] =
          Preset([at](const Place& place) { return AddressOf(place.parameters + at); });
    }
    AddBody(function);
    kernel_.steps.emplace_back().kind = Step::Kind::kExit;
  }

 private:
  using Scope = std::map<std::string, int>;

  int Preset(std::function<uint64_t(const Place&)> value, bool varies_by_block = false) {
    kernel_.presets.push_back({kernel_.registers, std::move(value), varies_by_block});
    return kernel_.registers++;
  }
  int Constant(uint64_t value) {
    return Preset([value](const Place&) { return value; });
  }

  void Declare(const std::string& text, Scope& scope) {
    for (const Variable& variable : ParseDeclaration(text)) {
      const auto is = [&](const char* space) { return text.find(space) != std::string::npos; };
      if (is(".reg")) {
        for (int i = 0; i < std::max(variable.count, 1); ++i) {
          scope[variable.name + (variable.count > 0 ? std::to_string(i) : "")] =
              kernel_.registers++;
        }
      } else if (is(".shared")) {
        scope[variable.name] = Constant(Reserve(&kernel_.shared_bytes, variable.bytes()));
      } else if (is(".local") || is(".param")) {
        const int at = Reserve(&kernel_.local_bytes, variable.bytes());
        scope[variable.name] = Preset([at](const Place& own) { return AddressOf(own.local + at); });
      } else {
        char* data = reinterpret_cast<char*>(kernel_.globals.emplace_back(variable.bytes()).data());
        for (size_t i = 0; i < variable.initial.size(); ++i) {
          std::memcpy(data + i * variable.element_bytes, &variable.initial[i],
                      variable.element_bytes);
        }
        Allow(data, variable.bytes());
        scope[variable.name] = Constant(AddressOf(data));
      }
    }
  }

  int RegisterOf(const std::string& name) {
    for (auto scope = scopes_.rbegin(); scope != scopes_.rend(); ++scope) {
      if (const auto found = scope->find(name); found != scope->end()) return found->second;
    }
    Scope& outermost = scopes_.front();
    if (kSpecialRegisters.count(name)) {
      outermost[name] = Preset(kSpecialRegisters.at(name), name == "%ctaid.x");
    } else if (source_.declarations.count(name)) {
      Declare(source_.declarations.at(name), outermost);
    } else if (StartsWith(name, "0f") || StartsWith(name, "0d")) {
      outermost[name] = Constant(std::stoull(name.substr(2), nullptr, 16));
    } else if (std::isdigit(name[0]) || name[0] == '-') {
      outermost[name] = Constant(std::stoull(name, nullptr, 0));
    } else {
      throw Fault("an unknown operand, " + name);
    }
    return outermost.at(name);
  }

  void AddBody(const Function& function) {
    std::vector<Step>& steps = kernel_.steps;
    std::map<std::string, int> labels;
    std::vector<std::pair<int, std::string>> branches;
    for (const Statement& statement : ParseBody(function.body)) {
      const std::string& head = statement.head;
      if (head == "{") {
        scopes_.emplace_back();
      } else if (head == "}") {
        scopes_.pop_back();
      } else if (head.back() == ':') {
        labels[head.substr(0, head.size() - 1)] = steps.size();
      } else if (head[0] == '.') {
        if (head != ".pragma") Declare(statement.text, scopes_.back());
      } else if (head == "call.uni" && statement.guard.empty()) {
        Inline(statement);
      } else if (head == "bra" || head == "bra.uni" || head == "ret") {
        branches.emplace_back(steps.size(), head == "ret" ? "" : statement.operands[0][0]);
        AddStep(statement).kind = Step::Kind::kBranch;
      } else {
        Decode(statement, AddStep(statement));
      }
    }
    labels[""] = steps.size();
    for (const auto& [step, label] : branches) steps[step].target = labels.at(label);
  }

  // call.uni (result), name, (arguments)
  void Inline(const Statement& call) {
    const auto callee = source_.functions.find(call.operands.at(1).at(0));
    if (callee == source_.functions.end()) throw Fault("an unknown function: " + call.text);
    Words arguments = call.operands.at(2);
    arguments.insert(arguments.begin(), call.operands[0][0]);
    Scope bound;
    for (size_t i = 0; i < arguments.size(); ++i) {
      bound[callee->second.parameters.at(i).name] = RegisterOf(arguments[i]);
    }
    scopes_.push_back(bound);
    AddBody(callee->second);
    scopes_.pop_back();
  }

  Step& AddStep(const Statement& statement) {
    Step& step = kernel_.steps.emplace_back();
    step.text = statement.text;
    step.guard_is_negated = StartsWith(statement.guard, "!");
    if (!statement.guard.empty()) {
      step.guard = RegisterOf(statement.guard.substr(step.guard_is_negated));
    }
    return step;
  }

  void Decode(const Statement& statement, Step& step) {
    std::vector<std::vector<int>> operands;
    for (const Words& names : statement.operands) {
      operands.emplace_back();
      for (const std::string& name : names) operands.back().push_back(RegisterOf(name));
    }
    const std::string& head = statement.head;
    step.is_counted =
        !StartsWith(head, "mov") && !StartsWith(head, "cvta") && !StartsWith(head, "ld.param");
    kernel_.polls |= StartsWith(head, "ld.volatile") || StartsWith(head, "ld.relaxed");
    if (head.find(".sync") != std::string::npos && head != "bar.sync") {
      step.members = operands.back()[0];
    }
    if (head == "exit") {
      step.kind = Step::Kind::kExit;
    } else if (head == "bar.warp.sync") {
      step.kind = Step::Kind::kWarpBarrier;
    } else if (statement.text == "bar.sync 0") {
      step.kind = Step::Kind::kBlockBarrier;
    } else if (head == "bar.red.or.pred") {
      step.kind = Step::Kind::kBlockBarrier;
      step.outcome = operands.at(0)[0];
      step.vote = operands.at(2)[0];
    } else if (head == "membar.cta" || head == "membar.gl" || head == "nanosleep.u32") {
      step.action = [](Warp&, Mask) {};
    } else {
      for (const auto decode : {&DecodeDataMovement, &DecodeArithmetic}) {
        Instruction instruction(head, operands);
        step.action = decode(instruction);
        if (step.action && instruction.is_understood()) return;
      }
      throw Fault("an unknown instruction: " + statement.text);
    }
  }

  const Source& source_;
  Kernel& kernel_;
  std::deque<Scope> scopes_{1};
};

}  // namespace

Kernel::Kernel(const Source& source, const std::string& name) {
  Builder(source, *this).AddKernel(source.functions.at(name));
}

}  // namespace ptx
