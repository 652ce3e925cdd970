#include "formats/blob.h"

#include <algorithm>
#include <array>
#include <cstring>
#include <string>

#include "base/fail.h"
#include "base/numbers.h"
#include "formats/bytes.h"

namespace milane::formats {
namespace {

constexpr std::uint32_t kRecordMark = 0xDEADBEEF;
constexpr std::uint32_t kBlobVersion = 2;
constexpr std::int64_t kRecordBytes = 64;

/// In the order of their codes, from 1.
constexpr std::array kBlobTypes{
    DType::fp16,   DType::fp32,  DType::uint8,  DType::int8,    DType::bf16,   DType::int16,
    DType::uint16, DType::int4,  DType::uint1,  DType::uint2,   DType::uint4,  DType::uint3,
    DType::uint6,  DType::int32, DType::uint32, DType::fp8e4m3, DType::fp8e5m2};

std::uint64_t padded_size(const Tensor& tensor) {
  return round_up(static_cast<std::int64_t>(tensor.bytes().size()), kRecordBytes);
}

}  // namespace

std::optional<std::uint32_t> blob_type_code(DType dtype) {
  const auto* found = std::find(kBlobTypes.begin(), kBlobTypes.end(), dtype);
  if (found == kBlobTypes.end()) return {};
  return static_cast<std::uint32_t>(found - kBlobTypes.begin() + 1);
}

std::optional<BlobRecord> read_blob_record(Bytes file, std::uint64_t offset) {
  const ByteView view(file);
  const bool marked = view.holds(offset, 4) && view.u32(offset) == kRecordMark;
  if (offset >= view.size() || (marked && !view.holds(offset, kRecordBytes)))
    fail("it has {} bytes, and a record should lie at offset {}", view.size(), offset);
  if (!marked) return {};

  BlobRecord record{view.u32(offset + 4), view.u64(offset + 8), view.u64(offset + 16)};
  record.is_complete = record.type >= 1 && record.type <= kBlobTypes.size() && record.bytes != 0 &&
                       record.payload != 0;
  if (record.payload == 0) record.payload = offset + kRecordBytes;
  return record;
}

Tensor read_blob_tensor(const Tensor& file, const BlobRecord& record, DType dtype,
                        const Shape& shape) {
  const ByteView view(file.bytes());
  const std::size_t size = byte_count(dtype, shape);
  if (!view.holds(record.payload, size)) {
    fail("it has {} bytes, and this tensor needs {} from offset {}", view.size(), size,
         record.payload);
  }
  const Bytes payload = view.part(record.payload, size).bytes();
  const std::size_t alignment = std::max(bits_of(dtype) / 8, 1);
  if (reinterpret_cast<std::uintptr_t>(payload.data()) % alignment != 0)
    return Tensor::from_bytes(dtype, shape, payload);
  return Tensor::view(dtype, shape, payload.data(), file.owner());
}

std::uint64_t BlobWriter::add(const Tensor& tensor) {
  if (!blob_type_code(tensor.dtype()))
    fail("a weight file cannot hold a tensor of {}", name_of(tensor.dtype()));
  const std::uint64_t offset = size_;
  size_ += kRecordBytes + padded_size(tensor);
  tensors_.push_back(tensor);
  return offset;
}

template <typename Sink>
void BlobWriter::write(Sink sink) const {
  static constexpr std::array<std::byte, kRecordBytes> kZeros{};
  std::uint64_t written = 0;
  const auto write_padded = [&](Bytes bytes) {
    const std::size_t padding = -bytes.size() % kRecordBytes;
    sink(bytes);
    sink(Bytes(kZeros).first(padding));
    written += bytes.size() + padding;
  };

  std::string header;
  append_binary(header, static_cast<std::uint32_t>(tensors_.size()), kBlobVersion);
  write_padded(as_bytes(header));
  for (const Tensor& tensor : tensors_) {
    const std::uint64_t size = tensor.bytes().size();
    const std::uint64_t unused_bits = size * 8 - tensor.size() * bits_of(tensor.dtype());
    std::string record;
    append_binary(record, kRecordMark, *blob_type_code(tensor.dtype()), size,
                  std::uint64_t{written + kRecordBytes}, unused_bits);
    write_padded(as_bytes(record));
    write_padded(tensor.bytes());
  }
}

Tensor BlobWriter::contents() const {
  Tensor file = Tensor::uninitialized(DType::uint8, {static_cast<std::int64_t>(size_)});
  std::byte* next = file.mutable_bytes().data();
  write([&](Bytes bytes) { next = std::copy(bytes.begin(), bytes.end(), next); });
  return file;
}

void BlobWriter::save(const fs::path& path) const {
  StagedFile file(path);
  write([&](Bytes bytes) { file.write(bytes); });
  file.commit();
}

}  // namespace milane::formats
