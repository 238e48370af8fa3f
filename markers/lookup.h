/* Finding functions by name, for programs that open LIKWID's library at run time. */
#pragma once

/* The symbol in LIKWID's own library, however that was loaded. NULL if there is none. */
void *likwid_symbol(const char *name);
