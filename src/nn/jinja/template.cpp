#include "nn/jinja/template.h"

#include <algorithm>
#include <array>
#include <ctime>
#include <map>

#include "base/fail.h"
#include "nn/jinja/lexer.h"
#include "nn/jinja/library.h"
#include "nn/jinja/parser.h"
#include "nn/text/utf8.h"

namespace milane::nn::jinja {
namespace {

/// A step is a node, or 256 bytes that an operation reads or makes. A real template takes about a
/// hundred for a message.
constexpr std::int64_t kMostSteps = 2'000'000;

Value range_of(const Arguments& arguments) {
  arguments.allow(3);
  const bool has_begin = arguments.positional.size() > 1;
  const std::int64_t end = arguments.get(has_begin ? 1 : 0, "").number();
  const std::int64_t step = arguments.get(2, "", Value::integer(1)).number();
  if (step == 0) fail("a range's step is zero");
  Value::List numbers;
  for (std::int64_t i = has_begin ? arguments.get(0, "").number() : 0; step > 0 ? i < end : i > end;
       i = checked_add(i, step)) {
    numbers.push_back(Value::integer(i));
    check_bytes(numbers.size() * sizeof(Value));
  }
  return Value::list(std::move(numbers));
}

Value formatted_time(const std::string& format) {
  const std::time_t now = std::time(nullptr);
  std::tm local{};
  localtime_r(&now, &local);
  std::array<char, 256> text{};
  std::strftime(text.data(), text.size() - 1, format.c_str(), &local);
  require_utf8(text.data(), "the date");
  return Value::string(text.data());
}

Value loop_state(const Value::List& all, std::int64_t i) {
  const std::int64_t size = std::ssize(all);
  return Value::dictionary({{"index0", Value::integer(i)},
                            {"index", Value::integer(i + 1)},
                            {"revindex0", Value::integer(size - i - 1)},
                            {"revindex", Value::integer(size - i)},
                            {"first", Value::boolean(i == 0)},
                            {"last", Value::boolean(i + 1 == size)},
                            {"length", Value::integer(size)},
                            {"previtem", i > 0 ? all[i - 1] : Value()},
                            {"nextitem", i + 1 < size ? all[i + 1] : Value()}});
}

class Renderer {
  using enum Node::Kind;

 public:
  std::string run(const Node& root, const Value& variables) {
    for (std::size_t i = 0; i < kFunctions.size(); ++i)
      globals_.names[kFunctions[i]] = Value(Value::Kind::function, static_cast<std::int64_t>(i));
    for (const auto& entry : variables.entries()) globals_.names[entry.first] = entry.second;
    try {
      return capture(root, globals_).text();
    } catch (const Error& error) {
      fail_on_line(line_, error.what());
    }
  }

 private:
  static constexpr std::array kFunctions{"raise_exception", "namespace", "range", "strftime_now"};
  enum class Flow : std::uint8_t { onward, next_item, out_of_loop };
  using Names = std::map<std::string, Value, std::less<>>;
  /// What a loop's body or a macro sets stays inside it.
  struct Scope {
    const Scope* outer = nullptr;
    Names names;
  };

  void spend(std::size_t bytes) {
    steps_ += 1 + static_cast<std::int64_t>(bytes / 256);
    if (steps_ > kMostSteps) fail("it takes more than the limit of {} steps", kMostSteps);
  }
  const Value& spend_on(const Value& value) {
    spend(value.weight());
    return value;  // NOLINT(bugprone-return-const-ref-from-parameter)
  }

  /// An error ends the rendering, so the depth need not be restored for one.
  template <typename Action>
  auto enter(const Node& node, const Action& action) {
    line_ = node.line;
    spend(node.text.size());
    if (++depth_ > kDeepest) fail("it recurses past the limit of {}", kDeepest);
    auto result = action();
    --depth_;
    return result;
  }

  Value capture(const Node& node, Scope& scope) {
    std::string out;
    if (execute(node, scope, out) != Flow::onward) fail("'break' or 'continue' is outside a loop");
    return Value::string(out);
  }

  Flow execute(const Node& node, Scope& scope, std::string& out) {
    return enter(node, [&] { return run_statement(node, scope, out); });
  }

  Flow run_statement(const Node& node, Scope& scope, std::string& out) {
    const std::vector<Node>& parts = node.children;
    switch (node.kind) {
      case body:
        for (const Node& part : parts)
          if (const Flow flow = execute(part, scope, out); flow != Flow::onward) return flow;
        break;
      case choice:
        return execute(parts[evaluate(parts[0], scope).is_true() ? 1 : 2], scope, out);
      case loop:
        return run_loop(parts, scope, out);
      case jump:
        return node.text == "break" ? Flow::out_of_loop : Flow::next_item;
      case assignment:
        assign(parts[0], evaluate(parts[1], scope), scope);
        break;
      case macro:
        if (&scope != &globals_) fail("a macro inside a loop or macro is not supported");
        scope.names[node.text] = Value(Value::Kind::macro, std::ssize(macros_));
        macros_.push_back(&node);
        break;
      default:
        out += spend_on(evaluate(node, scope)).printed();
        check_bytes(out.size());
    }
    return Flow::onward;
  }

  Flow run_loop(const std::vector<Node>& parts, Scope& scope, std::string& out) {
    Value::List kept;
    for (const Value& item : evaluate(parts[1], scope).elements()) {
      Scope inner{&scope};
      assign(parts[0], item, inner);
      if (evaluate(parts[2], inner).is_true()) kept.push_back(item);
    }
    bool completed = false;  // Jinja takes the `else` unless some turn ran to its end.
    for (std::int64_t i = 0; i < std::ssize(kept); ++i) {
      Scope inner{&scope, {{"loop", loop_state(kept, i)}}};
      assign(parts[0], kept[i], inner);
      const Flow flow = execute(parts[3], inner, out);
      if (flow == Flow::out_of_loop) break;
      completed = completed || flow == Flow::onward;
    }
    Scope inner{&scope};
    return completed ? Flow::onward : execute(parts[4], inner, out);
  }

  void assign(const Node& target, const Value& value, Scope& scope) {
    if (target.kind == name) {
      scope.names[target.text] = value;
    } else if (target.kind == attribute) {
      const Value object = evaluate(target.children[0], scope);
      if (!object.is(Value::Kind::name_space)) object.reject("a namespace");
      namespaces_[object.handle()][target.text] = value;
    } else {
      const Value::List all = spend_on(value).elements();
      if (all.size() != target.children.size())
        fail("cannot unpack {} values into {} names", all.size(), target.children.size());
      for (std::size_t i = 0; i < all.size(); ++i) assign(target.children[i], all[i], scope);
    }
  }

  Value evaluate(const Node& node, Scope& scope) {
    return enter(node, [&] { return compute(node, scope); });
  }

  Value compute(const Node& node, Scope& scope) {
    const auto part = [&](std::size_t i) { return evaluate(node.children[i], scope); };
    switch (node.kind) {
      case literal:
        return node.value;
      case name:
        return look_up(node.text, scope);
      case attribute:
        return member(part(0), Value::string(node.text));
      case negation:
        return Value::boolean(!part(0).is_true());
      case choice:
        return part(part(0).is_true() ? 1 : 2);
      case call:
        return spend_on(run_call(node, scope));
      case body: {
        Scope inner{&scope};
        return capture(node, inner);
      }
      default:
        break;
    }
    if (node.kind != binary || (node.text != "and" && node.text != "or"))
      return combine(node, arguments_of(node, 0, scope));
    const Value left = part(0);
    return left.is_true() == (node.text == "or") ? left : part(1);
  }

  /// For the nodes that need all their children.
  Value combine(const Node& node, Arguments arguments) {
    const Value::List all = arguments.positional;
    if (node.kind == index) return member(all[0], all[1]);
    for (const Value& operand : all) spend_on(operand);
    if (node.kind == list) return Value::list(all);
    if (node.kind == slice) return slice_of(all[0], all[1], all[2], all[3]);
    if (node.kind == binary) return spend_on(apply_operator(node.text, all[0], all[1]));
    if (node.kind == dictionary) {
      Value::Entries entries;
      for (std::size_t i = 0; i < all.size(); i += 2)
        entries.emplace_back(all[i].text(), all[i + 1]);
      return Value::dictionary(std::move(entries));
    }
    arguments.positional.erase(arguments.positional.begin());
    if (node.kind == test) return Value::boolean(apply_test(node.text, all[0], arguments));
    return spend_on(apply_filter(node.text, all[0], arguments));
  }

  static Value look_up(const std::string& key, const Scope& scope) {
    for (const Scope* at = &scope; at != nullptr; at = at->outer)
      if (const auto found = at->names.find(key); found != at->names.end()) return found->second;
    return Value::undefined(key);
  }

  Value member(const Value& object, const Value& key) {
    if (object.is(Value::Kind::string)) spend_on(object);
    if (!object.is(Value::Kind::name_space)) return subscript(object, key);
    const Names& names = namespaces_[object.handle()];
    const auto found = names.find(key.text());
    return found != names.end() ? found->second : Value::undefined(key.text());
  }

  Arguments arguments_of(const Node& node, std::size_t first, Scope& scope) {
    Arguments arguments;
    for (std::size_t i = first; i < node.children.size(); ++i) {
      const Node& child = node.children[i];
      if (child.kind == keyword)
        arguments.named.emplace_back(child.text, evaluate(child.children[0], scope));
      else
        arguments.positional.push_back(evaluate(child, scope));
    }
    return arguments;
  }

  Value run_call(const Node& node, Scope& scope) {
    const Node& callee = node.children[0];
    const Value object = evaluate(callee.kind == attribute ? callee.children[0] : callee, scope);
    const Arguments arguments = arguments_of(node, 1, scope);
    if (callee.kind == attribute) return call_method(spend_on(object), callee.text, arguments);
    if (object.is(Value::Kind::macro)) return run_macro(*macros_[object.handle()], arguments);
    if (!object.is(Value::Kind::function)) object.reject("a function");

    const std::string_view function = kFunctions[object.handle()];
    if (function == "raise_exception") fail("it refuses: {}", arguments.get(0, "").printed());
    if (function == "range") return range_of(arguments);
    if (function == "strftime_now") return formatted_time(arguments.get(0, "format").text());
    if (!arguments.positional.empty()) fail("'namespace' takes only named arguments");
    namespaces_.emplace_back(arguments.named.begin(), arguments.named.end());
    return {Value::Kind::name_space, std::ssize(namespaces_) - 1};
  }

  Value run_macro(const Node& definition, const Arguments& arguments) {
    Scope inner{&globals_};
    for (std::size_t i = 1; i < definition.children.size(); ++i) {
      const Node& parameter = definition.children[i];
      inner.names[parameter.text] =
          arguments.get(i - 1, parameter.text, evaluate(parameter.children[0], inner));
    }
    return capture(definition.children[0], inner);
  }

  Scope globals_;
  std::vector<Names> namespaces_;
  std::vector<const Node*> macros_;
  std::int64_t steps_ = 0;
  int depth_ = 0;
  int line_ = 1;
};

}  // namespace

std::string render(std::string_view source, const Value& variables) {
  if (source.size() > kMostBytes / 16) fail("the chat template is longer than the limit of 1 MiB");
  return Renderer().run(parse(source), variables);
}

}  // namespace milane::nn::jinja
