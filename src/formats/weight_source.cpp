#include "formats/weight_source.h"

#include "base/fail.h"
#include "formats/blob.h"
#include "formats/bytes.h"

namespace milane::formats {

const Tensor* WeightSource::open(const std::string& name) {
  auto found = files_.find(name);
  if (found == files_.end() && folder_) {
    const fs::path path = resolve_inside(*folder_, name);
    if (std::error_code ignored; fs::exists(path, ignored))
      found = files_.emplace(name, map_file(path)).first;
  }
  const bool present = found != files_.end();
  if (present && !is_lfs_pointer(found->second.bytes())) return &found->second;
  if (!required_) return nullptr;

  const std::string shown = folder_ ? (*folder_ / name).string() : name;
  if (present) fail("the weight file {} is a Git LFS pointer; run `git lfs pull`", shown);
  fail(
      "the weight file {} is missing; copy the model's whole folder (`inspect` and `check` work "
      "without it)",
      shown);
}

void WeightSource::read(const Tensor& file, const mil::Type& type, mil::Constant& constant,
                        Findings& findings) {
  mil::BlobReference& blob = *constant.blob;
  const std::optional<BlobRecord> record = read_blob_record(file.bytes(), blob.offset);
  if (!record) {
    findings.add("blob-offset", constant.location,
                 fmt::format("{} has no record at offset {}", blob.path, blob.offset),
                 "name the 64-byte record, not the data after it; the first record is at 64");
    return;
  }
  blob.record_type = record->type;
  blob.record_bytes = record->bytes;

  const std::size_t needed = byte_count(type.dtype, type.shape);
  const bool other_type = record->type != blob_type_code(type.dtype);
  if (record->is_complete && (record->bytes < needed || (record->bytes > needed && other_type))) {
    findings.contradictions.push_back(findings.make(
        "blob-size-field", constant.location,
        fmt::format("{} needs {} bytes, but the record at offset {} of {} has {}", type.text(),
                    needed, blob.offset, blob.path, record->bytes),
        "check the tensor's type and shape, and that the weight file is this model's"));
    // If the file ends with the record's own payload, it is not the file that is short.
    const ByteView view(file.bytes());
    if (view.holds(record->payload, record->bytes) && !view.holds(record->payload, needed)) return;
  }
  constant.data = type.dtype == DType::boolean
                      ? read_blob_tensor(file, *record, DType::uint8, type.shape).to(DType::boolean)
                      : read_blob_tensor(file, *record, type.dtype, type.shape);
}

mil::Constant WeightSource::load(const std::string& path, std::uint64_t offset,
                                 const mil::Type& type, const Location& location,
                                 Findings& findings) {
  if (!type.is_tensor() || !type.is_static() || type.dtype == DType::string)
    fail_at(location, fmt::format("a weight file cannot hold a {}", type.text()));
  mil::Constant constant{.blob = mil::BlobReference{path, offset}, .location = location};
  const std::string name = path.substr(path.starts_with(kModelPath) ? kModelPath.size() : 0);
  const Tensor* file = nullptr;
  try {
    byte_count(type.dtype, type.shape);  // A size that overflows is not the file's fault.
    file = open(name);
    if (file != nullptr) read(*file, type, constant, findings);
  } catch (const Error& error) {
    if (file == nullptr) fail_at(location, error.what());
    fail_at(location, fmt::format("the weight file {} is too short: {}; copy or download it again",
                                  name, error.what()));
  }
  return constant;
}

}  // namespace milane::formats
