// PTX text, cut into functions and statements. Nothing here knows what an instruction does.
#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

namespace ptx {

using Words = std::vector<std::string>;

// `@!%p1 ld.v2.u32 {%r1, %r2}, [%rd1+8];` has the guard "!%p1", the head "ld.v2.u32" and the
// operands {"%r1", "%r2"} and {"%rd1", "8"}. A label or a brace is a head alone.
struct Statement {
  std::string guard;
  std::string head;
  std::vector<Words> operands;
  std::string text;
};

// From a declaration such as `.shared .align 8 .b8 name[24]`, or `.reg .b32 %r<5>`.
struct Variable {
  std::string name;
  int element_bytes = 0;
  int count = 0;  // 0 for a scalar.
  std::vector<unsigned long long> initial;

  int bytes() const { return element_bytes * std::max(count, 1); }
};

std::vector<Variable> ParseDeclaration(std::string_view text);
std::vector<Statement> ParseBody(std::string_view body);
Words Split(std::string_view text, std::string_view separators);

struct Function {
  bool is_kernel;
  std::vector<Variable> parameters;  // A result comes first.
  std::string body;
};

// Any number of modules, as `cuobjdump -ptx` prints them.
struct Source {
  explicit Source(std::string text);

  int architecture = 0;
  std::map<std::string, Function> functions;
  std::map<std::string, std::string> declarations;  // Of the variables outside functions.
};

}  // namespace ptx
