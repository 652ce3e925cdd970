#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

namespace milane::nn::jinja {

/// The most that one value, or the output, may hold.
inline constexpr std::size_t kMostBytes = std::size_t{1} << 24;
void check_bytes(std::size_t bytes);

/// An immutable Python value. Copies share it.
class Value {
 public:
  enum class Kind : std::uint8_t {
    undefined,
    none,
    boolean,
    integer,
    string,
    list,
    dictionary,
    // These stand for an entry of the renderer's tables, so no value can contain itself.
    name_space,
    macro,
    function,
  };
  using List = std::vector<Value>;
  using Entries = std::vector<std::pair<std::string, Value>>;

  Value() = default;
  Value(Kind kind, std::int64_t number) : kind_(kind), number_(number) {}
  static Value undefined(std::string name);
  static Value none() { return {Kind::none, 0}; }
  static Value boolean(bool flag) { return {Kind::boolean, flag ? 1 : 0}; }
  static Value integer(std::int64_t number) { return {Kind::integer, number}; }
  static Value string(std::string_view text);
  static Value list(List items);
  static Value dictionary(Entries entries);

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }
  bool is_number() const { return is(Kind::integer) || is(Kind::boolean); }
  bool is_true() const;
  std::int64_t handle() const { return number_; }
  /// About the bytes that it would take if nothing in it were shared.
  std::size_t weight() const;

  // These throw for a value of another kind.
  std::int64_t number() const;
  const std::string& text() const;
  const List& items() const;
  const Entries& entries() const;
  [[noreturn]] void reject(std::string_view wanted) const;

  /// A dictionary's value; undefined if there is none, or if this is no dictionary.
  Value find(const std::string& key) const;
  /// What a loop sees: items, keys or characters.
  List elements() const;
  /// As `{{ }}` prints it.
  std::string printed() const;
  bool operator==(const Value& other) const;

 private:
  struct Data;
  Value(Kind kind, Data data);

  Kind kind_ = Kind::undefined;
  std::int64_t number_ = 0;
  std::shared_ptr<const Data> data_;
};

}  // namespace milane::nn::jinja
