#pragma once

// What the two halves of the e5rt stand-in share.

#include <stdint.h>

#include "core.h"

enum E5Kind {
  kConfig = 0xE5,
  kCompiler,
  kOptions,
  kLibrary,
  kFunction,
  kRecipe,
  kOperation,
  kPort,
  kBuffer,
  kStream
};

/// The start of every object, so that a handle of the wrong kind is refused.
typedef struct E5Object {
  enum E5Kind kind;
  int references;
  void (*destroy)(struct E5Object*);
  char text[1024];  ///< A folder, or a compiled program's identifier.
  uint64_t devices;
} E5Object;

void* e5_create(enum E5Kind kind, size_t size);
void* e5_retain(void* object);
int32_t e5_release(void** handle, enum E5Kind kind);
/// Keeps the message for `e5rt_get_last_error_message`, and gives a status other than 0.
int32_t e5_fail(const char* message);
/// The status for a step's injected fault, which may be none.
int32_t e5_inject(const char* fault);

#define E5_REQUIRE(handle, wanted)                                       \
  if ((handle) == NULL || ((const E5Object*)(handle))->kind != (wanted)) \
  return e5_fail("Invalid handle: " #handle)
#define E5_RELEASER(name, kind) \
  int32_t e5rt_##name##_release(void** handle) { return e5_release(handle, kind); }
