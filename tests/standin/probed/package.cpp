#include "package.h"

#include "milane/error.h"
#include "milane/program.h"

bool standin_compile_package(const char* package, const char* compiled) {
  try {
    milane::Program::load(package).save(compiled);
    return true;
  } catch (const milane::Error&) {
    return false;
  }
}
