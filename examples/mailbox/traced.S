// vadd.S with its trampolines, as a file of its own for commands.
#define GRANT 48
#include "vadd.S"
