#include "formats/compiled/flatbuffer.h"

#include <algorithm>

namespace milane::formats {

void ReadBudget::spend(std::uint64_t bytes, const ByteView& where) {
  left_ -= std::min(bytes, left_);
  if (exhausted())
    where.stop(0, "the tables refer to each other far more often than a real file's");
}

FlatTable FlatTable::root(const ByteView& buffer, ReadBudget& budget) {
  return {buffer, buffer.u32(0), budget};
}

FlatTable::FlatTable(const ByteView& buffer, std::uint64_t at, ReadBudget& budget)
    : buffer_(buffer), at_(at), budget_(&budget) {
  constexpr std::uint16_t kLongestVtable = 256;
  const std::uint64_t start = at - buffer.get<std::int32_t>(at);
  const std::uint16_t size = buffer.holds(start, 4) ? buffer.u16(start) : 0;
  if (size < 4 || size % 2 != 0 || size > kLongestVtable || buffer.u16(start + 2) < 4)
    buffer.stop(at, "there is no FlatBuffer table here");
  vtable_ = buffer.part(start, size);
  const ByteView fields = buffer.part(at, vtable_.u16(2));
  for (std::uint64_t i = 4; i < size; i += 2)
    if (vtable_.u16(i) >= fields.size()) vtable_.stop(i, "a field lies outside its table");
  budget.spend(size, fields);
}

std::optional<std::uint64_t> FlatTable::place(int field) const {
  const std::uint16_t offset = field < field_count() ? vtable_.u16(4 + 2 * field) : 0;
  return offset != 0 ? std::optional(at_ + offset) : std::nullopt;
}

std::uint64_t FlatTable::room(int field) const {
  const std::optional<std::uint64_t> start = place(field);
  if (!start) return 0;
  std::uint64_t end = at_ + vtable_.u16(2);
  for (int other = 0; other < field_count(); ++other)
    if (place(other) > start) end = std::min(end, *place(other));
  return end - *start;
}

std::uint64_t FlatTable::follow(std::uint64_t at) const {
  const std::uint32_t distance = buffer_.u32(at);
  if (distance < 4 || !buffer_.holds(at + distance, 4))
    buffer_.stop(at, "a reference leads nowhere");
  return at + distance;
}

std::string FlatTable::text_at(std::uint64_t at) const {
  const std::uint64_t length = buffer_.u32(at);
  const ByteView bytes = buffer_.part(at + 4, length + 1);
  budget_->spend(bytes.size(), bytes);
  std::string text = bytes.c_string(0);
  if (text.size() != length) buffer_.stop(at, "there is no string here");
  return text;
}

std::string FlatTable::text(int field) const {
  const std::optional<std::uint64_t> at = place(field);
  return at ? text_at(follow(*at)) : "";
}

ByteView FlatTable::vector(int field, std::uint64_t element_bytes) const {
  const std::optional<std::uint64_t> at = place(field);
  if (!at) return {};
  const std::uint64_t start = follow(*at);
  const ByteView elements = buffer_.part(start + 4, buffer_.u32(start) * element_bytes);
  budget_->spend(elements.size(), elements);
  return elements;
}

std::vector<std::int64_t> FlatTable::integers(int field) const {
  const ByteView elements = vector(field, 8);
  std::vector<std::int64_t> values;
  for (std::uint64_t at = 0; at < elements.size(); at += 8)
    values.push_back(elements.get<std::int64_t>(at));
  return values;
}

std::vector<std::uint64_t> FlatTable::targets(int field) const {
  const ByteView references = vector(field, 4);
  std::vector<std::uint64_t> places;
  for (std::uint64_t at = 0; at < references.size(); at += 4)
    places.push_back(follow(references.origin() - buffer_.origin() + at));
  return places;
}

std::vector<std::string> FlatTable::texts(int field) const {
  std::vector<std::string> values;
  for (const std::uint64_t at : targets(field)) values.push_back(text_at(at));
  return values;
}

std::vector<FlatTable> FlatTable::tables(int field) const {
  std::vector<FlatTable> values;
  for (const std::uint64_t at : targets(field)) values.push_back({buffer_, at, *budget_});
  return values;
}

FlatTable FlatTable::table(int field) const {
  const std::optional<std::uint64_t> at = place(field);
  if (!at) buffer_.stop(at_, "a table lacks a field that it needs");
  return {buffer_, follow(*at), *budget_};
}

}  // namespace milane::formats
