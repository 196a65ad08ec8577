/* libsandpool: runs untrusted code in hardened containers. Include this header alone.
 *
 * Conventions for the whole library:
 * - A function that returns int gives 0, or a negative sandpool_code and an error for the caller to free.
 *   The error argument may be NULL. Other outputs are set only on success.
 * - Arguments are copied. Returned strings live as long as the handle that they came from.
 * - Functions that free a handle accept NULL.
 * - Calls block. A pool may be shared between threads; any other handle serves one thread at a time.
 * - The library never prints, exits or installs a signal handler.
 */
#ifndef SANDPOOL_SANDPOOL_H
#define SANDPOOL_SANDPOOL_H

#include <sandpool/config.h>
#include <sandpool/error.h>
#include <sandpool/grade.h>
#include <sandpool/pool.h>
#include <sandpool/request.h>
#include <sandpool/result.h>
#include <sandpool/session.h>

#define SANDPOOL_VERSION "0.1.0"

#endif
