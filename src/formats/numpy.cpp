#include "formats/numpy.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <utility>
#include <vector>

#include "base/fail.h"
#include "base/shape.h"
#include "base/text.h"
#include "formats/bytes.h"
#include "formats/zip.h"

namespace milane::formats {
namespace {

constexpr std::string_view kNpyMagic = "\x93NUMPY";

constexpr std::array<std::pair<std::string_view, DType>, 12> kNpyTypes{{
    {"b1", DType::boolean},
    {"f2", DType::fp16},
    {"f4", DType::fp32},
    {"f8", DType::fp64},
    {"i1", DType::int8},
    {"i2", DType::int16},
    {"i4", DType::int32},
    {"i8", DType::int64},
    {"u1", DType::uint8},
    {"u2", DType::uint16},
    {"u4", DType::uint32},
    {"u8", DType::uint64},
}};

struct NpyHeader {
  DType dtype = DType::fp32;
  std::int64_t item_bytes = 0;
  bool big_endian = false;
  bool fortran_order = false;
  Shape shape;
};

/// What follows `key:` in the header, which is a Python dictionary.
std::string_view header_field(std::string_view header, std::string_view key) {
  const std::size_t colon = header.find(':', header.find(key));
  if (colon == std::string_view::npos) fail("the array's header has no '{}'", key);
  return trim(header.substr(colon + 1));
}

void parse_descr(std::string_view field, NpyHeader& header) {
  if (field.starts_with('[')) fail("the array has a structured type; save plain numbers");
  if (field.size() < 2) fail("the array's header has no type");
  const std::string_view descr = field.substr(1, field.find(field[0], 1) - 1);
  const std::string_view code =
      descr.substr(std::min(descr.find_first_not_of("<>|="), descr.size()));
  header.big_endian = descr.starts_with('>');
  for (const auto& [name, dtype] : kNpyTypes) {
    if (name != code) continue;
    header.dtype = dtype;
    header.item_bytes = bits_of(dtype) / 8;
    return;
  }
  if (code.starts_with('O')) fail("the array holds pickled Python objects; save plain numbers");
  const auto length = code.starts_with('U') ? parse_integer(code.substr(1)) : std::nullopt;
  if (!length || *length < 1) fail("the array's type '{}' is not one that MIL has", descr);
  header.dtype = DType::string;
  header.item_bytes = checked_multiply(*length, 4);
}

NpyHeader parse_npy_header(std::string_view text) {
  NpyHeader header;
  parse_descr(header_field(text, "descr"), header);
  header.fortran_order = header_field(text, "fortran_order").starts_with("True");
  const std::string_view tuple = header_field(text, "shape");
  if (!tuple.starts_with('(')) fail("the array's header has no shape");
  for (const std::string& part : split(tuple.substr(1, tuple.find(')') - 1), ',')) {
    std::string_view digits = trim(part);
    if (digits.ends_with('L')) digits.remove_suffix(1);  // As Python 2 wrote them.
    if (digits.empty()) continue;
    const auto length = parse_integer(digits);
    if (!length || *length < 0) fail("the array's shape has the length '{}'", digits);
    header.shape.push_back(*length);
  }
  if (header.shape.size() > kMaxRank) fail("the array's rank is past the limit of {}", kMaxRank);
  return header;
}

/// Copies the items into C order and this machine's byte order.
void arrange_items(const NpyHeader& header, Bytes source, std::byte* target) {
  if (source.empty()) return;
  if (header.fortran_order) {
    const Shape reversed(header.shape.rbegin(), header.shape.rend());
    const Shape strides = strides_of(header.shape);
    Shape index(reversed.size());
    const std::byte* next = source.data();
    do {
      std::int64_t flat = 0;
      for (std::size_t axis = 0; axis < index.size(); ++axis)
        flat += index[axis] * strides[index.size() - 1 - axis];
      std::memcpy(target + flat * header.item_bytes, next, header.item_bytes);
      next += header.item_bytes;
    } while (advance(index, reversed));
  } else {
    std::memcpy(target, source.data(), source.size());
  }
  if (!header.big_endian) return;
  const std::size_t unit = header.dtype == DType::string ? 4 : header.item_bytes;
  for (std::size_t at = 0; at < source.size(); at += unit)
    std::reverse(target + at, target + at + unit);
}

std::string to_utf8(std::u32string_view points) {
  std::string text;
  for (const char32_t point : points.substr(0, points.find_last_not_of(U'\0') + 1)) {
    const int extra = point < 0x80 ? 0 : point < 0x800 ? 1 : point < 0x10000 ? 2 : 3;
    text += static_cast<char>((extra == 0 ? 0 : 0xFF80U >> extra) | (point >> (6 * extra)));
    for (int i = extra; i-- > 0;) text += static_cast<char>(0x80U | ((point >> (6 * i)) & 0x3FU));
  }
  return text;
}

std::u32string to_utf32(std::string_view text) {
  std::u32string points;
  for (const unsigned char byte : text) {
    const int ones = std::countl_one(byte);
    if (ones != 1) {
      points += static_cast<char32_t>(byte & (0xFFU >> ones));
    } else if (!points.empty() && points.back() < 0x4400) {
      points.back() = points.back() << 6 | (byte & 0x3FU);
    }
  }
  return points;
}

Tensor read_npy_strings(const NpyHeader& header, Bytes source) {
  std::u32string points(source.size() / 4, U'\0');
  arrange_items(header, source, reinterpret_cast<std::byte*>(points.data()));
  const std::size_t width = header.item_bytes / 4;
  std::vector<std::string> strings;
  for (std::size_t at = 0; at < points.size(); at += width)
    strings.push_back(to_utf8(std::u32string_view(points).substr(at, width)));
  return Tensor::from_strings(header.shape, std::move(strings));
}

/// An .npy file in two parts, so that the data need not be copied.
struct NpyParts {
  std::string header;
  Tensor data;
};

std::pair<std::string, Tensor> as_numpy_items(const Tensor& tensor) {
  if (tensor.dtype() == DType::string) {
    std::vector<std::u32string> strings;
    std::size_t width = 1;
    for (const std::string& text : tensor.strings())
      width = std::max(width, strings.emplace_back(to_utf32(text)).size());
    std::vector<std::uint32_t> points(strings.size() * width);
    for (std::size_t i = 0; i < strings.size(); ++i)
      std::copy(strings[i].begin(), strings[i].end(), points.data() + i * width);
    return {fmt::format("<U{}", width), Tensor::from({std::ssize(points)}, points)};
  }
  for (const auto& [code, dtype] : kNpyTypes)
    if (dtype == tensor.dtype()) return {(code[1] == '1' ? "|" : "<") + std::string(code), tensor};
  if (is_float(tensor.dtype())) return {"<f4", tensor.to(DType::fp32)};
  if (is_unsigned(tensor.dtype())) return {"|u1", tensor.to(DType::uint8)};
  return {"|i1", tensor.to(DType::int8)};
}

NpyParts npy_parts(const Tensor& tensor) {
  auto [descr, data] = as_numpy_items(tensor);
  std::string shape;
  for (const std::int64_t length : tensor.shape()) shape += fmt::format("{}, ", length);
  std::string text =
      fmt::format("{{'descr': '{}', 'fortran_order': False, 'shape': ({}), }}", descr, shape);
  text.append(63 - (text.size() + 10) % 64, ' ') += '\n';  // The data starts on a multiple of 64.
  std::string header(kNpyMagic);
  append_binary(header, std::uint16_t{1}, static_cast<std::uint16_t>(text.size()));
  return {header + text, std::move(data)};
}

}  // namespace

Tensor parse_npy(Bytes bytes) {
  if (is_zip(bytes)) fail("this is an .npz archive, where one .npy array is expected");
  if (!as_text(bytes).starts_with(kNpyMagic)) fail("this is not a NumPy .npy file");
  const ByteView view(bytes);
  const auto version = view.get<std::uint8_t>(6);
  if (version < 1 || version > 3) fail(".npy version {} is newer than 3, the last known", version);
  const ByteView text = version == 1 ? view.part(10, view.u16(8)) : view.part(12, view.u32(8));
  const NpyHeader header = parse_npy_header(as_text(text.bytes()));

  const std::int64_t size = checked_multiply(element_count(header.shape), header.item_bytes);
  const Bytes source = view.part(text.origin() + text.size(), size).bytes();
  if (header.dtype == DType::string) return read_npy_strings(header, source);
  // A flag's byte may hold any value, which a `bool` may not.
  const DType stored = header.dtype == DType::boolean ? DType::uint8 : header.dtype;
  Tensor tensor = Tensor::uninitialized(stored, header.shape);
  arrange_items(header, source, tensor.mutable_bytes().data());
  return tensor.to(header.dtype);
}

NamedTensors parse_npz(Bytes bytes) {
  if (!is_zip(bytes)) fail("this is not a NumPy .npz archive");
  NamedTensors tensors;
  read_zip(bytes, [&](std::string_view member, Bytes contents) {
    const std::string leaf = fs::path(member).filename().string();
    if (leaf.empty() || leaf == ".DS_Store" || leaf.starts_with("._")) return;
    const std::string_view name =
        member.substr(0, member.size() - (member.ends_with(".npy") ? 4 : 0));
    if (!tensors.emplace(name, naming_file(member, [&] { return parse_npy(contents); })).second)
      fail("the archive has two arrays called '{}'", name);
  });
  return tensors;
}

Tensor read_npy(const fs::path& path) {
  const Tensor file = map_contents(path);
  return naming_file(path, [&] { return parse_npy(file.bytes()); });
}

NamedTensors read_npz(const fs::path& path) {
  const Tensor file = map_contents(path);
  return naming_file(path, [&] { return parse_npz(file.bytes()); });
}

std::string format_npy(const Tensor& tensor) {
  NpyParts parts = npy_parts(tensor);
  return std::move(parts.header.append(as_text(parts.data.bytes())));
}

void write_npy(const fs::path& path, const Tensor& tensor) { write_file(path, format_npy(tensor)); }

void write_npz(const fs::path& path, const NamedTensors& tensors) {
  ZipWriter archive(path);
  for (const auto& [name, tensor] : tensors) {
    const NpyParts parts = npy_parts(tensor);
    archive.add(name + ".npy", {as_bytes(parts.header), parts.data.bytes()});
  }
  archive.commit();
}

}  // namespace milane::formats
