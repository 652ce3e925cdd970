// e5rt, from text to a function: handles, errors, the compiler and its bundles.

#include <libgen.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unwind.h>

#include "e5rt.h"

static __thread char last_error[256];

const char* e5rt_get_last_error_message(void) { return last_error; }

int32_t e5_fail(const char* message) {
  snprintf(last_error, sizeof last_error, "%s", message);
  return 11;
}

int32_t e5_inject(const char* fault) {
  if (strcmp(fault, "exception") == 0) {
    static struct _Unwind_Exception foreign;
    _Unwind_RaiseException(&foreign);
  }
  if (*fault == 0 || strcmp(fault, "wrong") == 0 || strcmp(fault, "skip") == 0) return 0;
  return e5_fail(strcmp(fault, "silent") == 0 ? "" : fault);
}

void* e5_create(enum E5Kind kind, size_t size) {
  E5Object* object = calloc(1, size);
  object->kind = kind;
  standin_count("handles", 1);
  return e5_retain(object);
}

void* e5_retain(void* object) {
  __atomic_add_fetch(&((E5Object*)object)->references, 1, __ATOMIC_SEQ_CST);
  return object;
}

// It takes the handle's address.
int32_t e5_release(void** handle, enum E5Kind kind) {
  E5Object* object = *handle;
  E5_REQUIRE(object, kind);
  *handle = NULL;
  if (__atomic_sub_fetch(&object->references, 1, __ATOMIC_SEQ_CST) > 0) return 0;
  if (object->destroy != NULL) object->destroy(object);
  free(object);
  standin_count("handles", -1);
  return 0;
}

E5_RELEASER(e5_compiler_config_options, kConfig)
E5_RELEASER(e5_compiler, kCompiler)
E5_RELEASER(e5_compiler_options, kOptions)
E5_RELEASER(program_library, kLibrary)
E5_RELEASER(program_function, kFunction)
E5_RELEASER(precompiled_compute_op_create_options, kRecipe)

static int32_t make(E5Object** out, enum E5Kind kind, const char* text) {
  *out = e5_create(kind, sizeof(E5Object));
  snprintf((*out)->text, sizeof(*out)->text, "%s", text);
  return 0;
}

int32_t e5rt_e5_compiler_config_options_create(E5Object** out) { return make(out, kConfig, ""); }

int32_t e5rt_e5_compiler_config_options_set_cache_bundle_location(E5Object* config,
                                                                  const char* folder) {
  E5_REQUIRE(config, kConfig);
  snprintf(config->text, sizeof config->text, "%s", folder);
  return 0;
}

int32_t e5rt_e5_compiler_create_with_config(E5Object** out, E5Object* config) {
  E5_REQUIRE(config, kConfig);
  return make(out, kCompiler, config->text);
}

int32_t e5rt_e5_compiler_options_create(E5Object** out) { return make(out, kOptions, ""); }

int32_t e5rt_e5_compiler_options_set_compute_device_types_mask(E5Object* options, uint64_t mask) {
  E5_REQUIRE(options, kOptions);
  options->devices = mask;
  return 0;
}

int32_t e5rt_e5_compiler_options_set_force_recompilation(E5Object* options, int force) {
  E5_REQUIRE(options, kOptions);
  return 0;
}

int32_t e5rt_e5_compiler_options_set_segmenter(E5Object* options, const char* segmenter) {
  E5_REQUIRE(options, kOptions);
  return 0;
}

// A bundle holds no program, only what names it to the daemon: here, its own path.
int32_t e5rt_e5_compiler_compile(E5Object* compiler, const char* text, E5Object* options,
                                 E5Object** out) {
  E5_REQUIRE(compiler, kCompiler);
  E5_REQUIRE(options, kOptions);
  const int32_t status = e5_inject(standin_step_fault("e5rt", "compile"));
  if (status != 0) return status;
  char folder[1024];
  char path[2048];
  snprintf(folder, sizeof folder, "%s", text);
  snprintf(path, sizeof path, "%s/model.bundle", compiler->text);
  const char* refusal = standin_compile(dirname(folder), path);
  if (refusal != NULL) return e5_fail(refusal);
  if (mkdir(path, 0700) != 0) return e5_fail("Cannot write the E5 bundle");
  make(out, kLibrary, path);
  // Any mask but the engine's alone falls back silently.
  const bool on_cpu = options->devices != 4 || strcmp(standin_fault("back-end"), "cpu") == 0;
  const char* parts[] = {"/H16G.bundle", "/main", on_cpu ? "/main_bnns" : "/main_ane"};
  for (int i = 0; i < 3; ++i) mkdir(strcat(path, parts[i]), 0700);
  return 0;
}

int32_t e5rt_program_library_create(E5Object** out, const char* bundle) {
  if (!standin_is_compiled(bundle)) return e5_fail("Must re-compile the E5 bundle");
  return make(out, kLibrary, bundle);
}

int32_t e5rt_program_library_retain_program_function(E5Object* library, const char* name,
                                                     E5Object** out) {
  E5_REQUIRE(library, kLibrary);
  return strcmp(name, "main") == 0 ? make(out, kFunction, library->text)
                                   : e5_fail("No such function");
}

int32_t e5rt_precompiled_compute_op_create_options_create_with_program_function(
    E5Object** out, E5Object* function) {
  E5_REQUIRE(function, kFunction);
  return make(out, kRecipe, function->text);
}

int32_t e5rt_precompiled_compute_op_create_options_set_operation_name(E5Object* recipe,
                                                                      const char* name) {
  E5_REQUIRE(recipe, kRecipe);
  return 0;
}

int32_t e5rt_precompiled_compute_op_create_options_set_allocate_intermediate_buffers(
    E5Object* recipe, int allocate) {
  E5_REQUIRE(recipe, kRecipe);
  return 0;
}
