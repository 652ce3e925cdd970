// e5rt, from a function to its results: operations, ports, buffers and streams.

#include <stdlib.h>
#include <string.h>

#include "e5rt.h"
#include "io_surface.h"

enum { kMostPorts = 510, kMostOperations = 64 };

typedef struct {
  E5Object base;
  IOSurfaceRef surface;  // Or null, and the memory is our own.
  void* memory;
  size_t size;
} Buffer;

typedef struct {
  E5Object base;
  struct StandinProgram* program;
  Buffer* buffers[kMostPorts];  // Inputs, then outputs.
  bool is_encoded;
} Operation;

typedef struct {
  E5Object base;
  Operation* operation;
  size_t index;
} Port;

typedef struct {
  E5Object base;
  Operation* operations[kMostOperations];
  int count;
} Stream;

static bool has_executed;

E5_RELEASER(execution_stream_operation, kOperation)
E5_RELEASER(io_port, kPort)
E5_RELEASER(buffer_object, kBuffer)
E5_RELEASER(execution_stream, kStream)

static void destroy_buffer(E5Object* object) {
  Buffer* buffer = (Buffer*)object;
  buffer->surface != NULL ? standin_surface_release(buffer->surface) : free(buffer->memory);
}

static int32_t make_buffer(Buffer** out, IOSurfaceRef surface, void* memory, size_t size) {
  *out = e5_create(kBuffer, sizeof(Buffer));
  (*out)->base.destroy = destroy_buffer;
  (*out)->surface = surface;
  (*out)->memory = memory;
  (*out)->size = size;
  return 0;
}

int32_t e5rt_buffer_object_alloc(Buffer** out, size_t size, uint32_t type) {
  return type < 3 ? make_buffer(out, NULL, calloc(1, size), size) : e5_fail("Invalid BufferType");
}

// On a Mac this crashes until the runtime has been used.
int32_t e5rt_buffer_object_create_from_iosurface(Buffer** out, IOSurfaceRef surface) {
  if (!__atomic_load_n(&has_executed, __ATOMIC_SEQ_CST)) abort();
  standin_surface_retain(surface);
  return make_buffer(out, surface, IOSurfaceGetBaseAddress(surface),
                     IOSurfaceGetAllocSize(surface));
}

static void destroy_operation(E5Object* object) {
  Operation* operation = (Operation*)object;
  for (int i = 0; i < kMostPorts; ++i) {
    if (operation->buffers[i] != NULL) e5_release((void**)&operation->buffers[i], kBuffer);
  }
  standin_unload(operation->program);
}

int32_t e5rt_execution_stream_operation_create_precompiled_compute_operation_with_options(
    Operation** out, E5Object* recipe) {
  E5_REQUIRE(recipe, kRecipe);
  const int32_t status = e5_inject(standin_step_fault("e5rt", "load"));
  if (status != 0) return status;
  struct StandinProgram* program = standin_load(recipe->text, true);
  if (program == NULL) return e5_fail("ANE model load has failed for on-device compiled macho");
  *out = e5_create(kOperation, sizeof(Operation));
  (*out)->base.destroy = destroy_operation;
  (*out)->program = program;
  return 0;
}

static void destroy_port(E5Object* object) {
  e5_release((void**)&((Port*)object)->operation, kOperation);
}

static int32_t retain_port(Operation* operation, bool output, const char* name, Port** out) {
  E5_REQUIRE(operation, kOperation);
  for (size_t i = 0; i < standin_port_count(operation->program, output); ++i) {
    if (strcmp(standin_port(operation->program, output, i)->name, name) != 0) continue;
    *out = e5_create(kPort, sizeof(Port));
    (*out)->base.destroy = destroy_port;
    (*out)->operation = e5_retain(operation);
    (*out)->index = i + (output ? standin_port_count(operation->program, false) : 0);
    return 0;
  }
  return e5_fail("No such port");
}

int32_t e5rt_execution_stream_operation_retain_input_port(Operation* operation, const char* name,
                                                          Port** out) {
  return retain_port(operation, false, name, out);
}

int32_t e5rt_execution_stream_operation_retain_output_port(Operation* operation, const char* name,
                                                           Port** out) {
  return retain_port(operation, true, name, out);
}

// No size is checked here.
int32_t e5rt_io_port_bind_buffer_object(Port* port, Buffer* buffer) {
  E5_REQUIRE(port, kPort);
  E5_REQUIRE(buffer, kBuffer);
  if (port->operation->is_encoded)
    return e5_fail("Port bindings cannot be changed while the operation is in use");
  Buffer** place = &port->operation->buffers[port->index];
  if (*place != NULL) e5_release((void**)place, kBuffer);
  *place = e5_retain(buffer);
  return 0;
}

static void destroy_stream(E5Object* object) {
  Stream* stream = (Stream*)object;
  for (int i = 0; i < stream->count; ++i) e5_release((void**)&stream->operations[i], kOperation);
}

int32_t e5rt_execution_stream_create(Stream** out) {
  *out = e5_create(kStream, sizeof(Stream));
  (*out)->base.destroy = destroy_stream;
  return 0;
}

int32_t e5rt_execution_stream_encode_operation(Stream* stream, Operation* operation) {
  E5_REQUIRE(stream, kStream);
  E5_REQUIRE(operation, kOperation);
  if (operation->is_encoded || stream->count == kMostOperations)
    return e5_fail("Op is already encoded");
  operation->is_encoded = true;
  stream->operations[stream->count++] = e5_retain(operation);
  return 0;
}

// A Mac would overrun a short buffer silently.
static int32_t execute(Operation* operation, const char* fault) {
  void* memory[kMostPorts];
  size_t next = 0;
  for (int side = 0; side < 2; ++side) {
    for (size_t i = 0; i < standin_port_count(operation->program, side); ++i) {
      const Buffer* buffer = operation->buffers[next];
      if (buffer == NULL) return e5_fail("A port is not bound");
      if (buffer->size < standin_port(operation->program, side, i)->bytes)
        return e5_fail("A buffer was overrun");
      if (buffer->surface != NULL && standin_surface_is_locked(buffer->surface))
        return e5_fail("A surface is locked");
      memory[next++] = buffer->memory;
    }
  }
  return standin_evaluate(operation->program, memory, fault) ? 0 : e5_fail("Inference error");
}

int32_t e5rt_execution_stream_execute_sync(Stream* stream) {
  E5_REQUIRE(stream, kStream);
  const char* fault = standin_step_fault("e5rt", "evaluate");
  int32_t status = e5_inject(fault);
  for (int i = 0; status == 0 && i < stream->count; ++i)
    status = execute(stream->operations[i], fault);
  __atomic_store_n(&has_executed, true, __ATOMIC_SEQ_CST);
  standin_count("streams executed", 1);
  return status;
}
