#include "formats/text/parser.h"

#include <algorithm>
#include <memory>
#include <optional>
#include <unordered_set>

#include "base/fail.h"
#include "base/text.h"
#include "formats/assembler.h"
#include "formats/names.h"
#include "formats/read.h"
#include "formats/text/literals.h"
#include "formats/text/ports.h"
#include "formats/text/types.h"

namespace milane::formats {
namespace {

class Parser {
 public:
  Parser(SourceFile source, WeightSource& weights, Findings& findings)
      : lexer_(std::make_shared<const SourceFile>(std::move(source))),
        literals_(lexer_, weights, findings),
        findings_(findings) {}

  ParsedModule program() {
    ParsedModule module;
    if (!lexer_.accept("program")) lexer_.unexpected("MIL text, which begins with 'program(1.3)'");
    lexer_.expect("(");
    const Token version = lexer_.expect(Token::Kind::number, "a version such as 1.3");
    if (!version.text.starts_with("1.") || !parse_integer(version.text.substr(2)))
      fail_at(lexer_.locate(version), "only version 1 of MIL text is known, from 1.0 on");
    module.version = version.text;
    lexer_.expect(")");
    outer_attributes([&](std::string_view name, const Tree& value) {
      if (name == "defaultFunction" && value.token.kind == Token::Kind::string)
        module.default_function = lexer_.unquote(value.token);
      if (name != "buildInfo") return;
      for (const auto& [key, text] : entries_of(lexer_, value))
        if (text->token.kind == Token::Kind::string)
          module.build_info.emplace_back(key, lexer_.unquote(text->token));
    });

    lexer_.expect("{");
    do module.functions.push_back(function());
    while (lexer_.peek().is("func"));
    lexer_.expect("}");
    lexer_.accept(";");
    lexer_.expect(Token::Kind::end, "the end of the file");
    return module;
  }

 private:
  using Values = std::vector<const mil::Value*>;

  /// `key = value, ...` between brackets. `value` reads what follows each '='.
  void assignments(std::string_view open, std::string_view close,
                   FunctionRef<void(const Token& key)> value) {
    lexer_.list(open, close, [&] {
      const Token key = lexer_.expect(Token::Kind::name, "a name");
      lexer_.expect("=");
      value(key);
    });
  }

  /// The attributes of a program, function or block, if it has any.
  void outer_attributes(FunctionRef<void(std::string_view name, const Tree& value)> visit) {
    if (!lexer_.peek().is("[")) return;
    assignments("[", "]", [&](const Token& key) { visit(key.text, parse_tree(lexer_)); });
  }

  Opset opset() {
    lexer_.expect("<");
    const std::string name = lowercase(lexer_.peek().text);
    const auto number = name.starts_with("ios") ? parse_integer(name.substr(3)) : std::nullopt;
    if (!number || *number < static_cast<int>(Opset::ios15))
      lexer_.unexpected("an opset from ios15 to ios18");
    lexer_.take();
    lexer_.expect(">");
    // Later opsets keep every op of this one; any op that they add is refused by name.
    return static_cast<Opset>(std::min<std::int64_t>(*number, static_cast<int>(Opset::ios18)));
  }

  std::shared_ptr<mil::Function> function() {
    lexer_.expect("func");
    const Token name = lexer_.expect(Token::Kind::name, "the function's name");
    if (!function_names_.insert(name.text).second)
      fail_at(lexer_.locate(name), fmt::format("there are two functions called '{}'", name.text));
    Assembler assembler(std::string(name.text), opset(), lexer_.locate(name), findings_);
    lexer_.list("(", ")", [&] { assembler.parameter(declaration()); });
    PortDescriptions ports;
    outer_attributes([&](std::string_view key, const Tree& value) {
      read_port_attribute(lexer_, key, value, ports);
    });
    std::shared_ptr<mil::Function> function = assembler.finish(body(assembler));
    function->ports = std::move(ports);
    lexer_.accept(";");
    return function;
  }

  Declaration declaration() {
    mil::Type type = parse_value_type(lexer_);
    const Token name = lexer_.expect(Token::Kind::name, "a name");
    return {std::string(name.text), std::move(type), lexer_.locate(name)};
  }

  /// `{ statements } -> (outputs)`.
  Values body(Assembler& assembler) {
    lexer_.expect("{");
    while (!lexer_.accept("}")) statement(assembler);
    lexer_.expect("->");
    findings_.op.clear();
    Values outputs;
    lexer_.list("(", ")", [&] { use(assembler, "the name of an output", outputs); });
    return outputs;
  }

  void use(Assembler& assembler, std::string_view what, Values& values) {
    const Token name = lexer_.expect(Token::Kind::name, what);
    assembler.use(name.text, lexer_.locate(name), values);
  }

  void statement(Assembler& assembler) {
    Statement statement;
    // Only an op with no results, such as `write_state`, does not begin with a type.
    const Token start = lexer_.peek();
    if (start.is("(")) {
      lexer_.list("(", ")", [&] { statement.results.push_back(declaration()); });
      lexer_.expect("=");
    } else if (start.kind != Token::Kind::name) {
      lexer_.unexpected("a statement or '}'");
    } else if (!lexer_.peek_second().is("(")) {
      do statement.results.push_back(declaration());
      while (lexer_.accept(","));
      lexer_.expect("=");
    }
    const Token kind = lexer_.expect(Token::Kind::name, "an op");
    if (lexer_.peek().is("<")) opset();
    mil::Op& op = statement.op;
    op.kind = kind.text;
    op.location = lexer_.locate(kind);
    findings_.op = statement.results.empty() ? op.kind : statement.results[0].name;
    if (start.is("(")) {
      findings_.add(kLiteralSyntax, lexer_.locate(start), "these results are in parentheses",
                    "list them with commas alone");
    }
    const mil::Type hint = statement.results.empty() ? mil::Type() : statement.results[0].type;

    assignments("(", ")", [&](const Token& key) {
      op.arguments.push_back({std::string(key.text), operands(assembler, hint)});
    });
    if (lexer_.peek().is("[")) {
      assignments("[", "]", [&](const Token& key) {
        auto value = key.is("val") ? literals_.parse_as(hint) : literals_.parse(hint);
        if (value) statement.attributes.emplace_back(key.text, std::move(*value));
      });
    }
    while (at_block()) op.blocks.push_back(block(assembler));
    lexer_.expect(";");

    // A buffer is read as the tensor that it holds.
    if (op.kind == "tensor_buffer_to_tensor" || op.kind == "tensor_to_tensor_buffer") {
      op.kind = "identity";
      std::erase_if(op.arguments, [](const mil::Argument& a) { return a.name != "input"; });
      for (mil::Argument& argument : op.arguments) argument.name = "x";
    }
    assembler.add(std::move(statement));
  }

  Values operands(Assembler& assembler, const mil::Type& hint) {
    Values values;
    const auto operand = [&] {
      if (!literals_.at_literal()) return use(assembler, "a name or a value", values);
      const Token start = lexer_.peek();
      std::optional<Literal> literal = literals_.parse(hint);
      if (!literal) fail_at(lexer_.locate(start), "only an attribute can have this type");
      values.push_back(assembler.literal(std::move(*literal)));
    };
    if (lexer_.peek().is("(")) {
      lexer_.list("(", ")", operand);
    } else {
      operand();
    }
    return values;
  }

  bool at_block() const {
    const Token& next = lexer_.peek();
    return next.is("(") || next.is("{") || next.text.starts_with("block");
  }

  /// `(parameters) { ... } -> (outputs)`, which may follow a label such as "block0".
  mil::Block block(Assembler& assembler) {
    assembler.open_block(lexer_.locate(lexer_.peek()));
    if (lexer_.peek().kind == Token::Kind::name) lexer_.take();
    if (lexer_.peek().is("(")) lexer_.list("(", ")", [&] { assembler.parameter(declaration()); });
    outer_attributes([](std::string_view, const Tree&) {});
    mil::Block result = assembler.close_block(body(assembler));
    lexer_.accept(",");
    return result;
  }

  Lexer lexer_;
  LiteralParser literals_;
  Findings& findings_;
  std::unordered_set<std::string_view> function_names_;
};

}  // namespace

ParsedModule parse_mil(SourceFile source, WeightSource& weights, Findings& findings) {
  return Parser(std::move(source), weights, findings).program();
}

}  // namespace milane::formats
