#include "http/listener.h"

#include "base/files.h"
#include "config/places.h"

#include <fcntl.h>
#include <netdb.h>
#include <netinet/tcp.h>
#include <string.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

enum { FIRST_BYTE_S = 15 };

int state_claim(const char *folder, int *lock, struct id *instance, sandpool_error **error)
{
    errno = -make_folders(folder, 0700);
    AUTO(free_p) char *real = errno ? NULL : realpath(folder, NULL);
    AUTO(close_p) int fd = real ? open(real, O_RDONLY | O_DIRECTORY | O_CLOEXEC) : -1;
    if (fd < 0)
        return fail_errno(error, "cannot use %s as the state folder", folder);
    if (flock(fd, LOCK_EX | LOCK_NB) < 0)
        return fail(error, SANDPOOL_E_INVALID,
                    "another daemon is using the state folder %s; stop it, or set server.state_dir", folder);

    /* Daemons on several hosts may share an engine, and their folders a path. */
    char host[256] = "";
    gethostname(host, sizeof host - 1);
    AUTO(buffer_free) struct buffer place = {0};
    buffer_read_file(&place, "/etc/machine-id", sizeof host);
    buffer_printf(&place, "%s:%s", host, real);
    uint8_t digest[crypto_hash_sha256_BYTES];
    crypto_hash_sha256(digest, (const uint8_t *)buffer_text(&place), place.size);
    sodium_bin2hex(instance->text, sizeof instance->text, digest, sizeof instance->text / 2);
    *lock = TAKE_FD(fd);
    return place.failed ? fail_memory(error) : 0;
}

static int bind_unix(const char *path, sandpool_error **error)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!*path || strlen(path) >= sizeof address.sun_path)
        return fail(error, SANDPOOL_E_INVALID, "the socket path '%s' must be from 1 to %zu bytes long", path,
                    sizeof address.sun_path - 1);
    memcpy(address.sun_path, path, strlen(path));
    struct stat old;
    AUTO(close_p) int probe = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (lstat(path, &old) == 0 && S_ISSOCK(old.st_mode) &&
        connect(probe, (const struct sockaddr *)&address, sizeof address) < 0 && errno == ECONNREFUSED)
        unlink(path);
    /* On Linux the file takes the socket's mode, so there is no moment in which others could connect. */
    AUTO(close_p) int fd = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    if (fd < 0 || fchmod(fd, 0600) < 0 || bind(fd, (const struct sockaddr *)&address, sizeof address) < 0)
        return fail_errno(error, "cannot listen on %s", path);
    return TAKE_FD(fd);
}

static int bind_tcp(const char *address, sandpool_error **error)
{
    const char *colon = strrchr(address, ':');
    size_t bracket = *address == '[';
    char *end = NULL;
    long port = colon ? strtol(colon + 1, &end, 10) : 0;
    if (!colon || colon <= address + 2 * bracket || *end || port < 1 || port > UINT16_MAX || strchr(address, '/'))
        return fail(error, SANDPOOL_E_INVALID, "'%.200s' is not unix:PATH or HOST:PORT, such as 127.0.0.1:8750",
                    address);
    AUTO(free_p) char *host = strndup(address + bracket, (size_t)(colon - address) - 2 * bracket);
    AUTO(freeaddrinfo_p) struct addrinfo *found = NULL;
    int failure =
        host ? getaddrinfo(host, colon + 1, &(struct addrinfo){.ai_socktype = SOCK_STREAM}, &found) : EAI_MEMORY;
    if (failure)
        return fail(error, SANDPOOL_E_INVALID, "cannot listen on %s: %s", address, gai_strerror(failure));
    AUTO(close_p) int fd = socket(found->ai_family, SOCK_STREAM | SOCK_CLOEXEC, 0);
    /* A busy client may open a thousand connections before it writes to the first. Once accepted, those would count
     * as idle, and give way to the rest. */
    if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) < 0 ||
        setsockopt(fd, IPPROTO_TCP, TCP_DEFER_ACCEPT, &(int){FIRST_BYTE_S}, sizeof(int)) < 0 ||
        bind(fd, found->ai_addr, found->ai_addrlen) < 0)
        return fail_errno(error, "cannot listen on %s", address);
    return TAKE_FD(fd);
}

int listener_open(const char *address, int *listener, sandpool_error **error)
{
    AUTO(close_p)
    int fd = address_socket_path(address) ? bind_unix(address_socket_path(address), error) : bind_tcp(address, error);
    TRY(fd);
    if (listen(fd, SOMAXCONN) < 0)
        return fail_errno(error, "cannot listen on %s", address);
    *listener = TAKE_FD(fd);
    return 0;
}
