#pragma once

// A program as the engine runs it, read from an .hwx or from the Asahi Linux driver's .ane.

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "formats/bytes.h"
#include "formats/compiled/tasks.h"

namespace milane::formats {

struct CompiledPort {
  std::string name;
  std::string direction;  ///< "input", "output" or "state".
  std::string procedure;
  std::string dtype;  ///< In the compiler's words: "float16".
  std::string axes;   ///< A letter for each: "nchw".
  Shape shape;
  Shape strides;  ///< In bytes.
  std::uint64_t address = 0;
};

/// A segment ("__TEXT") or one of its sections ("__TEXT,__text"), or a tile of weights.
struct Region {
  std::string name;
  std::uint64_t address = 0;
  std::uint64_t bytes = 0;
  std::uint64_t offset = 0;  ///< In the file; 0 if it has no bytes there.
};

struct ActivationTable {
  std::uint64_t offset = 0;
  /// fp16: two bounds, the results beyond them, 33 knots, two tails and two mode fields.
  std::array<std::uint16_t, 64> words{};
};

struct CompiledProgram {
  int generation = 0;  ///< 13 for H13; 0 if it is not known.
  std::string banner;
  std::vector<Region> segments;
  std::vector<CompiledPort> ports;
  std::vector<Region> weight_tiles;
  std::string weights_digest;
  std::vector<ActivationTable> tables;
  std::vector<Task> tasks;
  /// The first fault, if the file is cut or damaged. The rest is what could still be read.
  std::optional<DecodeError> stop;

  /// Runs one step of decoding, which may fail without ending the others.
  template <typename Step>
  void attempt(Step step) {
    try {
      step();
    } catch (const DecodeError& error) {
      if (!stop) stop = error;
    }
  }
  /// Notes the digest of the constants, and each different activation table among them.
  void scan_constants(const std::vector<ByteView>& constants);
};

bool is_hwx(Bytes file);
/// It has no mark, but its first field agrees with its length.
bool is_ane(Bytes file);

CompiledProgram decode_hwx(Bytes file);
CompiledProgram decode_ane(Bytes file);

}  // namespace milane::formats
