/* Telling the two kinds of JavaScript apart. Node before 22.7 goes by a file's name alone. */
#pragma once

/* Gives 1 if the code has syntax that only an ES module may have: an import or export statement, import.meta, or an
 * await outside any function. Gives 0 for any other code, and -1 if memory runs out. */
int javascript_is_module(const char *code);
