/* Preloaded into the command, it makes a local file system behave as the variable FAULT says. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static int is(const char *fault) { return strcmp(getenv("FAULT"), fault) == 0; }

static int fail(int error) {
    errno = error;
    return -1;
}

static int is_open(const char *path) {
    struct stat wanted, found;
    if (lstat(path, &wanted) != 0) return 0;
    for (int fd = 3; fd < 256; fd++)
        if (fstat(fd, &found) == 0 && found.st_ino == wanted.st_ino && found.st_dev == wanted.st_dev) return 1;
    return 0;
}

static const char *path_of(int fd, char path[static 4096]) {
    char link[64];
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    ssize_t length = readlink(link, path, 4095);
    path[length < 0 ? 0 : length] = 0;
    return path;
}

int flock(int fd, int operation) {
    return is("ENOLCK") ? fail(ENOLCK) : is("ENOSYS") ? fail(ENOSYS) : REAL(flock)(fd, operation);
}

/* NFS gives a file that is unlinked while open another name, until it is closed. */
static char kept[4200];

int unlink(const char *path) {
    if (is("killed after the rename") && strstr(path, "/.lanfirst-") && access("file", F_OK) == 0) raise(SIGKILL);
    if (!is("NFS") || !is_open(path)) return REAL(unlink)(path);
    snprintf(kept, sizeof kept, "%.*s/.nfs0001", (int)(strrchr(path, '/') - path), path);
    fputs("kept an open file\n", stderr);
    return rename(path, kept);
}

int close(int fd) {
    int result = REAL(close)(fd);
    if (kept[0] && !is_open(kept)) REAL(unlink)(kept);
    return result;
}

/* The kernel reports lost pages once. */
int fsync(int fd) {
    char path[4096];
    return is("fsync") && strstr(path_of(fd, path), "content.part") ? fail(EIO) : REAL(fsync)(fd);
}

ssize_t write(int fd, const void *bytes, size_t count) {
    char path[4096];
    int is_state = strstr(path_of(fd, path), "/state/") != NULL;
    return is_state && is("ENOSPC") ? fail(ENOSPC) : is_state && is("EROFS") ? fail(EROFS) : REAL(write)(fd, bytes, count);
}
