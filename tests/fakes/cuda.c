/* A fake of libcuda, whose faults show only at the next synchronisation.
 *
 * It has the boards of FAKE_GPUS, as nvml.c describes them, or else one Hopper. All share one context.
 * CUDA_DEVICE_ORDER and indices in CUDA_VISIBLE_DEVICES apply; a higher capability counts as faster.
 * While the file that FAKE_GPU_LOST names exists, no new process can use the device.
 * Until the one that FAKE_GPU_WAITS_FOR names exists, starting the driver holds every caller up.
 * Until the one that FAKE_GPU_CONTEXT_WAITS_FOR names exists, so does making a context. A process
 * that waits there leaves a file, making-PID.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { OK = 0, NOT_INITIALIZED = 3, UNAVAILABLE = 46, ILLEGAL_ADDRESS = 700, NOT_SUPPORTED = 801 };

static int initialised, active, faulted, spinning;
static __thread void *current, *below;

static void wait_for_the_start(void) {
  const char *awaited = getenv("FAKE_GPU_WAITS_FOR");
  while (awaited && access(awaited, F_OK)) usleep(1000);
}

typedef struct {
  int board, capability, total, free, migs, mode;
} Device;

static Device devices[8];
static int count;

static int fastest_first(const void *first, const void *second) {
  const Device *a = first, *b = second;
  return a->capability != b->capability ? b->capability - a->capability : a->board - b->board;
}

static void find_devices(void) {
  const char *spec = getenv("FAKE_GPUS") ?: "90,80,80", *order = getenv("CUDA_DEVICE_ORDER");
  const char *visible = getenv("CUDA_VISIBLE_DEVICES");
  Device all[8];
  int found = 0, index;
  for (int board = 0; spec && *spec; board++) {
    Device d = {.board = board};
    sscanf(spec, "%d,%d,%d,%d,%d", &d.capability, &d.total, &d.free, &d.migs, &d.mode);
    if (d.capability > 0) all[found++] = d;
    if ((spec = strchr(spec, ';'))) spec++;
  }
  if (!order || strcmp(order, "PCI_BUS_ID")) qsort(all, found, sizeof *all, fastest_first);
  if (!visible || !strncmp(visible, "GPU-", 4) || !strncmp(visible, "MIG-", 4))
    memcpy(devices, all, sizeof all), count = found;
  else
    while (visible && sscanf(visible, "%d", &index) == 1 && index >= 0 && index < found) {
      devices[count++] = all[index];
      if ((visible = strchr(visible, ','))) visible++;
    }
}

int cuDeviceGetName(char *out, int size, int device) {
  return snprintf(out, size, "Fake %d", devices[device].capability), OK;
}

int cuDeviceGetUuid_v2(char *out, int device) {
  return memset(out, 0, 16), out[0] = devices[device].board << 4, OK;
}

int cuDeviceTotalMem_v2(size_t *out, int device) {
  return *out = (size_t)devices[device].total << 30, OK;
}

int cuDeviceGetAttribute(int *out, int attribute, int device) {
  const Device *d = &devices[device];
  switch (attribute) {
    case 18: return *out = !d->total, OK;
    case 20: return *out = d->mode, OK;
    case 75: return *out = d->capability / 10, OK;
    case 76: return *out = d->capability % 10, OK;
  }
  return NOT_SUPPORTED;
}

int cuInit(unsigned flags) {
  wait_for_the_start();
  const char *lost = getenv("FAKE_GPU_LOST");
  if (!initialised && lost && !access(lost, F_OK)) return UNAVAILABLE;
  if (!initialised) find_devices();
  return initialised = 1, OK;
}

int cuDeviceGetCount(int *out) {
  wait_for_the_start();
  return initialised ? (*out = count, OK) : NOT_INITIALIZED;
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
