/* Finding functions by name, for programs that open LIKWID's library at run time. */
#pragma once

/* libc's own dlsym. With RTLD_NEXT it finds the definition that comes after this library's. */
void *find_symbol(void *library, const char *name);

/* The symbol in LIKWID's own library, however that was loaded. NULL if there is none. */
void *likwid_symbol(const char *name);
