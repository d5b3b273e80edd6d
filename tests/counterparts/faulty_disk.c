// Makes a disk fail for a program that loads this with LD_PRELOAD. The file that DISK_FAULTS names
// is read at every call, so a test can change it while the program runs. Each line is a rule:
//
//     CALLS PART_OF_PATH AFTER ACTION NUMBER
//
// CALLS has a letter for each kind of call: r read, w write, s sync, n rename, u unlink, l list.
// AFTER of the matching calls are let through. ACTION is one of:
//
//     error  fail with errno NUMBER         delay  sleep for NUMBER milliseconds
//     kill   die by SIGKILL                 block  wait until the rule is taken away
//     bad    fail reads of the sector at byte NUMBER with EIO, until all of it is written
//     slow   sleep NUMBER times as long as the program took to reach the first such call, so that
//            the disk is slower than the hashing however busy the machine is

#define _GNU_SOURCE
#include <dirent.h>
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#define MAX_RULES 16
#define SECTOR 4096

static atomic_long calls_seen[MAX_RULES];

static long started;
static atomic_long first_slow_call;

static long milliseconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return now.tv_sec * 1000 + now.tv_nsec / 1000000;
}

__attribute__((constructor)) static void start(void)
{
    started = milliseconds();
}

static void load_rules(char *text, size_t size)
{
    int file = open(getenv("DISK_FAULTS"), O_RDONLY);
    long length = syscall(SYS_read, file, text, size - 1);
    text[length < 0 ? 0 : length] = 0;
    close(file);
}

// A disk replaces a bad sector when it is written, so its rule ends for later runs too.
static void end_rule(long place)
{
    int file = open(getenv("DISK_FAULTS"), O_WRONLY);
    syscall(SYS_pwrite64, file, "#", 1, place);
    close(file);
}

// Returns nonzero, with errno set, if the call is to fail.
static int fails(char call, const char *path, long offset, long length)
{
    char text[4096], *rest;
    load_rules(text, sizeof text);
    char *line = strtok_r(text, "\n", &rest);
    for (int rule = 0; line && rule < MAX_RULES; rule++, line = strtok_r(NULL, "\n", &rest)) {
        char calls[8], part[512], action[8];
        long after, number;
        if (sscanf(line, "%7s %511s %ld %7s %ld", calls, part, &after, action, &number) != 5 || calls[0] == '#')
            continue;
        if (!strchr(calls, call) || !strstr(path, part) || calls_seen[rule]++ < after)
            continue;
        if (!strcmp(action, "error"))
            return errno = number;
        if (!strcmp(action, "kill"))
            raise(SIGKILL);
        if (!strcmp(action, "delay"))
            usleep(1000 * number);
        if (!strcmp(action, "slow")) {
            first_slow_call = first_slow_call ?: milliseconds();
            usleep(1000 * number * (first_slow_call - started));
        }
        for (char now[4096]; !strcmp(action, "block") && (load_rules(now, sizeof now), strstr(now, line));)
            usleep(5000);
        if (!strcmp(action, "bad") && offset < number + SECTOR && number < offset + length) {
            if (call == 'r' || offset > number || offset + length < number + SECTOR)
                return errno = EIO;
            end_rule(line - text);
        }
    }
    return 0;
}

static int fails_on(char call, int file, long offset, long length)
{
    char link[32], path[512] = "";
    sprintf(link, "/proc/self/fd/%d", file);
    return readlink(link, path, sizeof path - 1) > 0 && path[0] == '/' && fails(call, path, offset, length);
}

ssize_t read(int file, void *to, size_t length)
{
    return fails_on('r', file, lseek(file, 0, SEEK_CUR), length) ? -1 : syscall(SYS_read, file, to, length);
}

ssize_t write(int file, const void *from, size_t length)
{
    return fails_on('w', file, lseek(file, 0, SEEK_CUR), length) ? -1 : syscall(SYS_write, file, from, length);
}

ssize_t pwrite64(int file, const void *from, size_t length, off64_t offset)
{
    return fails_on('w', file, offset, length) ? -1 : syscall(SYS_pwrite64, file, from, length, offset);
}

int fsync(int file)
{
    return fails_on('s', file, 0, 0) ? -1 : syscall(SYS_fsync, file);
}

int fdatasync(int file)
{
    return fails_on('s', file, 0, 0) ? -1 : syscall(SYS_fdatasync, file);
}

int rename(const char *from, const char *to)
{
    return fails('n', from, 0, 0) ? -1 : renameat(AT_FDCWD, from, AT_FDCWD, to);
}

int unlink(const char *path)
{
    return fails('u', path, 0, 0) ? -1 : unlinkat(AT_FDCWD, path, 0);
}

DIR *opendir(const char *path)
{
    DIR *(*real)(const char *) = dlsym(RTLD_NEXT, "opendir");
    return fails('l', path, 0, 0) ? NULL : real(path);
}
