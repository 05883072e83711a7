// A stand-in for libSystem, with the declarations of macOS's headers.
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

const int SANDBOX_CHECK_NO_REPORT = 0x40000000;
unsigned int bootstrap_port = 2055;

int sandbox_check(int pid, const char *operation, int type, ...) {
	va_list rest;
	va_start(rest, type);
	// On Apple's arm64, the first variadic argument is where a ninth fixed one would be.
	for (int i = 0; i < SKIPPED; i++) va_arg(rest, uintptr_t);
	const char *path = va_arg(rest, const char *);
	va_end(rest);
	if (pid != 42 || strcmp(operation, "file-read-data") || type != (1 | SANDBOX_CHECK_NO_REPORT)) return -1;
	return strcmp(path, "/marker") != 0;
}

struct rusage_info_v0 {
	uint8_t uuid[16];
	uint64_t user_time, system_time, pkg_idle_wkups, interrupt_wkups, pageins, wired_size, resident_size;
	uint64_t phys_footprint, proc_start_abstime, proc_exit_abstime;
};

int proc_pid_rusage(int pid, int flavor, void **buffer) {
	if (pid != 42 || flavor != 0) return -1;
	memset(buffer, 0xff, sizeof(struct rusage_info_v0));
	((struct rusage_info_v0 *)buffer)->phys_footprint = 5ULL << 32;
	return 0;
}

int bootstrap_look_up(unsigned int bootstrap, const char *name, unsigned int *port) {
	*port = 7;
	return bootstrap == bootstrap_port && !strcmp(name, "open") ? 0 : 1100;
}

int sysctl(int *name, unsigned int length, void *old, size_t *old_size, void *update, size_t update_size) {
	if (length != 3 || name[0] != 1 || name[1] != 49 || name[2] != 42 || update || update_size) return -1;
	memset(old, 'x', *old_size);
	return 0;
}
