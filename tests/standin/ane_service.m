// `_ANEClient`, and through it the daemon, with the errors that are on record.

#include <string.h>

#include "ane.h"

static const struct {
  const char* fault;
  const char* domain;  // After "com.apple.appleneuralengine".
  int code;
  const char* text;
} kErrors[] = {
    {"compiler", ".compiler", 1, "_ANECompiler : ANECCompile() FAILED"},
    {"espresso", ".espresso", -1,
     "_ANEEspressoIRTranslator : error Cannot load network 'model.espresso.net'"},
    {"timeout", "", 3, "ANEProgramProcessRequestDirect() timed out"},
    {"load", "", 6, "createProgramInstanceForModel: Program load failure (0x50004)"},
    {"short-surface", "", 8,
     "ANEProgramProcessRequestDirect() Failed with status=0x1d : statusType=0x9: Program Inference "
     "error"},
    {"unbound-state", "", 8,
     "ANEProgramProcessRequestDirect() Failed with status=0x2 : statusType=0x9: Program Inference "
     "error"},
    {"inference", "", 8,
     "ANEProgramProcessRequestDirect() Failed with status=0x16 : statusType=0x9: Program Inference "
     "error"},
    {"bundle", "", 10, "verifyBundleAtPath: invalid model"},
    {"map", "", 13, "Program IOSurfaces map failure (0x12)"},
    {"chaining", "", 15, "Program chaining prepare error"},
    {"virtual", "", 22, "Host too old, ANE hardware not available"},
};

// Gives NO. `silent`, like any name that is not above, sets no error.
static BOOL decline(NSError** error, const char* fault, const char* detail) {
  if (strcmp(fault, "exception") == 0)
    [NSException raise:NSInternalInconsistencyException format:@"injected"];
  for (size_t i = 0; error != NULL && i < sizeof kErrors / sizeof *kErrors; ++i) {
    if (strcmp(fault, kErrors[i].fault) != 0) continue;
    NSString* domain =
        [NSString stringWithFormat:@"com.apple.appleneuralengine%s", kErrors[i].domain];
    NSMutableDictionary* info =
        [NSMutableDictionary dictionaryWithObject:[NSString stringWithUTF8String:kErrors[i].text]
                                           forKey:NSLocalizedDescriptionKey];
    if (detail != NULL) {
      NSDictionary* inner =
          [NSDictionary dictionaryWithObject:[NSString stringWithFormat:@"err=(%s)", detail]
                                      forKey:NSLocalizedDescriptionKey];
      [info setObject:[NSError errorWithDomain:domain code:1 userInfo:inner]
               forKey:@"NSUnderlyingError"];
    }
    *error = [NSError errorWithDomain:domain code:kErrors[i].code userInfo:info];
  }
  return NO;
}

// Finds each port's memory by its symbol index. Gives the fault, or null.
static const char* gather_memory(const struct StandinProgram* program, _ANERequest* request,
                                 void** memory) {
  const BOOL wants_one_size = strcmp(standin_fault("sizes"), "equal") == 0;
  size_t last_size = 0;
  for (int side = 0; side < 2; ++side) {
    const size_t count = standin_port_count(program, side);
    if ([request->surfaces[side] count] != count) return "unbound-state";
    memset(memory, 0, count * sizeof *memory);
    for (size_t i = 0; i < count; ++i) {
      const size_t index = [[request->indices[side] objectAtIndex:i] unsignedIntegerValue];
      IOSurfaceRef surface =
          ((_ANEIOSurfaceObject*)[request->surfaces[side] objectAtIndex:i])->surface;
      if (index >= count || memory[index] != NULL || standin_surface_is_locked(surface))
        return "inference";
      const size_t size = IOSurfaceGetAllocSize(surface);
      if (size < standin_port(program, side, index)->bytes) return "short-surface";
      if (wants_one_size && last_size != 0 && size != last_size) return "short-surface";
      last_size = size;
      memory[index] = IOSurfaceGetBaseAddress(surface);
    }
    memory += count;
  }
  return NULL;
}

static _ANEClient* connection;

@implementation _ANEClient
+ (void)initialize {
  connection = [self new];
}
+ (id)sharedConnection {
  return connection;
}

- (BOOL)compiledModelExistsFor:(_ANEModel*)model {
  return standin_is_compiled([model->identifier UTF8String]);
}

- (void)purgeCompiledModel:(_ANEModel*)model {
  standin_purge([model->identifier UTF8String]);
}

- (BOOL)compileModel:(_ANEModel*)model
             options:(NSDictionary*)options
                 qos:(unsigned)qos
               error:(NSError**)error {
  const char* fault = standin_step_fault(model->route, "compile");
  if (*fault != 0) return decline(error, fault, NULL);
  if (![[options objectForKey:@"kANEFModelType"] isEqual:@"kANEFModelMIL"])
    return decline(error, "espresso", NULL);
  const char* refusal = standin_compile([model->path UTF8String], [model->identifier UTF8String]);
  return refusal == NULL || decline(error, "compiler", refusal);
}

- (BOOL)loadModel:(_ANEModel*)model
          options:(NSDictionary*)options
              qos:(unsigned)qos
            error:(NSError**)error {
  const char* fault = standin_step_fault(model->route, "load");
  if (*fault != 0) return decline(error, fault, NULL);
  if (options == nil) return decline(error, "espresso", NULL);
  if (model->program == NULL) model->program = standin_load([model->identifier UTF8String], false);
  if (model->program == NULL) return decline(error, "load", NULL);
  ASSIGN(model->attributes, standin_attributes(model->program));
  return YES;
}

- (BOOL)unloadModel:(_ANEModel*)model
            options:(NSDictionary*)options
                qos:(unsigned)qos
              error:(NSError**)error {
  if (model->program != NULL) standin_unload(model->program);
  model->program = NULL;
  const char* fault = standin_step_fault(model->route, "unload");
  return *fault == 0 || decline(error, fault, NULL);
}

- (BOOL)doEvaluateDirectWithModel:(_ANEModel*)model
                          options:(NSDictionary*)options
                          request:(_ANERequest*)request
                              qos:(unsigned)qos
                            error:(NSError**)error {
  if (options == nil || ![request validate]) return NO;
  if (model->program == NULL || [request->procedure intValue] != 0)
    return decline(error, "inference", NULL);
  void* memory[2 * 255];
  const char* fault = gather_memory(model->program, request, memory);
  if (fault == NULL) fault = standin_step_fault(model->route, "evaluate");
  if (*fault != 0 && strcmp(fault, "wrong") != 0 && strcmp(fault, "skip") != 0)
    return decline(error, fault, NULL);
  return standin_evaluate(model->program, memory, fault) || decline(error, "inference", NULL);
}

- (BOOL)evaluateWithModel:(_ANEModel*)model
                  options:(NSDictionary*)options
                  request:(_ANERequest*)request
                      qos:(unsigned)qos
                    error:(NSError**)error {
  return [self doEvaluateDirectWithModel:model options:options request:request qos:qos error:error];
}
@end
