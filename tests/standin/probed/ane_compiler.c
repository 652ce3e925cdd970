// A few of ANECompiler's exported names, for `milane probe classes` to find.

#include "../core.h"

void ANECConvLayerDescInitialize(void) {}
void ANECSDPALayerDescInitialize(void) {}
void ANECValidateConvLayer(void) {}

__attribute__((constructor)) static void open_compiler(void) {
  standin_step_fault("compiler", "open");
}
