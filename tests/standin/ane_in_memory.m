// The in-memory classes, which are a folder and an identifier on top of `_ANEClient`.

#include <objc/runtime.h>

#include "ane.h"

// The framework takes an entry's first key, which on a Mac is "data" where there is one.
static NSString* first_key(NSDictionary* entry) {
  return [entry objectForKey:@"data"] != nil ? @"data" : [[entry allKeys] objectAtIndex:0];
}

@interface _ANEInMemoryModelDescriptor : NSObject {
 @public
  NSData* text;
  NSDictionary* weights;
  NSString* identifier;
}
@end

@implementation _ANEInMemoryModelDescriptor
// An NSString for the text raises here, having no `bytes`.
+ (id)modelWithMILText:(NSData*)text weights:(NSDictionary*)weights optionsPlist:(NSData*)plist {
  if (text == nil || weights == nil) return nil;
  NSMutableData* all = [NSMutableData dataWithLength:4];
  for (NSString* path in [[weights allKeys] sortedArrayUsingSelector:@selector(compare:)]) {
    NSDictionary* entry = [weights objectForKey:path];
    [all appendData:[entry objectForKey:first_key(entry)]];
  }
  _ANEInMemoryModelDescriptor* descriptor = [[self new] autorelease];
  descriptor->identifier = [[NSString alloc]
      initWithFormat:@"%@_%@_%@", standin_digest(text), standin_digest(all), standin_digest(plist)];
  descriptor->text = [text retain];
  descriptor->weights = [weights retain];
  return descriptor;
}
- (void)dealloc {
  [text release];
  [weights release];
  [identifier release];
  [super dealloc];
}
@end

@interface _ANEInMemoryModel : NSObject {
  _ANEInMemoryModelDescriptor* descriptor;
  _ANEModel* model;
}
@end

@implementation _ANEInMemoryModel
+ (id)inMemoryModelWithDescriptor:(_ANEInMemoryModelDescriptor*)descriptor {
  if (descriptor == nil) return nil;
  _ANEInMemoryModel* made = [[self new] autorelease];
  NSString* folder = [NSTemporaryDirectory() stringByAppendingPathComponent:descriptor->identifier];
  made->descriptor = [descriptor retain];
  made->model = [[_ANEModel modelAtURL:[NSURL fileURLWithPath:folder] key:@""] retain];
  made->model->route = "in-memory";
  ASSIGN(made->model->identifier, descriptor->identifier);
  return made;
}
- (void)dealloc {
  [descriptor release];
  [model release];
  [super dealloc];
}

- (NSString*)hexStringIdentifier {
  return descriptor->identifier;
}
- (NSString*)localModelPath {
  return model->path;
}
- (id)model {
  return model;
}
- (NSDictionary*)modelAttributes {
  return [model modelAttributes];
}
- (uint64_t)state {
  return model->program != NULL ? 3 : 1;
}
- (BOOL)compiledModelExists {
  return [[_ANEClient sharedConnection] compiledModelExistsFor:model];
}
- (void)purgeCompiledModel {
  [[_ANEClient sharedConnection] purgeCompiledModel:model];
}

// Copies of the inputs. It never writes model.mil, which the compiler reads.
- (BOOL)saveModelFiles {
  [[NSFileManager defaultManager] createDirectoryAtPath:model->path
                            withIntermediateDirectories:YES
                                             attributes:nil
                                                  error:NULL];
  BOOL saved =
      [descriptor->text writeToFile:[model->path stringByAppendingPathComponent:@"net.plist"]
                         atomically:NO];
  for (NSDictionary* entry in [descriptor->weights allValues]) {
    NSString* file = [model->path stringByAppendingPathComponent:first_key(entry)];
    saved = saved && [[entry objectForKey:first_key(entry)] writeToFile:file atomically:NO];
  }
  return saved;
}

- (BOOL)compileWithQoS:(unsigned)qos options:(NSDictionary*)options error:(NSError**)error {
  // Nil options stay nil, and so lose the type.
  NSMutableDictionary* typed = [[options mutableCopy] autorelease];
  [typed setObject:@"kANEFModelMIL" forKey:@"kANEFModelType"];
  return [self saveModelFiles] && [[_ANEClient sharedConnection] compileModel:model
                                                                      options:typed
                                                                          qos:qos
                                                                        error:error];
}

- (BOOL)loadWithQoS:(unsigned)qos options:(NSDictionary*)options error:(NSError**)error {
  return [[_ANEClient sharedConnection] loadModel:model options:options qos:qos error:error];
}

- (BOOL)evaluateWithQoS:(unsigned)qos
                options:(NSDictionary*)options
                request:(_ANERequest*)request
                  error:(NSError**)error {
  return [[_ANEClient sharedConnection] evaluateWithModel:model
                                                  options:options
                                                  request:request
                                                      qos:qos
                                                    error:error];
}

- (BOOL)unloadWithQoS:(unsigned)qos error:(NSError**)error {
  [[NSFileManager defaultManager] removeItemAtPath:model->path error:NULL];
  return [[_ANEClient sharedConnection] unloadModel:model
                                            options:[NSDictionary dictionary]
                                                qos:qos
                                              error:error];
}
@end

// `signature=SELECTOR` gives a method other types, as a system update might. The runtime has no
// call for that; a method is its selector, its types and its function.
@implementation _ANEInMemoryModel (ChangedSignature)
+ (void)load {
  const char* name = standin_fault("signature");
  const char* owners[] = {"_ANEInMemoryModel", "_ANEClient", "_ANERequest"};
  for (int i = 0; *name != 0 && i < 3; ++i) {
    Method method = class_getInstanceMethod(objc_getClass(owners[i]), sel_registerName(name));
    if (method != NULL) ((const char**)method)[1] = "C40@0:8Q16@24^@32";
  }
}
@end
