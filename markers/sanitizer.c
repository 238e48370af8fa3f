/* AddressSanitizer ends a program in which another library comes before its own. Ours replaces nothing that it must
 * see, so this turns the check off. ASAN_OPTIONS does too, but a script may replace that. */
#include "threads.h"

EXPORTED const char *__asan_default_options(void) { return "verify_asan_link_order=0"; }
