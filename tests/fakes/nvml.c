/* A fake of libnvidia-ml that follows NVML's API reference, for hardware that we lack.
 *
 * FAKE_GPUS holds one "capability,total GiB,free GiB,MIG instances,compute mode" for each board,
 * with ";" between them. FAKE_NVML_INIT is what nvmlInit returns. A capability of 0 is a lost GPU,
 * and -1 one that the user has no permission for. With a total of 0 it shares the host's memory.
 * The file that FAKE_GPU_PROCESSES names has a line "board pid" for each process on a GPU.
 */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { OK = 0, INVALID_ARGUMENT = 2, NOT_SUPPORTED = 3, NO_PERMISSION = 4, NOT_FOUND = 6 };
enum { GPU_IS_LOST = 15, INSUFFICIENT_SIZE = 7, CLOCK_MEM = 2, MAX_MIG = 7 };

typedef struct {
  int board, capability, total, free, migs, mode;
  int slot; /* -1 for the board itself */
} Device;

static Device devices[8][MAX_MIG + 1];
static unsigned count;

int nvmlInitWithFlags(unsigned flags) {
  const char *failure = getenv("FAKE_NVML_INIT"), *spec = getenv("FAKE_GPUS");
  if (failure) return atoi(failure);
  for (count = 0; spec && *spec; count++) {
    Device board = {.board = count};
    sscanf(spec, "%d,%d,%d,%d,%d", &board.capability, &board.total, &board.free, &board.migs,
           &board.mode);
    for (board.slot = -1; board.slot < MAX_MIG; board.slot++) devices[count][board.slot + 1] = board;
    spec = strchr(spec, ';');
    if (spec) spec++;
  }
  return OK;
}

int nvmlShutdown(void) { return OK; }
const char *nvmlErrorString(int error) { return "fake error"; }
int nvmlDeviceGetCount_v2(unsigned *out) { return *out = count, OK; }
int nvmlSystemGetCudaDriverVersion(int *out) { return *out = 13000, OK; }
int nvmlSystemGetDriverVersion(char *out, unsigned size) { return snprintf(out, size, "580.1"), OK; }

int nvmlDeviceGetHandleByIndex_v2(unsigned index, Device **out) {
  if (index >= count) return INVALID_ARGUMENT;
  *out = devices[index];
  if ((*out)->capability < 0) return NO_PERMISSION;
  return (*out)->capability ? OK : GPU_IS_LOST;
}

int nvmlDeviceGetName(Device *d, char *out, unsigned size) {
  return snprintf(out, size, "Fake %d%s", d->capability, d->slot < 0 ? "" : " MIG"), OK;
}

int nvmlDeviceGetUUID(Device *d, char *out, unsigned size) {
  if (d->slot < 0) return snprintf(out, size, "GPU-%d0000000-0000-0000-0000-000000000000", d->board), OK;
  return snprintf(out, size, "MIG-%d%d00-bbbb", d->board, d->slot), OK;
}

int nvmlDeviceGetCudaComputeCapability(Device *d, int *major, int *minor) {
  if (d->slot >= 0) return INVALID_ARGUMENT;
  return *major = d->capability / 10, *minor = d->capability % 10, OK;
}

int nvmlDeviceGetMemoryInfo(Device *d, unsigned long long *out) {
  if (!d->total) return NOT_SUPPORTED;
  unsigned long long unit = (1ull << 30) / (d->slot < 0 ? 1 : d->migs);
  return out[0] = d->total * unit, out[1] = d->free * unit, out[2] = out[0] - out[1], OK;
}

int nvmlDeviceGetComputeMode(Device *d, int *out) {
  return d->slot < 0 ? (*out = d->mode, OK) : NOT_SUPPORTED;
}

int nvmlDeviceGetMigMode(Device *d, unsigned *current, unsigned *pending) {
  if (d->capability < 80 || d->capability == 89) return NOT_SUPPORTED;
  return *current = *pending = d->migs > 0, OK;
}

int nvmlDeviceGetMaxMigDeviceCount(Device *d, unsigned *out) { return *out = MAX_MIG, OK; }
int nvmlDeviceGetGpuInstanceId(Device *d, unsigned *out) { return *out = d->slot + 1, OK; }
int nvmlDeviceGetComputeInstanceId(Device *d, unsigned *out) { return *out = 0, OK; }

int nvmlDeviceGetMigDeviceHandleByIndex(Device *d, unsigned index, Device **out) {
  return index < d->migs ? (*out = &devices[d->board][index + 1], OK) : NOT_FOUND;
}

int nvmlDeviceGetHandleByUUID(const char *uuid, Device **out) {
  char own[48];
  for (unsigned board = 0; board < count; board++)
    for (int at = 0; at <= devices[board]->migs; at++) {
      nvmlDeviceGetUUID(&devices[board][at], own, sizeof own);
      if (!strcmp(uuid, own)) return *out = &devices[board][at], OK;
    }
  return NOT_FOUND;
}

int nvmlDeviceGetDeviceHandleFromMigDeviceHandle(Device *d, Device **out) {
  return d->slot < 0 ? INVALID_ARGUMENT : (*out = devices[d->board], OK);
}

int nvmlDeviceGetMaxClockInfo(Device *d, unsigned type, unsigned *out) {
  return d->slot < 0 ? (*out = type == CLOCK_MEM ? 2619 : 1980, OK) : INVALID_ARGUMENT;
}

int nvmlDeviceGetPersistenceMode(Device *d, int *out) {
  return d->slot < 0 ? (*out = 1, OK) : INVALID_ARGUMENT;
}

int nvmlDeviceGetPowerManagementLimit(Device *d, unsigned *out) {
  return d->slot < 0 && d->capability >= 90 ? (*out = 700000, OK) : NOT_SUPPORTED;
}

typedef struct {
  unsigned pid;
  unsigned long long memory;
  unsigned gpu_instance, compute_instance;
} Process;

int nvmlDeviceGetComputeRunningProcesses_v3(Device *d, unsigned *size, Process *out) {
  const char *name = getenv("FAKE_GPU_PROCESSES");
  FILE *file = name ? fopen(name, "r") : NULL;
  unsigned room = *size, board, pid;
  for (*size = 0; file && fscanf(file, "%u %u", &board, &pid) == 2;)
    if (board == d->board && (*size)++ < room) out[*size - 1] = (Process){.pid = pid};
  if (file) fclose(file);
  return *size > room ? INSUFFICIENT_SIZE : OK;
}

int nvmlDeviceGetGraphicsRunningProcesses_v3(Device *d, unsigned *size, Process *out) {
  return *size = 0, OK;
}
