#pragma once

// Apple's weight file: a 64-byte header, then a 64-byte record before each tensor's payload.

#include <cstdint>
#include <optional>
#include <vector>

#include "base/file.h"
#include "milane/tensor.h"

namespace milane::formats {

/// A record's code for a type; nothing for a type that a weight file cannot hold.
std::optional<std::uint32_t> blob_type_code(DType dtype);

struct BlobRecord {
  std::uint32_t type = 0;
  std::uint64_t bytes = 0;
  std::uint64_t payload = 0;  ///< Where the data starts in the file.
  /// All its fields are filled in. Several generators leave them out or put them elsewhere.
  bool is_complete = false;
};

/// Nothing if what lies at `offset` is no record. Throws if `offset` is past the file's end.
std::optional<BlobRecord> read_blob_record(Bytes file, std::uint64_t offset);

/// A record's tensor, as a view of `file` where it is aligned. The size comes from `dtype` and
/// `shape`, since several generators write a wrong one. Throws if the file is too short.
Tensor read_blob_tensor(const Tensor& file, const BlobRecord& record, DType dtype,
                        const Shape& shape);

/// Lays tensors out as a weight file. It shares them until it is written.
class BlobWriter {
 public:
  /// The offset of the tensor's record.
  std::uint64_t add(const Tensor& tensor);
  bool empty() const { return tensors_.empty(); }

  /// The file, as a uint8 tensor.
  Tensor contents() const;
  void save(const fs::path& path) const;

 private:
  template <typename Sink>
  void write(Sink sink) const;

  std::vector<Tensor> tensors_;
  std::uint64_t size_ = 64;
};

}  // namespace milane::formats
