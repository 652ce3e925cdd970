#include "formats/safetensors.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <set>
#include <span>

#include "base/fail.h"
#include "base/file.h"
#include "base/large_json.h"
#include "base/spill.h"
#include "formats/bytes.h"

namespace milane::formats {
namespace {

constexpr std::size_t kHeaderLengthBytes = 8;
constexpr std::uint64_t kLongestSafetensorsHeader = 100'000'000;  // The format's own limit.

constexpr std::array<std::pair<std::string_view, DType>, 15> kSafetensorsTypes{{
    {"BOOL", DType::boolean},
    {"F16", DType::fp16},
    {"BF16", DType::bf16},
    {"F32", DType::fp32},
    {"F64", DType::fp64},
    {"F8_E4M3", DType::fp8e4m3},
    {"F8_E5M2", DType::fp8e5m2},
    {"I8", DType::int8},
    {"I16", DType::int16},
    {"I32", DType::int32},
    {"I64", DType::int64},
    {"U8", DType::uint8},
    {"U16", DType::uint16},
    {"U32", DType::uint32},
    {"U64", DType::uint64},
}};

DType safetensors_type(const LargeJson& entry) {
  const auto name = entry.find("dtype");
  if (name == entry.end() || !name->is_string()) fail("it has no dtype");
  for (const auto& [text, dtype] : kSafetensorsTypes)
    if (name->get_ref<const std::string&>() == text) return dtype;
  fail("its dtype {:.40} is not supported", name->get<std::string>());
}

std::string_view safetensors_name(DType dtype) {
  for (const auto& [text, known] : kSafetensorsTypes)
    if (known == dtype) return text;
  fail("a safetensors file cannot hold {}", name_of(dtype));
}

Shape sizes_in(const LargeJson& entry, const char* key) {
  const auto list = entry.find(key);
  if (list == entry.end() || !list->is_array()) fail("it has no list \"{}\"", key);
  if (list->size() > kMaxRank) fail("its \"{}\" is longer than the limit of {}", key, kMaxRank);
  Shape sizes;
  for (const LargeJson& size : *list) {
    if (!size.is_number_unsigned() || size.get<std::int64_t>() < 0)
      fail("its \"{}\" holds something other than a size", key);
    sizes.push_back(size.get<std::int64_t>());
  }
  return sizes;
}

/// `unclaimed` bounds the copies that overlapping entries could ask for.
Tensor tensor_of_entry(const LargeJson& entry, const Tensor& file, Bytes data,
                       std::size_t& unclaimed) {
  const DType dtype = safetensors_type(entry);
  const Shape shape = sizes_in(entry, "shape");
  const Shape range = sizes_in(entry, "data_offsets");
  if (range.size() != 2 || range[0] > range[1]) fail("its \"data_offsets\" are not a range");
  if (range[1] > std::ssize(data))
    fail("it ends at byte {} of the data, but the file holds {}; was it cut short?", range[1],
         data.size());
  const Bytes bytes = data.subspan(range[0], range[1] - range[0]);
  if (bytes.size() != byte_count(dtype, shape))
    fail("{} {} does not take {} bytes", name_of(dtype), to_string(shape), bytes.size());
  if (bytes.size() > unclaimed) fail("it overlaps another");
  unclaimed -= bytes.size();

  const Tensor raw = Tensor::view(DType::uint8, {std::ssize(bytes)}, bytes.data(), file.owner());
  if (dtype == DType::boolean) return raw.to(dtype).reshaped(shape);  // Any byte becomes 0 or 1.
  if (reinterpret_cast<std::uintptr_t>(bytes.data()) % (bits_of(dtype) / 8) == 0)
    return Tensor::view(dtype, shape, bytes.data(), file.owner());
  Tensor copy = spill(dtype, shape, bytes);
  release_pages(raw);
  return copy;
}

Bytes safetensors_header(Bytes file, std::string_view what) {
  if (file.size() < kHeaderLengthBytes) fail("{} is too short to be a safetensors file", what);
  std::uint64_t length = 0;
  std::memcpy(&length, file.data(), sizeof length);
  if (length > std::min<std::uint64_t>(file.size() - sizeof length, kLongestSafetensorsHeader))
    fail("{} is not a safetensors file, or was cut short: it declares a header of {} bytes", what,
         length);
  return file.subspan(sizeof length, length);
}

}  // namespace

Safetensors parse_safetensors(const Tensor& file, std::string_view what) {
  const Bytes header = safetensors_header(file.bytes(), what);
  const Bytes data = file.bytes().subspan(kHeaderLengthBytes + header.size());
  const LargeJson table = parse_large_json(as_text(header), fmt::format("the header of {}", what));
  if (!table.is_object()) fail("the header of {} is not a JSON object", what);

  Safetensors result;
  std::size_t unclaimed = data.size();
  for (const auto& [name, entry] : table.items()) {
    if (name == "__metadata__") {
      for (const auto& [key, value] : entry.items())
        if (value.is_string()) result.metadata[key] = value.get<std::string>();
      continue;
    }
    try {
      result.tensors[name] = tensor_of_entry(entry, file, data, unclaimed);
    } catch (const Error& error) {
      fail("{}: cannot read the tensor '{}': {}", what, name, error.what());
    }
  }
  return result;
}

Safetensors read_safetensors(const fs::path& path) {
  return parse_safetensors(map_contents(path), path.string());
}

void write_safetensors(const fs::path& path, const NamedTensors& tensors,
                       const Metadata& metadata) {
  // The format allows no gaps, so the widest types go first to keep every tensor aligned.
  std::vector<const NamedTensors::value_type*> order;
  for (const int bits : {64, 32, 16, 8})
    for (const auto& named : tensors)
      if (std::max(bits_of(named.second.dtype()), 8) == bits) order.push_back(&named);

  LargeJson table = LargeJson::object();
  for (const auto& [key, value] : metadata) table["__metadata__"][key] = value;
  std::size_t offset = 0;
  for (const auto* named : order) {
    const Tensor& tensor = named->second;
    table[named->first] = {{"dtype", safetensors_name(tensor.dtype())},
                           {"shape", tensor.shape()},
                           {"data_offsets", {offset, offset + tensor.bytes().size()}}};
    offset += tensor.bytes().size();
  }
  std::string header = table.dump(-1, ' ', false, LargeJson::error_handler_t::replace);
  header.append(-header.size() % kHeaderLengthBytes, ' ');
  const std::uint64_t length = header.size();

  StagedFile file(path);
  file.write(std::as_bytes(std::span(&length, 1)));
  file.write(header);
  for (const auto* named : order) file.write(named->second.bytes());
  file.commit();
}

std::vector<std::string> shard_files(std::string_view index, std::string_view what) {
  const LargeJson json = parse_large_json(index, what);
  const auto map = json.find("weight_map");
  if (map == json.end() || !map->is_object()) fail("{} has no \"weight_map\"", what);
  std::set<std::string> files;
  for (const auto& [tensor, file] : map->items()) {
    if (!file.is_string()) fail("{} names no file for the tensor '{}'", what, tensor);
    files.insert(file.get<std::string>());
  }
  return {files.begin(), files.end()};
}

NamedTensors read_safetensors_folder(const fs::path& folder) {
  std::error_code ignored;
  const fs::path single = resolve_inside(folder, kSingleWeightFile);
  if (fs::exists(single, ignored)) return read_safetensors(single).tensors;
  const fs::path index = resolve_inside(folder, kShardIndexFile);
  if (!fs::exists(index, ignored))
    fail("{} holds neither {} nor {}; weights in other formats are not read", folder.string(),
         kSingleWeightFile, kShardIndexFile);

  NamedTensors tensors;
  for (const std::string& file : shard_files(read_text(index), index.string())) {
    NamedTensors shard = read_safetensors(resolve_inside(folder, file)).tensors;
    tensors.merge(shard);
    if (!shard.empty())
      fail("{}: the tensor '{}' is in two shards", folder.string(), shard.begin()->first);
  }
  return tensors;
}

}  // namespace milane::formats
