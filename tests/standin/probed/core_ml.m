// As much of Core ML as runs a package with one fp16 input and one output, both of rank 4.

#import <Foundation/Foundation.h>
#include <string.h>

#include "../core.h"
#include "package.h"

enum { kFloat16 = 0x10000 | 16 };

static id refuse(NSError** error, NSString* text) {
  NSDictionary* info = [NSDictionary dictionaryWithObject:text forKey:NSLocalizedDescriptionKey];
  *error = [NSError errorWithDomain:@"com.apple.CoreML" code:0 userInfo:info];
  return nil;
}

static NSArray* four_numbers(const int64_t* values) {
  NSMutableArray* numbers = [NSMutableArray array];
  for (int i = 0; i < 4; ++i) [numbers addObject:[NSNumber numberWithLongLong:values[i]]];
  return numbers;
}

@interface MLMultiArray : NSObject {
 @public
  uint16_t* data;
  NSMutableData* storage;
  int64_t shape[4], strides[4];
}
@end

@implementation MLMultiArray
- (id)initWithDataPointer:(void*)pointer
                    shape:(NSArray*)lengths
                 dataType:(int64_t)type
                  strides:(NSArray*)steps
              deallocator:(id)block
                    error:(NSError**)error {
  if (type != kFloat16 || [lengths count] != 4 || [steps count] != 4) {
    [self release];
    return refuse(error, @"the array is not fp16 of rank 4");
  }
  data = pointer;
  for (int i = 0; i < 4; ++i) {
    shape[i] = [[lengths objectAtIndex:i] longLongValue];
    strides[i] = [[steps objectAtIndex:i] longLongValue];
  }
  return self;
}
+ (MLMultiArray*)arrayForPort:(const struct StandinPort*)port {
  MLMultiArray* array = [[self new] autorelease];
  array->storage = [[NSMutableData alloc] initWithLength:port->bytes];
  array->data = [array->storage mutableBytes];
  for (int i = 0; i < 4; ++i) {
    array->shape[i] = port->shape[i];
    array->strides[i] = i < 3 ? port->strides[i] / 2 : 1;
  }
  return array;
}
- (uint16_t*)element:(int64_t)index {
  int64_t offset = 0;
  for (int i = 3; i >= 0; index /= shape[i--]) offset += index % shape[i] * strides[i];
  return data + offset;
}
- (void*)dataPointer {
  return data;
}
- (int64_t)dataType {
  return kFloat16;
}
- (NSArray*)shape {
  return four_numbers(shape);
}
- (NSArray*)strides {
  return four_numbers(strides);
}
- (void)dealloc {
  [storage release];
  [super dealloc];
}
@end

@interface MLFeatureValue : NSObject {
 @public
  MLMultiArray* array;  // Its provider owns it.
}
@end

@implementation MLFeatureValue
- (MLMultiArray*)multiArrayValue {
  return array;
}
@end

@interface MLDictionaryFeatureProvider : NSObject {
  NSDictionary* arrays;
}
@end

@implementation MLDictionaryFeatureProvider
- (id)initWithDictionary:(NSDictionary*)dictionary error:(NSError**)error {
  arrays = [dictionary copy];
  return self;
}
- (MLFeatureValue*)featureValueForName:(NSString*)name {
  MLFeatureValue* value = [[MLFeatureValue new] autorelease];
  value->array = [arrays objectForKey:name];
  return [value->array isKindOfClass:[MLMultiArray class]] ? value : nil;
}
- (void)dealloc {
  [arrays release];
  [super dealloc];
}
@end

@interface MLModelConfiguration : NSObject
@end

@implementation MLModelConfiguration
- (void)setComputeUnits:(int64_t)units {
  if (units < 0 || units > 3) abort();
}
@end

@interface MLModel : NSObject {
  struct StandinProgram* program;
}
@end

@implementation MLModel
+ (NSURL*)compileModelAtURL:(NSURL*)url error:(NSError**)error {
  NSString* unique = [[NSProcessInfo processInfo] globallyUniqueString];
  NSString* path = [NSString stringWithFormat:@"%@/%@.mlmodelc", NSTemporaryDirectory(), unique];
  if (*standin_fault("coreml.compile") != 0 || ![[url pathExtension] isEqual:@"mlpackage"] ||
      !standin_compile_package([[url path] UTF8String], [path UTF8String]))
    return refuse(error, @"Failed to read model package");
  return [NSURL fileURLWithPath:path];
}
+ (id)modelWithContentsOfURL:(NSURL*)url
               configuration:(MLModelConfiguration*)configuration
                       error:(NSError**)error {
  const char* path = [[url path] UTF8String];
  if (![configuration isKindOfClass:[MLModelConfiguration class]]) abort();
  if (![[url pathExtension] isEqual:@"mlmodelc"] || standin_compile(path, path) != NULL)
    return refuse(error, @"Unable to load model");
  MLModel* model = [[self new] autorelease];
  model->program = standin_load(path, false);
  standin_purge(path);
  return model->program != NULL ? model : refuse(error, @"Unable to load model");
}
- (id)predictionFromFeatures:(MLDictionaryFeatureProvider*)features error:(NSError**)error {
  const struct StandinPort* in = standin_port(program, false, 0);
  const struct StandinPort* out = standin_port(program, true, 0);
  MLMultiArray* given =
      [[features featureValueForName:[NSString stringWithUTF8String:in->name]] multiArrayValue];
  if (given == nil || memcmp(given->shape, in->shape, sizeof in->shape) != 0)
    return refuse(error, @"A required feature is absent, or has another shape");
  MLMultiArray* input = [MLMultiArray arrayForPort:in];
  MLMultiArray* output = [MLMultiArray arrayForPort:out];
  for (int64_t i = 0; i < in->shape[0] * in->shape[1] * in->shape[2] * in->shape[3]; ++i)
    *[input element:i] = *[given element:i];
  void* memory[] = {input->data, output->data};
  if (!standin_evaluate(program, memory, standin_fault("coreml.evaluate")))
    return refuse(error, @"Unable to compute the prediction");
  NSDictionary* results =
      [NSDictionary dictionaryWithObject:output forKey:[NSString stringWithUTF8String:out->name]];
  return [[[MLDictionaryFeatureProvider alloc] initWithDictionary:results error:error] autorelease];
}
- (void)dealloc {
  if (program != NULL) standin_unload(program);
  [super dealloc];
}
@end
