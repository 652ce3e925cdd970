#pragma once

// What the text and protobuf readers share: turning named statements into a function.

#include <memory>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include "formats/findings.h"
#include "mil/ir.h"

namespace milane::formats {

struct Literal {
  mil::Type type;
  mil::Constant constant;
};

struct Declaration {
  std::string name;
  mil::Type type;
  Location location;
};

/// An op as a file has it: its kind, arguments, blocks and location, with the rest beside it.
struct Statement {
  mil::Op op;
  std::vector<Declaration> results;
  std::vector<std::pair<std::string, Literal>> attributes;
};

class Assembler {
 public:
  Assembler(std::string name, Opset opset, Location location, Findings& findings);

  /// A parameter of the open block.
  void parameter(Declaration declaration);
  /// Appends the value of that name, or reports that there is none.
  void use(std::string_view name, const Location& location, std::vector<const mil::Value*>& values);
  const mil::Value* literal(Literal literal);
  void add(Statement statement);

  void open_block(const Location& location);
  mil::Block close_block(std::vector<const mil::Value*> outputs);
  std::shared_ptr<mil::Function> finish(std::vector<const mil::Value*> outputs);

 private:
  struct Binding {
    const mil::Value* value = nullptr;
    std::size_t depth = 0;
  };
  struct Scope {
    mil::Block block;
    std::vector<std::pair<std::string, Binding>> hidden;  // To put back when it closes.
  };

  mil::Value& define(Declaration declaration);
  void add_constant(Statement statement);
  void make_names_unique();

  Findings& findings_;
  std::shared_ptr<mil::Function> function_;
  std::vector<Scope> scopes_;
  std::unordered_map<std::string, Binding> names_;
};

}  // namespace milane::formats
