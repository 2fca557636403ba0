#include "tests/gpu/ptx/source.h"

#include <algorithm>
#include <cctype>

namespace ptx {
namespace {

constexpr size_t kNone = std::string_view::npos;
constexpr std::string_view kSpace = " \t\r\n";

std::string WithoutComments(std::string text) {
  for (size_t at = 0; (at = text.find("//", at)) != kNone;) {
    for (; at < text.size() && text[at] != '\n'; ++at) text[at] = ' ';
  }
  return text;
}

size_t ClosingBrace(std::string_view text, size_t at) {
  for (int depth = 0;; ++at) {
    depth += (text.at(at) == '{') - (text[at] == '}');
    if (depth == 0) return at;
  }
}

Statement ParseStatement(std::string_view text) {
  Statement statement;
  for (const std::string& word : Split(text, kSpace)) statement.text += word + " ";
  text = statement.text;
  const auto take_word = [&text] {
    const std::string word(text.substr(0, text.find(' ')));
    text.remove_prefix(word.size() + 1);
    return word;
  };
  if (text[0] == '@') statement.guard = take_word().substr(1);
  statement.head = take_word();
  for (size_t start = 0, at = 0, depth = 0; at < text.size(); ++at) {
    depth += (text[at] == '{' || text[at] == '(') - (text[at] == '}' || text[at] == ')');
    if (at + 1 < text.size() && (depth > 0 || text[at] != ',')) continue;
    statement.operands.push_back(Split(text.substr(start, at - start), " ,{}()[]+|"));
    start = at + 1;
  }
  statement.text.pop_back();
  return statement;
}

}  // namespace

Words Split(std::string_view text, std::string_view separators) {
  Words words;
  for (size_t at = 0; (at = text.find_first_not_of(separators, at)) != kNone;) {
    at += words.emplace_back(text.substr(at, text.find_first_of(separators, at) - at)).size();
  }
  return words;
}

std::vector<Variable> ParseDeclaration(std::string_view text) {
  const size_t equals = std::min(text.find('='), text.size());
  std::vector<Variable> variables;
  int element_bytes = 1;
  bool is_alignment = false;
  for (const std::string& word : Split(text.substr(0, equals), " \t\r\n,()<>[];")) {
    if (std::isdigit(word[0])) {
      if (!is_alignment) variables.back().count = std::stoi(word);
    } else if (word[0] != '.') {
      variables.push_back({word, element_bytes, 0, {}});
    } else if (word.size() > 2 && std::isdigit(word[2])) {
      element_bytes = std::stoi(word.substr(2)) / 8;
    }
    is_alignment = word == ".align";
  }
  for (const std::string& value : Split(text.substr(equals), " ={},;")) {
    variables.back().initial.push_back(std::stoull(value, nullptr, 0));
  }
  return variables;
}

std::vector<Statement> ParseBody(std::string_view body) {
  std::vector<Statement> statements;
  for (size_t at = 0; (at = body.find_first_not_of(kSpace, at)) != kNone;) {
    const size_t word_end = body.find_first_of(" \t\r\n;", at);
    size_t size = body.find(';', at) - at;
    if (body[at] == '{' || body[at] == '}') {
      size = 1;
    } else if (body[word_end - 1] == ':') {
      size = word_end - at;
    }
    statements.push_back(ParseStatement(body.substr(at, size)));
    at += size + (at + size < body.size() && body[at + size] == ';');
  }
  return statements;
}

Source::Source(std::string whole) {
  whole = WithoutComments(std::move(whole));
  const std::string_view text = whole;
  for (size_t at = 0, end; at < text.size(); at = end + 1) {
    end = std::min(text.find('\n', at), text.size());
    const std::string_view line = text.substr(at, end - at);
    const Words words = Split(line, " \t(");
    const auto has = [&](const char* word) { return std::count(words.begin(), words.end(), word); };
    if (has(".target")) {
      architecture = std::stoi(words[1].substr(3));
    } else if (has(".entry") || has(".func")) {
      const size_t body = end = text.find_first_of("{;", at);
      if (text[body] == ';') continue;  // A prototype.
      end = ClosingBrace(text, body);
      std::vector<Variable> names = ParseDeclaration(text.substr(at, text.rfind(')', body) - at));
      const auto own = names.begin() + (has(".func") && has(".param"));
      const std::string name = own->name;
      names.erase(own);
      functions[name] = {has(".entry") > 0, names, std::string(text.substr(body, end + 1 - body))};
    } else if (has(".global") || has(".const") || has(".shared")) {
      declarations[ParseDeclaration(line.substr(0, line.find('='))).at(0).name] = line;
    }
  }
}

}  // namespace ptx
