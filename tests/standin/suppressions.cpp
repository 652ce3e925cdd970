// GNUstep and GNU's Objective-C runtime are not instrumented, and never free their tables. The
// stand-ins count their own objects, so a leak of ours still shows.

extern "C" {

__attribute__((visibility("default"))) const char* __lsan_default_suppressions() {
  return "leak:libobjc.so\nleak:libgnustep-base.so\n";
}

__attribute__((visibility("default"))) const char* __tsan_default_suppressions() {
  return "called_from_lib:libobjc.so\ncalled_from_lib:libgnustep-base.so\n"
         "race:libobjc.so\nrace:libgnustep-base.so\ndeadlock:libgnustep-base.so\n"
         // Nor is libstdc++, which counts the owners of an exception that a future hands over.
         "race:exception_ptr::_M_release\n";
}
}
