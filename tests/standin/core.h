#pragma once

// What the stand-ins share: Apple's daemon and compiler, played by `sim`; injected faults; and
// counts of what is alive.

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

/// The fault that `MILANE_STANDIN_FAULT` names for `place`, or "". docs/apple.md lists them. The
/// text lasts until this thread's next call.
const char* standin_fault(const char* place);
/// The fault for "route.step", or else for "step". `hang` and `crash` take effect here.
const char* standin_step_fault(const char* route, const char* step);

/// Adds to a counter, such as "surfaces", and returns its new value.
long standin_count(const char* counter, long change);

/// From `MILANE_STANDIN_CHIP`, which is m4 unless set: "h16g".
const char* standin_architecture(void);

/// 64 upper-case hex digits and a zero.
void standin_sha256(const void* bytes, size_t size, char* digest);

// The daemon's cache of compiled programs, which processes share.
bool standin_is_compiled(const char* identifier);
void standin_purge(const char* identifier);
/// Compiles `folder`/model.mil. Gives null, or else "InvalidMILProgram" or "CompilationFailure".
const char* standin_compile(const char* folder, const char* identifier);

struct StandinProgram;

/// NCHW, with strides in bytes.
struct StandinPort {
  const char* name;
  const char* type;
  int64_t shape[4];
  int64_t strides[3];
  int64_t depth;
  size_t bytes;
};

/// Null if it is not compiled, or too many are loaded. Rows are padded unless `packed`.
struct StandinProgram* standin_load(const char* identifier, bool packed);
void standin_unload(struct StandinProgram* program);
/// Ports are in alphabetical order.
size_t standin_port_count(const struct StandinProgram* program, bool outputs);
const struct StandinPort* standin_port(const struct StandinProgram* program, bool outputs,
                                       size_t index);
/// `memory` has an address for each input and then each output. Takes the fault of the evaluation:
/// `wrong` spoils the result, and `skip` computes nothing.
bool standin_evaluate(struct StandinProgram* program, void* const* memory, const char* fault);

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif
