#include "nn/jinja/parser.h"

#include <algorithm>
#include <initializer_list>

#include "base/fail.h"
#include "base/function_ref.h"
#include "base/text.h"
#include "nn/jinja/lexer.h"

namespace milane::nn::jinja {
namespace {

using Spellings = std::initializer_list<std::string_view>;

/// A recursive descent, with Jinja's precedence.
class Parser {
  using enum Node::Kind;

 public:
  explicit Parser(std::string_view source) : lexemes_(scan(source)) {}

  Node run() {
    Node all = statements({});
    if (peek().kind != Lexeme::Kind::end) unexpected();
    return all;
  }

 private:
  /// Counts one level of recursion for as long as it lives.
  struct Level {
    explicit Level(Parser& parser) : depth(++parser.depth_) {
      if (depth > kMaxNesting) parser.too_deep();
    }
    Level(const Level&) = delete;
    Level& operator=(const Level&) = delete;
    ~Level() { --depth; }
    int& depth;
  };

  const Lexeme& peek(std::size_t ahead = 0) const {
    return lexemes_[std::min(next_ + ahead, lexemes_.size() - 1)];
  }
  bool sees(Spellings spellings, std::size_t ahead = 0) const {
    const Lexeme& next = peek(ahead);
    return (next.kind == Lexeme::Kind::word || next.kind == Lexeme::Kind::symbol) &&
           std::find(spellings.begin(), spellings.end(), next.text) != spellings.end();
  }
  const std::string& take() { return lexemes_[next_++].text; }
  bool accept(std::string_view spelling) {
    const bool seen = sees({spelling});
    if (seen) take();
    return seen;
  }
  void expect(std::string_view spelling) {
    if (!accept(spelling))
      fail_on_line(peek().line,
                   fmt::format("expected '{}' before '{:.40}'", spelling, peek().text));
  }
  const std::string& word() {
    if (peek().kind != Lexeme::Kind::word) unexpected();
    return take();
  }
  [[noreturn]] void unexpected() const {
    fail_on_line(peek().line, fmt::format("'{:.40}' is unexpected or not supported", peek().text));
  }
  [[noreturn]] void too_deep() const { fail_on_line(peek().line, "it is nested past the limit"); }

  void adopt(Node& parent, Node child) const {
    parent.height = std::max(parent.height, child.height + 1);
    if (parent.height > kDeepest) too_deep();
    parent.children.push_back(std::move(child));
  }
  template <typename... Children>
  Node make(Node::Kind kind, std::string text, Children... children) const {
    Node node{.kind = kind, .text = std::move(text), .line = peek().line};
    (adopt(node, std::move(children)), ...);
    return node;
  }
  Node constant(Value value) const { return {.value = std::move(value), .line = peek().line}; }

  /// Up to a tag that starts with one of `ends`, of which it takes only the "{%".
  Node statements(Spellings ends) {
    const Level level(*this);
    Node all = make(body, "");
    while (peek().kind != Lexeme::Kind::end) {
      if (peek().kind == Lexeme::Kind::text) {
        adopt(all, constant(Value::string(take())));
      } else if (accept("{{")) {
        adopt(all, expression());
        expect("}}");
      } else {
        expect("{%");
        if (sees(ends)) break;
        adopt(all, statement());
        expect("%}");
      }
    }
    return all;
  }

  /// From the end of an opening tag to the word that closes it.
  Node block_until(std::string_view end) {
    expect("%}");
    Node all = statements({end});
    expect(end);
    return all;
  }

  Node statement() {
    if (accept("if")) return if_statement();
    if (accept("for")) return for_statement();
    if (accept("set")) return set_statement();
    if (accept("macro")) return macro_statement();
    if (accept("generation")) return block_until("endgeneration");  // It only marks its text.
    if (sees({"break", "continue"})) return make(jump, take());
    unexpected();
  }

  Node if_statement() {
    const Level level(*this);
    Node node = make(choice, "", expression());
    expect("%}");
    adopt(node, statements({"elif", "else", "endif"}));
    if (accept("elif"))
      adopt(node, if_statement());
    else
      adopt(node, else_part("endif"));
    return node;
  }

  Node else_part(std::string_view end) {
    if (accept("else")) return block_until(end);
    expect(end);
    return make(body, "");
  }

  Node for_statement() {
    Node node = make(loop, "", target());
    expect("in");
    adopt(node, disjunction());
    adopt(node, accept("if") ? expression() : constant(Value::boolean(true)));
    expect("%}");
    adopt(node, statements({"else", "endfor"}));
    adopt(node, else_part("endfor"));
    return node;
  }

  Node set_statement() {
    Node node = make(assignment, "", target());
    adopt(node, accept("=") ? expression() : block_until("endset"));
    return node;
  }

  Node macro_statement() {
    Node node = make(macro, word(), Node());
    expect("(");
    comma_separated(")", [&] {
      Node parameter = make(keyword, word());
      adopt(parameter, accept("=") ? expression() : constant(Value::undefined(parameter.text)));
      adopt(node, std::move(parameter));
    });
    node.children[0] = block_until("endmacro");
    node.height = std::max(node.height, node.children[0].height + 1);
    return node;
  }

  /// A name, a namespace's attribute, or names to unpack into.
  Node target() {
    Node first = make(name, word());
    if (accept(".")) return make(attribute, word(), std::move(first));
    if (!sees({","})) return first;
    Node names = make(list, "", std::move(first));
    while (accept(",")) adopt(names, make(name, word()));
    return names;
  }

  void comma_separated(std::string_view close, FunctionRef<void()> item) {
    while (!accept(close)) {
      item();
      if (!sees({close})) expect(",");
    }
  }

  Node expression() {
    const Level level(*this);
    Node then = disjunction();
    if (!accept("if")) return then;
    Node node = make(choice, "", disjunction(), std::move(then));
    adopt(node, accept("else") ? expression() : constant({}));
    return node;
  }

  Node chain(Spellings operators, Node (Parser::*operand)()) {
    Node left = (this->*operand)();
    while (sees(operators)) {
      left = make(binary, take(), std::move(left));
      adopt(left, (this->*operand)());
    }
    return left;
  }
  Node disjunction() { return chain({"or"}, &Parser::conjunction); }
  Node conjunction() { return chain({"and"}, &Parser::inversion); }
  Node inversion() {
    if (!accept("not")) return comparison();
    const Level level(*this);
    return make(negation, "", inversion());
  }
  Node comparison() {
    Node left = sum();
    const bool negated = sees({"in"}, 1) && accept("not");
    if (!sees({"==", "!=", "<", "<=", ">", ">=", "in"})) return left;
    Node node = make(binary, take(), std::move(left));
    adopt(node, sum());
    return negated ? make(negation, "", std::move(node)) : std::move(node);
  }
  Node sum() { return chain({"+", "-"}, &Parser::concatenation); }
  Node concatenation() { return chain({"~"}, &Parser::term); }
  Node term() { return chain({"*", "//", "%"}, &Parser::filtered); }

  Node filtered() {
    Node node =
        accept("-") ? make(binary, "-", constant(Value::integer(0)), postfixed()) : postfixed();
    while (sees({"|", "is"})) {
      const bool is_test = take() == "is";
      const bool negated = is_test && accept("not");
      node = make(is_test ? test : filter, word(), std::move(node));
      if (accept("("))
        arguments(node);
      else if (is_test && sees_bare_argument())
        adopt(node, postfixed());
      if (negated) node = make(negation, "", std::move(node));
    }
    return node;
  }
  bool sees_bare_argument() const {
    return sees({"["}) || (peek().kind != Lexeme::Kind::symbol && !sees({"else", "or", "and"}));
  }

  void arguments(Node& node) {
    comma_separated(")", [&] {
      if (!sees({"="}, 1)) return adopt(node, expression());
      Node named = make(keyword, word());
      expect("=");
      adopt(named, expression());
      adopt(node, std::move(named));
    });
  }

  Node postfixed() {
    Node node = primary();
    while (sees({".", "[", "("})) {
      if (accept("(")) {
        node = make(call, "", std::move(node));
        arguments(node);
      } else if (accept("[")) {
        node = subscript(std::move(node));
      } else if (take(); peek().kind == Lexeme::Kind::integer && node.kind != literal) {
        node = make(index, "", std::move(node), primary());
      } else {
        node = make(attribute, word(), std::move(node));
      }
    }
    return node;
  }

  Node subscript(Node object) {
    const auto bound = [&] { return sees({":", "]"}) ? constant(Value::none()) : expression(); };
    Node node = make(index, "", std::move(object), bound());
    if (accept(":")) {
      node.kind = slice;
      adopt(node, bound());
      accept(":");
      adopt(node, bound());
    }
    expect("]");
    return node;
  }

  Node primary() {
    if (sees({"true", "True", "false", "False"}))
      return constant(Value::boolean(lowercase(take()) == "true"));
    if (accept("none") || accept("None")) return constant(Value::none());
    if (sees({"(", "[", "{"})) return bracketed();
    if (peek().kind == Lexeme::Kind::integer) {
      const auto number = parse_integer(peek().text);
      if (!number) unexpected();
      take();
      return constant(Value::integer(*number));
    }
    if (peek().kind != Lexeme::Kind::string) return make(name, word());
    std::string text;
    while (peek().kind == Lexeme::Kind::string) text += take();
    return constant(Value::string(text));
  }

  Node bracketed() {
    const std::string& open = take();
    Node node = make(open == "{" ? dictionary : list, "");
    bool is_tuple = false;
    comma_separated(open == "("   ? ")"
                    : open == "[" ? "]"
                                  : "}",
                    [&] {
                      adopt(node, expression());
                      is_tuple = is_tuple || sees({","});
                      if (node.kind != dictionary) return;
                      expect(":");
                      adopt(node, expression());
                    });
    if (open == "(" && node.children.size() == 1 && !is_tuple) return std::move(node.children[0]);
    return node;
  }

  std::vector<Lexeme> lexemes_;
  std::size_t next_ = 0;
  int depth_ = 0;
};

}  // namespace

Node parse(std::string_view source) { return Parser(source).run(); }

}  // namespace milane::nn::jinja
