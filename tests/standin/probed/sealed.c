// Linked statically, so that no library can be injected: like a program that macOS protects.

int main(void) { return 7; }
