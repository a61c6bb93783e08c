/* Dune's flags would turn `mmap` and `fallocate` into their 64-bit aliases; both names are needed. */
#undef _FILE_OFFSET_BITS
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <caml/mlvalues.h>

/* In the order of Faults.fault. */
enum { CLOSE_REPORTS_QUOTA, SYNC_FAILS, DISK_IS_FULL, NO_FALLOCATE, NO_SHARED_MAPPINGS,
       CUT_SHORT, STRAY_BUS_ERROR, FAULTS };

static int planted[FAULTS], syncs, loads_to_fail;
static const char *noexec_folder, *cpuinfo;

static int fail(int cause) {
  errno = cause;
  return -1;
}

static int is_a_draft(int fd) {
  char link[64], path[4096] = "";
  snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
  return readlink(link, path, sizeof path - 1) > 0 && strstr(path, "/.nx_array-") != NULL;
}

int close(int fd) {
  /* Only the first close hears of the failure. */
  int reports = planted[CLOSE_REPORTS_QUOTA] && is_a_draft(fd);
  int status = syscall(SYS_close, fd);
  if (!reports) return status;
  planted[CLOSE_REPORTS_QUOTA] = 0;
  return fail(EDQUOT);
}

int fsync(int fd) {
  syncs++;
  return planted[SYNC_FAILS] ? fail(EIO) : syscall(SYS_fsync, fd);
}

int fallocate(int fd, int mode, off_t offset, off_t length) {
  if (planted[DISK_IS_FULL]) return fail(ENOSPC);
  if (planted[NO_FALLOCATE]) return fail(EOPNOTSUPP);
  return syscall(SYS_fallocate, fd, mode, offset, length);
}

void *mmap(void *address, size_t length, int access, int flags, int fd, off_t offset) {
  int is_shared_file = fd >= 0 && (flags & MAP_SHARED);
  if (is_shared_file && planted[NO_SHARED_MAPPINGS]) return (void *)(long)fail(ENODEV);
  if (is_shared_file && planted[STRAY_BUS_ERROR]) {
    static int mappings;
    if (mappings++ == 0) return (void *)syscall(SYS_mmap, address, length, access, flags, fd, offset);
    raise(SIGBUS);
  }
  void *mapping = (void *)syscall(SYS_mmap, address, length, access, flags, fd, offset);
  if (is_shared_file && planted[CUT_SHORT] && ftruncate(fd, 0) != 0) return MAP_FAILED;
  return mapping;
}

void *mmap64(void *address, size_t length, int access, int flags, int fd, off64_t offset) {
  return mmap(address, length, access, flags, fd, offset);
}

int open64(const char *path, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  int mode = va_arg(rest, int);
  va_end(rest);
  if (cpuinfo != NULL && strcmp(path, "/proc/cpuinfo") == 0) path = cpuinfo;
  return syscall(SYS_openat, AT_FDCWD, path, flags, mode);
}

void *dlopen(const char *path, int flags) {
  void *(*real)(const char *, int) = dlsym(RTLD_NEXT, "dlopen");
  int is_forbidden = path && noexec_folder && strncmp(path, noexec_folder, strlen(noexec_folder)) == 0;
  if (is_forbidden || (loads_to_fail > 0 && loads_to_fail--)) path = "/dev/null/library";
  return real(path, flags);
}

value faults_plant(value fault) {
  planted[Int_val(fault)] = 1;
  return Val_unit;
}

value faults_syncs(value unit) {
  (void)unit;
  return Val_int(syncs);
}

value faults_forbid_execution(value folder) {
  noexec_folder = strdup(String_val(folder));
  return Val_unit;
}

value faults_fail_next_loads(value count) {
  loads_to_fail = Int_val(count);
  return Val_unit;
}

value faults_describe_processor_by(value path) {
  cpuinfo = strdup(String_val(path));
  return Val_unit;
}
