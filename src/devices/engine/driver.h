#pragma once

// The seam between the engine device and what runs its programs: the emulator, or one of Apple's
// three routes. Lowering, partitioning, binding, caching and queueing all lie above it.

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "milane/buffer.h"
#include "milane/program.h"

namespace milane::devices {

/// A program as Apple's compiler takes it: MIL text with one function, "main", and its weights.
struct ProgramSource {
  std::string text;
  WeightFiles weights;
};

/// A port as the compiled program wants it. Axes of length 1 may differ from the MIL's.
struct DriverPort {
  std::string name;
  Layout layout;
};

/// A loaded program with its buffers bound. It keeps the buffers alive.
class Evaluation {
 public:
  virtual ~Evaluation() = default;
  /// Returns when the outputs are written. No buffer may be mapped meanwhile.
  virtual void run() = 0;
  /// The bytes of each copy that the driver had to make in the last run.
  virtual std::span<const std::size_t> copies() const { return {}; }
};

/// Unloads at the end of its life, which is after that of its evaluations. One thread at a time
/// uses it or them.
class LoadedProgram {
 public:
  virtual ~LoadedProgram() = default;

  /// In the compiler's order, which need not be the declared one.
  virtual const std::vector<DriverPort>& inputs() const = 0;
  virtual const std::vector<DriverPort>& outputs() const = 0;

  /// A buffer for each port, in that order: one that the driver `accepts`, with the port's
  /// arrangement and at least its bytes.
  virtual std::unique_ptr<Evaluation> bind(std::span<const Buffer> inputs,
                                           std::span<const Buffer> outputs) = 0;
};

/// A program, and what `LoadedProgram::bind` takes.
struct Call {
  LoadedProgram* program = nullptr;
  std::vector<Buffer> inputs;
  std::vector<Buffer> outputs;
};

/// Safe from several threads. It outlives its programs, but not always its buffers.
class Driver {
 public:
  virtual ~Driver() = default;

  /// The device's name: "sim:m4", "ane:client".
  virtual std::string name() const = 0;
  /// The chip to lower for: "m4-pro".
  virtual std::string chip() const = 0;

  /// Compiles and loads. Throws `ErrorKind::refused` where the compiler rejects the program, and
  /// `ErrorKind::device` for any other failure; either way nothing stays behind.
  virtual std::unique_ptr<LoadedProgram> load(const ProgramSource& source) = 0;

  /// One evaluation that makes these calls in order, or null where the driver has no such thing.
  virtual std::unique_ptr<Evaluation> bind_stream(std::span<const Call>) { return nullptr; }

  /// A zeroed buffer that the engine can reach.
  virtual Buffer allocate(const Layout& layout) = 0;
  /// Whether the engine can reach this buffer's storage.
  virtual bool accepts(const Buffer& buffer) const = 0;
};

}  // namespace milane::devices
