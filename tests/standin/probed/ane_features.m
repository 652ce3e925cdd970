// What `milane probe features` tries. Each fails as is reported, unless its fault is `work`.

#include <signal.h>
#include <string.h>

#include "../ane.h"

static BOOL works(const char* feature) {
  return strcmp(standin_step_fault("feature", feature), "work") == 0;
}

static void require_class(id object, const char* name) {
  if (![object isKindOfClass:objc_getClass(name)])
    [NSException raise:NSInvalidArgumentException format:@"not a %s", name];
}

#define STANDIN_CLASS(Name)  \
  @interface Name : NSObject \
  @end                       \
  @implementation Name

STANDIN_CLASS(_ANEBuffer)
+ (id)bufferWithIOSurfaceObject:(id)object symbolIndex:(NSNumber*)index source:(int64_t)source {
  require_class(object, "_ANEIOSurfaceObject");
  return [[self new] autorelease];
}
@end

STANDIN_CLASS(_ANEIOSurfaceOutputSets)
+ (id)objectWithstatsSurRef:(IOSurfaceRef)statistics outputBuffer:(NSArray*)buffers {
  require_class([buffers lastObject], "_ANEBuffer");
  return statistics != NULL ? [[self new] autorelease] : nil;
}
@end

STANDIN_CLASS(_ANEChainingRequest)
+ (id)chainingRequestWithInputs:(NSArray*)inputs
                     outputSets:(NSArray*)sets
                lbInputSymbolId:(NSArray*)loopInputs
               lbOutputSymbolId:(NSArray*)loopOutputs
                 procedureIndex:(NSNumber*)procedure
                   signalEvents:(NSArray*)events
              transactionHandle:(NSNumber*)handle
                 fwEnqueueDelay:(NSNumber*)delay
                   memoryPoolId:(NSNumber*)pool {
  require_class([inputs lastObject], "_ANEBuffer");
  require_class([sets lastObject], "_ANEIOSurfaceOutputSets");
  return [[self new] autorelease];
}
@end

STANDIN_CLASS(IOSurfaceSharedEvent)
- (uint64_t)signaledValue {
  return standin_count("evaluations", 0) > 0 && works("events");
}
@end

STANDIN_CLASS(_ANESharedSignalEvent)
+ (id)signalEventWithValue:(uint64_t)value
               symbolIndex:(unsigned)symbol
                 eventType:(int64_t)type
               sharedEvent:(id)event {
  require_class(event, "IOSurfaceSharedEvent");
  return [[self new] autorelease];
}
@end

STANDIN_CLASS(_ANESharedEvents)
+ (id)sharedEventsWithSignalEvents:(NSArray*)signals waitEvents:(NSArray*)waits {
  require_class([signals lastObject], "_ANESharedSignalEvent");
  return [[self new] autorelease];
}
@end

STANDIN_CLASS(_ANEPerformanceStatsIOSurface)
+ (id)objectWithIOSurface:(id)object statType:(int64_t)type {
  require_class(object, "_ANEIOSurfaceObject");
  return [[self new] autorelease];
}
@end

STANDIN_CLASS(_ANEPerformanceStats)
- (uint64_t)hwExecutionTime {
  return 1000 * standin_count("evaluations", 0);
}
@end

STANDIN_CLASS(_ANEVirtualClient)
+ (id)sharedConnection {
  return works("virtual-client") ? [[self new] autorelease] : nil;
}
@end

    @implementation _ANERequest(Features)
- (void)setSharedEvents:(id)events {
  require_class(events, "_ANESharedEvents");
  if (works("events")) return;
  fputs("shared events end the process\n", stderr);
  raise(SIGKILL);  // Leaves no core file.
}
- (id)perfStats {
  return works("statistics") ? [[_ANEPerformanceStats new] autorelease] : nil;
}
@end

@implementation _ANEClient (Features)
- (BOOL)prepareChainingWithModel:(_ANEModel*)model
                         options:(NSDictionary*)options
                     chainingReq:(id)request
                             qos:(unsigned)qos
                           error:(NSError**)error {
  require_class(request, "_ANEChainingRequest");
  if (model->program != NULL && works("chaining")) return YES;
  NSDictionary* info = [NSDictionary dictionaryWithObject:@"Program chaining prepare error"
                                                   forKey:NSLocalizedDescriptionKey];
  *error = [NSError errorWithDomain:@"com.apple.appleneuralengine" code:15 userInfo:info];
  return NO;
}
- (BOOL)beginRealTimeTask {
  return works("real-time");
}
- (BOOL)endRealTimeTask {
  return YES;
}
- (BOOL)loadRealTimeModel:(id)model options:(id)options qos:(unsigned)qos error:(NSError**)error {
  return [self loadModel:model options:options qos:qos error:error];
}
- (BOOL)unloadRealTimeModel:(id)model options:(id)options qos:(unsigned)qos error:(NSError**)error {
  return [self unloadModel:model options:options qos:qos error:error];
}
- (BOOL)evaluateRealTimeWithModel:(id)model
                          options:(id)options
                          request:(id)request
                            error:(NSError**)error {
  return [self evaluateWithModel:model options:options request:request qos:0 error:error];
}
@end
