#pragma once

#include <stdbool.h>

#ifdef __cplusplus
extern "C"
#endif
    /// Turns an .mlpackage into an .mlmodelc, as Core ML's compiler does.
    __attribute__((visibility("default"))) bool
    standin_compile_package(const char* package, const char* compiled);
