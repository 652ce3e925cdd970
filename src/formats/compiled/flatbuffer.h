#pragma once

// A FlatBuffer without its schema, and without trust: every offset is checked, and so is the work,
// since many references can share one target.

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "formats/bytes.h"

namespace milane::formats {

/// How many more bytes the tables of one file may be read for.
class ReadBudget {
 public:
  explicit ReadBudget(std::uint64_t file_bytes) : left_(4096 + 16 * file_bytes) {}
  void spend(std::uint64_t bytes, const ByteView& where);
  bool exhausted() const { return left_ == 0; }

 private:
  std::uint64_t left_;
};

class FlatTable {
 public:
  static FlatTable root(const ByteView& buffer, ReadBudget& budget);

  int field_count() const { return static_cast<int>(vtable_.size() - 4) / 2; }
  /// The bytes from a field to the next or to the table's end; 0 if it is absent.
  std::uint64_t room(int field) const;

  // An absent field is zero or empty.
  template <typename T>
  T scalar(int field) const {
    const std::optional<std::uint64_t> at = place(field);
    return at ? buffer_.get<T>(*at) : T();
  }
  std::string text(int field) const;
  std::vector<std::string> texts(int field) const;
  /// The elements of a vector of scalars.
  ByteView vector(int field, std::uint64_t element_bytes) const;
  std::vector<std::int64_t> integers(int field) const;
  std::vector<FlatTable> tables(int field) const;
  /// Throws if it is absent.
  FlatTable table(int field) const;

 private:
  FlatTable(const ByteView& buffer, std::uint64_t at, ReadBudget& budget);
  std::optional<std::uint64_t> place(int field) const;
  std::uint64_t follow(std::uint64_t at) const;
  std::vector<std::uint64_t> targets(int field) const;
  std::string text_at(std::uint64_t at) const;

  ByteView buffer_;
  ByteView vtable_;
  std::uint64_t at_;
  ReadBudget* budget_;
};

}  // namespace milane::formats
