/* The C interface of milane.
 *
 * Errors. A call that can fail returns a status; on failure `milane_last_error` has the cause, and
 * any handle that the call would have made is null. A null argument is such a failure, unless it
 * is marked optional. No C++ exception leaves the library.
 *
 * Ownership. The caller owns each handle that a call gives it, and ends it with the matching
 * `_release`, in any order: a handle keeps alive whatever it needs. Releasing null does nothing.
 * Arguments are copied, unless a call says otherwise. Strings and arrays that the library gives
 * live as long as the handle that they came from.
 *
 * Threads. Any call may come from any thread. Calls on one handle may overlap, except for its
 * release, and for mapping and unmapping a buffer. Evaluations of one model take turns.
 *
 * Structs. Zero a struct, then set `size` to its `sizeof`. Zero is each field's default, and new
 * fields only ever come last, so an old program works with a new library.
 */
#ifndef MILANE_MILANE_H
#define MILANE_MILANE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#include "milane/export.h"

#ifdef __cplusplus
extern "C" {
#endif

typedef enum milane_status {
  MILANE_OK = 0,
  MILANE_REFUSED = 1,      /* The chip refuses the program as given. */
  MILANE_INVALID = 2,      /* A bad argument, unreadable input, or too little memory. */
  MILANE_DEVICE_ERROR = 3, /* The device is unavailable or failed. */
} milane_status;

/* The cause of this thread's latest failure, until its next one. Never null. */
MILANE_API const char* milane_last_error(void);
MILANE_API const char* milane_version(void);

typedef enum milane_dtype {
  MILANE_OTHER_DTYPE = 0, /* Strings, and types that no buffer can hold. */
  MILANE_BOOL = 1,
  MILANE_FP16 = 2,
  MILANE_BF16 = 3,
  MILANE_FP32 = 4,
  MILANE_FP64 = 5,
  MILANE_INT8 = 6,
  MILANE_INT16 = 7,
  MILANE_INT32 = 8,
  MILANE_INT64 = 9,
  MILANE_UINT8 = 10,
  MILANE_UINT16 = 11,
  MILANE_UINT32 = 12,
  MILANE_UINT64 = 13,
} milane_dtype;

typedef struct milane_model milane_model;
typedef struct milane_buffer milane_buffer;
typedef struct milane_state milane_state;
typedef struct milane_binding milane_binding;
typedef struct milane_report milane_report;

/* Models */

typedef struct milane_model_options {
  size_t size;
  const char* device;   /* "cpu", "sim:m4", "ane" and so on; null for "auto". */
  const char* function; /* Null for the default one. */
  int32_t threads;      /* 0 for one a core. */
  bool as_is;           /* Hand the program to the driver without rewriting it. */
  bool strict;          /* Refuse a program that needs a CPU segment. */
  bool no_cache;        /* Neither read nor fill the cache of lowered programs. */
  bool reserved;
} milane_model_options;

/* A weight file in memory. `path` is what follows "@model_path/" in the text. */
typedef struct milane_weight_file {
  const char* path;
  const void* data;
  size_t bytes;
} milane_weight_file;

/* Reads a model or a compiled folder, and loads it on a device. `options` is optional. */
MILANE_API milane_status milane_model_load(const char* path, const milane_model_options* options,
                                           milane_model** model);
/* The same for MIL text, which ends with a NUL. */
MILANE_API milane_status milane_model_load_text(const char* text, const milane_weight_file* weights,
                                                size_t weight_count,
                                                const milane_model_options* options,
                                                milane_model** model);
MILANE_API void milane_model_release(milane_model* model);

/* The device that was chosen. */
MILANE_API milane_status milane_model_device(const milane_model* model, const char** device);

typedef enum milane_port_kind {
  MILANE_INPUT = 0,
  MILANE_OUTPUT = 1,
  MILANE_STATE = 2
} milane_port_kind;

typedef struct milane_port {
  size_t size;
  const char* name;
  milane_dtype dtype;
  size_t rank;
  const int64_t* shape; /* -1 for an axis that is flexible, or depends on the data. */
} milane_port;

MILANE_API milane_status milane_model_port_count(const milane_model* model, milane_port_kind kind,
                                                 size_t* count);
MILANE_API milane_status milane_model_port(const milane_model* model, milane_port_kind kind,
                                           size_t index, milane_port* port);

typedef struct milane_counters {
  size_t size;
  uint64_t compiles;   /* Programs handed to the engine's driver. */
  uint64_t dispatches; /* Evaluations on the engine. */
  uint64_t copies;     /* Made because a bound buffer did not fit its port. */
  uint64_t copied_bytes;
} milane_counters;

MILANE_API milane_status milane_model_counters(const milane_model* model,
                                               milane_counters* counters);

/* Buffers */

typedef struct milane_layout {
  size_t size;
  milane_dtype dtype;
  size_t rank;
  const int64_t* shape;
  const int64_t* strides; /* In bytes. As an argument, null means packed. */
  size_t bytes;           /* Of the whole buffer. As an argument, 0 goes with packed. */
} milane_layout;

/* A zeroed buffer that the device uses for this port with no copy. On the engine its rows are
 * padded, and its type is fp16 even for an fp32 port. */
MILANE_API milane_status milane_model_make_buffer(const milane_model* model, const char* port,
                                                  milane_buffer** buffer);
/* Not copied: `data` must outlive the buffer and each binding that has it. A flexible input takes
 * its shape from its buffer. */
MILANE_API milane_status milane_buffer_wrap(void* data, const milane_layout* layout,
                                            milane_buffer** buffer);
MILANE_API void milane_buffer_release(milane_buffer* buffer);

MILANE_API milane_status milane_buffer_layout(const milane_buffer* buffer, milane_layout* layout);
/* These copy all `count` elements from or to a packed array of `dtype`, converting them. */
MILANE_API milane_status milane_buffer_write(milane_buffer* buffer, milane_dtype dtype,
                                             const void* elements, size_t count);
MILANE_API milane_status milane_buffer_read(const milane_buffer* buffer, milane_dtype dtype,
                                            void* elements, size_t count);
/* Direct access to the buffer's memory. Unmap it before the device uses it. */
MILANE_API milane_status milane_buffer_map(milane_buffer* buffer, bool writable, void** data);
MILANE_API milane_status milane_buffer_unmap(milane_buffer* buffer);

/* State */

/* The state tensors of a stateful model, zero at first. */
MILANE_API milane_status milane_model_make_state(const milane_model* model, milane_state** state);
MILANE_API milane_status milane_state_buffer(const milane_state* state, const char* name,
                                             milane_buffer** buffer);
MILANE_API void milane_state_release(milane_state* state);

/* Evaluation */

typedef struct milane_named_buffer {
  const char* port;
  const milane_buffer* buffer;
} milane_named_buffer;

/* Binds a buffer to each input and output; those left out get new ones. `state` is optional: a
 * stateful model then gets a new one. */
MILANE_API milane_status milane_model_bind(const milane_model* model,
                                           const milane_named_buffer* buffers, size_t count,
                                           const milane_state* state, milane_binding** binding);
/* The buffer of an input, output or state. */
MILANE_API milane_status milane_binding_buffer(const milane_binding* binding, const char* port,
                                               milane_buffer** buffer);
/* Evaluates once, in place. */
MILANE_API milane_status milane_binding_run(milane_binding* binding);

/* Called on the library's thread. `error` is empty for MILANE_OK, and lives until it returns. */
typedef void (*milane_completion)(void* context, milane_status status, const char* error);

/* Queues an evaluation. Requests of one model end in order; with 127 pending, this waits.
 * `done` is optional. */
MILANE_API milane_status milane_binding_submit(milane_binding* binding, milane_completion done,
                                               void* context);
/* Waits for all that was submitted through this handle, and gives the first failure since the
 * last wait. Not for use inside a completion. */
MILANE_API milane_status milane_binding_wait(milane_binding* binding);
/* The last handle of a model to be released waits for its pending requests. */
MILANE_API void milane_binding_release(milane_binding* binding);

/* Checking */

typedef struct milane_check_options {
  size_t size;
  const char* targets; /* Such as "m1,m4"; null for the default ones. */
  const char* route;   /* "direct" or "coreml"; null for the default. */
  const char* function;
  const char* allow; /* Rules to leave out, between commas. */
  double min_engine_share;
  bool fail_on_warning;
  bool reserved[7];
} milane_check_options;

typedef enum milane_level { MILANE_NOTE = 0, MILANE_WARNING = 1, MILANE_ERROR = 2 } milane_level;

typedef struct milane_diagnostic {
  size_t size;
  milane_level level;
  const char* rule;
  const char* op;
  const char* file;
  int32_t line;
  int32_t column;
  const char* message;
  const char* fix;
  const char* source;
} milane_diagnostic;

typedef struct milane_verdict {
  size_t size;
  bool passed;
  size_t diagnostic_count;
  const char* text; /* What `milane check` prints, */
  const char* json; /* and what it prints with --json. */
} milane_verdict;

/* Says whether a model will run on the engine. A program with faults is MILANE_OK, and the report
 * has them. `options` is optional. */
MILANE_API milane_status milane_check(const char* path, const milane_check_options* options,
                                      milane_report** report);
MILANE_API milane_status milane_report_verdict(const milane_report* report,
                                               milane_verdict* verdict);
MILANE_API milane_status milane_report_diagnostic(const milane_report* report, size_t index,
                                                  milane_diagnostic* diagnostic);
MILANE_API void milane_report_release(milane_report* report);

#ifdef __cplusplus
}
#endif

#endif
