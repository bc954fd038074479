/* Uses the C interface on the CPU, from its first call until after the shutdown at exit. */

#define _POSIX_C_SOURCE 200112L

#include <troupe/troupe.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check(condition, #condition)

static troupe_device* cpu;
static void* kept;

static void check(int passed, const char* condition) {
  if (passed)
    return;
  fprintf(stderr, "Failed: %s\nThe last error: %s\n", condition, troupe_last_error());
  _Exit(1);
}

static int error_says(const char* words) {
  return strstr(troupe_last_error(), words) != NULL;
}

static void after_the_shutdown(void) {
  void* late = NULL;
  CHECK(troupe_allocate(cpu, 1, NULL, &late) == TROUPE_SHUT_DOWN);
  memset(kept, 1, 1);
  CHECK(troupe_shutdown() == TROUPE_OK);
  CHECK(troupe_free(cpu, kept) == TROUPE_OK);
}

static void grow_a_reservation(void) {
  const size_t mib = 1 << 20;
  const troupe_wait_options once = {.has_timeout = 1};
  troupe_budget* tenant = NULL;
  troupe_budget* room = NULL;
  troupe_future* asked = NULL;
  CHECK(troupe_make_budget(cpu, "tenant", 8 * mib, &tenant) == TROUPE_OK);
  CHECK(troupe_reserve(tenant, mib, NULL, 0, NULL) == TROUPE_INVALID_ARGUMENT);
  CHECK(troupe_reserve(tenant, mib, &once, sizeof once, &asked) == TROUPE_OK);
  CHECK(troupe_get_reservation(asked, &room) == TROUPE_OK);
  CHECK(troupe_resize(room, 8 * mib, &once, sizeof once, NULL) == TROUPE_OK);
  CHECK(troupe_resize(room, 9 * mib, NULL, 0, NULL) == TROUPE_OVER_BUDGET);
  CHECK(troupe_future_wait(NULL) == TROUPE_INVALID_ARGUMENT && !troupe_future_ready(NULL));
  troupe_drop_future(asked);
  troupe_drop_future(NULL);
  troupe_drop_budget(room);
  troupe_drop_budget(tenant);
}

int main(void) {
  const size_t mib = 1 << 20;
  troupe_device* again = NULL;
  troupe_stats stats;
  void* block = NULL;
  size_t trimmed = 0;
  atexit(after_the_shutdown);
  CHECK(troupe_shutdown() == TROUPE_OK); /* There is nothing to shut down yet. */

  setenv("TROUPE_LIMIT", "plenty", 1);
  CHECK(troupe_open_device("cpu", &cpu) == TROUPE_INVALID_ARGUMENT && error_says("TROUPE_LIMIT"));
  setenv("TROUPE_LIMIT", "16MiB", 1);
  setenv("TROUPE_DEVICE", "cpu", 1);
  CHECK(troupe_open_device("cpu", &cpu) == TROUPE_OK);
  CHECK(troupe_open_device(NULL, &again) == TROUPE_OK && again == cpu);
  CHECK(troupe_open_device("cuda:99", &again) == TROUPE_NO_SUCH_DEVICE && again == NULL);

  CHECK(troupe_allocate(cpu, 4 * mib, NULL, &block) == TROUPE_OK);
  memset(block, 1, 4 * mib);
  CHECK(troupe_record_stream(cpu, block, NULL) == TROUPE_OK);
  CHECK(troupe_record_stream(cpu, block, &stats) == TROUPE_NOT_SUPPORTED);
  CHECK(troupe_get_stats(cpu, &stats, sizeof stats) == TROUPE_OK);
  CHECK(stats.limit_bytes == 16 * mib && stats.live_bytes == 4 * mib);
  CHECK(troupe_allocate(cpu, 14 * mib, NULL, &kept) == TROUPE_OUT_OF_MEMORY && error_says("14"));

  CHECK(troupe_free(cpu, block) == TROUPE_OK);
  CHECK(troupe_free(cpu, block) == TROUPE_INVALID_ARGUMENT && error_says("not a live allocation"));
  CHECK(troupe_trim(cpu, &trimmed) == TROUPE_OK && trimmed >= 4 * mib);
  CHECK(troupe_get_stats(cpu, &stats, sizeof stats) == TROUPE_OK);
  CHECK(stats.reserved_bytes == 0 && stats.peak_reserved_bytes == trimmed);

  CHECK(troupe_allocate(cpu, 0, NULL, &block) == TROUPE_OK && block == NULL);
  CHECK(troupe_free(cpu, NULL) == TROUPE_OK);
  CHECK(troupe_allocate(NULL, 1, NULL, &block) == TROUPE_INVALID_ARGUMENT && error_says("device"));
  CHECK(troupe_allocate(cpu, 1, NULL, NULL) == TROUPE_INVALID_ARGUMENT && error_says("pointer"));
  grow_a_reservation();
  CHECK(troupe_allocate(cpu, 1, NULL, &kept) == TROUPE_OK);
  return 0;
}
