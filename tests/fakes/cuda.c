/* A fake of libcuda with one device, whose faults show only at the next synchronisation.
 *
 * While the file that FAKE_GPU_LOST names exists, no new process can use the device.
 * Until the one that FAKE_GPU_WAITS_FOR names exists, starting the driver holds every caller up.
 * Until the one that FAKE_GPU_CONTEXT_WAITS_FOR names exists, so does making a context. A process
 * that waits there leaves a file, making-PID.
 */
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

enum { OK = 0, NOT_INITIALIZED = 3, UNAVAILABLE = 46, ILLEGAL_ADDRESS = 700, NOT_SUPPORTED = 801 };

static int initialised, active, faulted, spinning;
static __thread void *current, *below;

static void wait_for_the_start(void) {
  const char *awaited = getenv("FAKE_GPU_WAITS_FOR");
  while (awaited && access(awaited, F_OK)) usleep(1000);
}

int cuInit(unsigned flags) {
  wait_for_the_start();
  const char *lost = getenv("FAKE_GPU_LOST");
  if (!initialised && lost && !access(lost, F_OK)) return UNAVAILABLE;
  return initialised = 1, OK;
}

int cuDeviceGetCount(int *out) {
  wait_for_the_start();
  return initialised ? (*out = 1, OK) : NOT_INITIALIZED;
}

int cuCtxGetCurrent(void **out) { return *out = current, OK; }
int cuCtxPushCurrent_v2(void *context) { return below = current, current = context, OK; }
int cuCtxPopCurrent_v2(void **out) { return *out = current, current = below, OK; }
int cuDevicePrimaryCtxGetState(int d, unsigned *flags, int *out) { return *out = active > 0, OK; }
int cuDevicePrimaryCtxRelease_v2(int device) { return active--, OK; }

int cuDevicePrimaryCtxRetain(void **out, int device) {
  const char *awaited = getenv("FAKE_GPU_CONTEXT_WAITS_FOR");
  if (awaited && access(awaited, F_OK)) {
    char mark[32];
    sprintf(mark, "making-%d", getpid());
    fclose(fopen(mark, "w"));
    while (access(awaited, F_OK)) usleep(1000);
  }
  return active++, *out = &active, OK;
}

int cuCtxSynchronize(void) {
  while (spinning) pause();
  return faulted ? ILLEGAL_ADDRESS : OK;
}

int cuGetErrorName(int error, const char **out) {
  *out = error == ILLEGAL_ADDRESS ? "CUDA_ERROR_ILLEGAL_ADDRESS" : "CUDA_ERROR_DEVICE_UNAVAILABLE";
  return OK;
}

int cuGetErrorString(int error, const char **out) {
  *out = error == ILLEGAL_ADDRESS ? "an illegal memory access was encountered"
                                  : "CUDA-capable device(s) is/are busy or unavailable";
  return OK;
}

static int not_supported(void) { return NOT_SUPPORTED; }

/* compute-sanitizer crashes without these private tables. With them it runs, and never attaches. */
int cuGetExportTable(const void **out, const void *id) {
  static void *table[512] = {(void *)sizeof table};
  for (int at = 1; at < 512; at++) table[at] = not_supported;
  return *out = table, OK;
}

/* What a library does for a test: 0 is a sound kernel, 1 a faulty one, 2 an endless one. */
int fake_launch(int kind) {
  int status = cuInit(0);
  if (status) return status;
  if (!active) cuDevicePrimaryCtxRetain(&current, 0);
  if (faulted) return ILLEGAL_ADDRESS;
  return faulted = kind == 1, spinning = kind == 2, OK;
}

int fake_has_context(void) { return active > 0; }
