/* A stand-in for the CUDA driver, for what surrounds a launch: set-up, errors, contexts and memory.
   It runs no kernel. Its memory is the host's. The environment describes it:

   STAND_IN_VERSION  the driver's, as 12040 for 12.4
   STAND_IN_CARD     as 90 for sm_90
   STAND_IN_FAILS    a function and the status that it gives, as "cuModuleLoadData 200"

   Every thread starts with another library's context current, and the program fails if the main
   thread does not end so. */

#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OUT_OF_MEMORY = 2, NO_DEVICE = 100, INVALID_IMAGE = 200, INVALID_CONTEXT = 201 };
enum { OURS = 1, ANOTHER_LIBRARYS = 2 };

#define CAPACITY ((size_t)64 << 20)
#define ROOM_FOR_A_MODULE ((size_t)8 << 20)
/* Before each block, for its size. It keeps the alignment that the real driver gives. */
#define HEADER 256

static size_t taken;
static _Thread_local size_t contexts[8] = {ANOTHER_LIBRARYS};
static _Thread_local int depth;

static int setting(const char *name) { return atoi(getenv(name)); }

static int planted(const char *function) {
  const char *fails = getenv("STAND_IN_FAILS");
  size_t length = strlen(function);
  return fails && strncmp(fails, function, length) == 0 && fails[length] == ' ' ? atoi(fails + length) : 0;
}

#define ANYWHERE if (planted(__func__)) return planted(__func__)
#define IN_CONTEXT ANYWHERE; if (contexts[depth] != OURS) return INVALID_CONTEXT

__attribute__((destructor)) static void check_context(void) {
  if (depth == 0 && contexts[0] == ANOTHER_LIBRARYS) return;
  fputs("the other library's context is no longer current\n", stderr);
  _exit(3);
}

/* Only the library's call succeeds. NVRTC 13 calls it too, and would then use the driver's private
   functions; with no driver it does without. */
int cuInit(void) {
  static int calls;
  return calls++ == 0 ? 0 : NO_DEVICE;
}

int cuDriverGetVersion(int *version) { *version = setting("STAND_IN_VERSION"); return 0; }
int cuDeviceGetCount(int *count) { *count = 1; return 0; }
int cuDeviceGet(int *device) { *device = 0; return 0; }
int cuDevicePrimaryCtxRetain(size_t *context) { ANYWHERE; *context = OURS; return 0; }
int cuCtxSetCurrent(size_t context) { contexts[depth] = context; return 0; }
int cuCtxPushCurrent_v2(size_t context) { contexts[++depth] = context; return 0; }
int cuCtxPopCurrent_v2(size_t *context) { *context = contexts[depth--]; return 0; }

int cuGetErrorString(int status, const char **text) {
  (void)status;
  *text = "planted";
  return 0;
}

int cuDeviceGetAttribute(int *value, int attribute) {
  const int major_capability = 75, card = setting("STAND_IN_CARD");
  *value = attribute == major_capability ? card / 10 : card % 10;
  return 0;
}

int cuMemAlloc_v2(char **address, size_t size) {
  IN_CONTEXT;
  if (size > CAPACITY - taken) return OUT_OF_MEMORY;
  size_t *block = aligned_alloc(HEADER, HEADER + size);
  taken += *block = size;
  *address = memset((char *)block + HEADER, 0xFF, size);
  return 0;
}

int cuMemFree_v2(char *address) {
  IN_CONTEXT;
  taken -= *(size_t *)(address - HEADER);
  free(address - HEADER);
  return 0;
}

int cuMemHostAlloc(void **address, size_t size) { IN_CONTEXT; *address = malloc(size); return 0; }
int cuMemsetD8Async(void *to, uint8_t byte, size_t size) { IN_CONTEXT; memset(to, byte, size); return 0; }

#define COPY(name) int name(void *to, void *from, size_t size) { IN_CONTEXT; memmove(to, from, size); return 0; }
COPY(cuMemcpyHtoDAsync_v2) COPY(cuMemcpyDtoHAsync_v2) COPY(cuMemcpyDtoDAsync_v2)

int cuModuleLoadData(size_t *module, const uint8_t *image) {
  IN_CONTEXT;
  /* CUDA 13 raised the ABI version in a cubin's ELF header to 8. */
  if (image[8] >= 8 && setting("STAND_IN_VERSION") < 13000) return INVALID_IMAGE;
  if (ROOM_FOR_A_MODULE > CAPACITY - taken) return OUT_OF_MEMORY;
  *module = 1;
  return 0;
}

#define GIVES_A_HANDLE(name) int name(size_t *handle) { IN_CONTEXT; *handle = 1; return 0; }
GIVES_A_HANDLE(cuStreamCreate) GIVES_A_HANDLE(cuEventCreate) GIVES_A_HANDLE(cuModuleGetFunction)

#define DOES_NOTHING(name) int name(void) { IN_CONTEXT; return 0; }
DOES_NOTHING(cuStreamQuery) DOES_NOTHING(cuStreamSynchronize) DOES_NOTHING(cuModuleUnload)
DOES_NOTHING(cuEventRecord) DOES_NOTHING(cuEventQuery) DOES_NOTHING(cuLaunchKernel)
