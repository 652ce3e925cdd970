/* What `milane trace` loads into a user's program. It is plain C and links nothing, so that it
   brings no second C++ runtime along. It appends a line of JSON to MILANE_TRACE_LOG as each call
   into MILANE_TRACE_FRAMEWORK begins and ends, so a crash loses nothing. */

#include <dlfcn.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

typedef void* Id;

/* Each hooked method takes at most five pointers or integers. On arm64 and x86-64 it does no harm
   to pass five to one that takes fewer, so one function stands in for all. */
enum { kMostArguments = 5, kSelf = -1, kNone = -2 };
typedef bool Implementation(Id, void*, void*, void*, void*, void*, void*);

typedef struct {
  const char* kind;
  const char* owner;
  const char* selector;
  const char* arguments; /* Their encodings. The last is always an NSError**. */
  int model;             /* Which argument. */
  int request;
  Implementation* original;
} Hook;

/* The in-memory class evaluates without the client. */
static Hook hooks[] = {
    {"compile", "_ANEClient", "compileModel:options:qos:error:", "@@I^@", 0, kNone},
    {"load", "_ANEClient", "loadModel:options:qos:error:", "@@I^@", 0, kNone},
    {"load", "_ANEClient", "loadModelNewInstance:options:modelInstParams:qos:error:", "@@@I^@", 0,
     kNone},
    {"load", "_ANEClient", "loadRealTimeModel:options:qos:error:", "@@I^@", 0, kNone},
    {"unload", "_ANEClient", "unloadModel:options:qos:error:", "@@I^@", 0, kNone},
    {"unload", "_ANEClient", "unloadRealTimeModel:options:qos:error:", "@@I^@", 0, kNone},
    {"evaluate", "_ANEClient", "evaluateWithModel:options:request:qos:error:", "@@@I^@", 0, 2},
    {"evaluate", "_ANEClient", "doEvaluateDirectWithModel:options:request:qos:error:", "@@@I^@", 0,
     2},
    {"evaluate", "_ANEClient", "evaluateRealTimeWithModel:options:request:error:", "@@@^@", 0, 2},
    {"compile", "_ANEInMemoryModel", "compileWithQoS:options:error:", "I@^@", kSelf, kNone},
    {"load", "_ANEInMemoryModel", "loadWithQoS:options:error:", "I@^@", kSelf, kNone},
    {"unload", "_ANEInMemoryModel", "unloadWithQoS:error:", "I^@", kSelf, kNone},
    {"evaluate", "_ANEInMemoryModel", "evaluateWithQoS:options:request:error:", "I@@^@", kSelf, 2},
};
enum { kHooks = sizeof hooks / sizeof *hooks };

/* Apple's runtime has `send` and the pools, and GNU's has `look_up`. */
static struct {
  Id (*get_class)(const char*);
  void* (*selector)(const char*);
  const char* (*selector_name)(void*);
  void* (*method)(Id, void*);
  const char* (*encoding)(void*);
  void* (*get_implementation)(void*);
  void* (*set_implementation)(void*, void*);
  void* send;
  void* (*look_up)(Id, void*);
  void* (*push_pool)(void);
  void (*pop_pool)(void*);
  uint32_t (*surface_id)(void*);
  size_t (*surface_size)(void*);
} runtime;

static char* log_path;

/* Room for 255 buffers each way, the most that a request holds, and two texts. */
enum { kMostBuffers = 255, kLongestText = 1024 };
typedef struct {
  char text[2 * kMostBuffers * 48 + 16 * kLongestText];
  size_t size;
} Line;

__attribute__((format(printf, 2, 3))) static void add(Line* line, const char* format, ...) {
  va_list values;
  va_start(values, format);
  const size_t room = sizeof line->text - line->size;
  const int written = vsnprintf(line->text + line->size, room, format, values);
  if (written > 0 && (size_t)written < room) line->size += (size_t)written;
  va_end(values);
}

/* As a list of bytes it needs no escapes, and need not be UTF-8. */
static void add_text(Line* line, const char* key, const char* text) {
  add(line, ",\"%s\":[", key);
  for (int i = 0; text != NULL && text[i] != 0 && i < kLongestText; ++i)
    add(line, i == 0 ? "%d" : ",%d", (unsigned char)text[i]);
  add(line, "]");
}

static double now_us(void) {
  struct timespec time;
  clock_gettime(CLOCK_MONOTONIC, &time);
  return (double)time.tv_sec * 1e6 + (double)time.tv_nsec / 1e3;
}

static void begin_line(Line* line, const char* event) {
  static atomic_int threads;
  static _Thread_local int thread;
  if (thread == 0) thread = ++threads;
  line->size = 0;
  add(line, "{\"event\":\"%s\",\"process\":%d,\"thread\":%d", event, (int)getpid(), thread);
}

/* One write, so lines never mix. The file is opened anew, since the program may close any. */
static void end_line(Line* line) {
  add(line, "}\n");
  const int file = open(log_path, O_WRONLY | O_APPEND | O_CLOEXEC);
  if (file < 0) return;
  const ssize_t written = write(file, line->text, line->size);
  (void)written; /* The reader counts a broken line. */
  close(file);
}

static void* implementation_of(Id object, void* selector) {
  return runtime.send != NULL ? runtime.send : runtime.look_up(object, selector);
}

/* Null for nil, and for an object that lacks the method. */
static void* ask_with(Id object, const char* name, uintptr_t argument) {
  if (object == NULL) return NULL;
  void* selector = runtime.selector(name);
  void* responds = runtime.selector("respondsToSelector:");
  if (!((bool (*)(Id, void*, void*))implementation_of(object, responds))(object, responds,
                                                                         selector))
    return NULL;
  return ((void* (*)(Id, void*, uintptr_t))implementation_of(object, selector))(object, selector,
                                                                                argument);
}
static void* ask(Id object, const char* name) { return ask_with(object, name, 0); }

static void add_buffers(Line* line, const char* key, Id objects, Id indices) {
  add(line, ",\"%s\":[", key);
  const uintptr_t count = (uintptr_t)ask(objects, "count");
  const uintptr_t indexed = (uintptr_t)ask(indices, "count");
  for (uintptr_t i = 0; i < count && i < indexed && i < kMostBuffers; ++i) {
    void* surface = ask(ask_with(objects, "objectAtIndex:", i), "ioSurface");
    const bool known = surface && runtime.surface_id && runtime.surface_size;
    add(line, "%s[%d,%u,%zu]", i == 0 ? "" : ",",
        (int)(intptr_t)ask(ask_with(indices, "objectAtIndex:", i), "longLongValue"),
        known ? runtime.surface_id(surface) : 0, known ? runtime.surface_size(surface) : 0);
  }
  add(line, "]");
}

static void describe_call(Line* line, const Hook* hook, Id self, void* const* arguments) {
  add(line, ",\"kind\":\"%s\",\"method\":\"-[%s %s]\"", hook->kind, hook->owner, hook->selector);
  Id model = hook->model == kSelf ? self : arguments[hook->model];
  Id name = ask(model, "hexStringIdentifier");
  add_text(line, "model", ask(name ? name : ask(ask(model, "modelURL"), "path"), "UTF8String"));
  add_text(line, "key", ask(ask(model, "key"), "UTF8String"));
  if (hook->request == kNone) return;
  Id request = arguments[hook->request];
  add_buffers(line, "inputs", ask(request, "inputArray"), ask(request, "inputIndexArray"));
  add_buffers(line, "outputs", ask(request, "outputArray"), ask(request, "outputIndexArray"));
}

/* Whether this thread is in a hooked call: one may make another, and only the outer one counts. */
static _Thread_local bool is_inside;
static void leave(Line** line) {
  is_inside = false;
  free(*line);
}

static bool intercept(Id self, void* selector, void* a, void* b, void* c, void* d, void* e) {
  const Hook* hook = hooks;
  while (strcmp(hook->selector, runtime.selector_name(selector)) != 0) ++hook;
  if (is_inside) return hook->original(self, selector, a, b, c, d, e);
  /* The cleanup runs even if the method raises. */
  __attribute__((cleanup(leave))) Line* line = malloc(sizeof *line);
  if (line == NULL) return hook->original(self, selector, a, b, c, d, e);
  is_inside = true;

  void* const arguments[kMostArguments] = {a, b, c, d, e};
  void* pool = runtime.push_pool ? runtime.push_pool() : NULL;
  begin_line(line, "begin");
  describe_call(line, hook, self, arguments);
  add(line, ",\"us\":%.0f", now_us());
  end_line(line);
  if (runtime.pop_pool) runtime.pop_pool(pool);

  const double start = now_us();
  const bool succeeded = hook->original(self, selector, a, b, c, d, e);
  const double end = now_us();
  begin_line(line, "end");
  add(line, ",\"start\":%.0f,\"us\":%.0f,\"ok\":%s", start, end, succeeded ? "true" : "false");
  Id* error = (Id*)arguments[strlen(hook->arguments) - 2];
  if (!succeeded && error != NULL)
    add_text(line, "error", ask(ask(*error, "localizedDescription"), "UTF8String"));
  end_line(line);
  return succeeded;
}

/* Whether a method returns BOOL and takes `arguments`. Offsets and qualifiers do not count. */
static bool has_types(const char* encoding, const char* arguments) {
  char plain[32] = {0};
  for (size_t size = 0; encoding != NULL && *encoding != 0 && size + 1 < sizeof plain; ++encoding) {
    if (strchr("0123456789rnNoORV", *encoding) == NULL) plain[size++] = *encoding;
  }
  return plain[0] != 0 && strchr("BcC", plain[0]) && strncmp(plain + 1, "@:", 2) == 0 &&
         strcmp(plain + 3, arguments) == 0;
}

static void install(Hook* hook, Line* line) {
  Id owner = runtime.get_class(hook->owner);
  void* method = owner ? runtime.method(owner, runtime.selector(hook->selector)) : NULL;
  if (method == NULL) return;
  if (has_types(runtime.encoding(method), hook->arguments)) {
    hook->original = (Implementation*)runtime.get_implementation(method);
    runtime.set_implementation(method, (void*)intercept);
    return;
  }
  begin_line(line, "changed");
  add(line, ",\"method\":\"-[%s %s]\"", hook->owner, hook->selector);
  end_line(line);
}

/* A handle finds the names of the libraries that the framework links, too. */
static bool find_runtime(void* framework) {
  runtime.send = dlsym(framework, "objc_msgSend");
  runtime.look_up = dlsym(framework, "objc_msg_lookup");
  runtime.push_pool = dlsym(framework, "objc_autoreleasePoolPush");
  runtime.pop_pool = dlsym(framework, "objc_autoreleasePoolPop");
  runtime.surface_id = dlsym(framework, "IOSurfaceGetID");
  runtime.surface_size = dlsym(framework, "IOSurfaceGetAllocSize");
  runtime.get_class = dlsym(framework, "objc_getClass");
  runtime.selector = dlsym(framework, "sel_registerName");
  runtime.selector_name = dlsym(framework, "sel_getName");
  runtime.method = dlsym(framework, "class_getInstanceMethod");
  runtime.encoding = dlsym(framework, "method_getTypeEncoding");
  runtime.get_implementation = dlsym(framework, "method_getImplementation");
  runtime.set_implementation = dlsym(framework, "method_setImplementation");
  return runtime.get_class != NULL;
}

/* The framework is opened now, so the hooks are there however late the program asks for it. */
__attribute__((constructor)) static void attach(void) {
  const char* log = getenv("MILANE_TRACE_LOG");
  const char* path = getenv("MILANE_TRACE_FRAMEWORK");
  static Line line;
  if (log == NULL || path == NULL) return;
  log_path = strdup(log);
  if (log_path == NULL) return;
  void* framework = dlopen(path, RTLD_NOW | RTLD_LOCAL);
  const bool is_open = framework != NULL && find_runtime(framework);
  begin_line(&line, is_open ? "attached" : "failed");
  if (!is_open) add_text(&line, "error", dlerror());
  end_line(&line);
  for (int i = 0; is_open && i < kHooks; ++i) install(&hooks[i], &line);
}
