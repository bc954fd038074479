/* Uses the C interface on the CPU, from its first call until after the shutdown at exit. */

#define _POSIX_C_SOURCE 200112L

#include <troupe/troupe.h>

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define CHECK(condition) check(condition, #condition)

static troupe_device* cpu;
static void* kept;
static void* kept_in_region;
static troupe_residency* kept_hold;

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
  memset(kept_in_region, 1, 1);
  troupe_drop_residency(kept_hold);
  CHECK(troupe_free(cpu, kept_in_region) == TROUPE_OK);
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

static troupe_residency* hold(const troupe_region* region, troupe_access_mode mode) {
  troupe_future* asked = NULL;
  troupe_residency* held = NULL;
  CHECK(troupe_region_hold(region, mode, NULL, 0, &asked) == TROUPE_OK);
  CHECK(troupe_get_residency(asked, &held) == TROUPE_OK);
  CHECK(troupe_record_region(held, NULL) == TROUPE_OK);
  troupe_drop_future(asked);
  return held;
}

/* Two regions take turns in room for one. */
static void page_to_disk(void) {
  const size_t bytes = 12 << 20;
  const troupe_region_options unknown = {.on_eviction = (troupe_eviction)7};
  troupe_region* regions[2];
  void* tables[2];
  troupe_future* asked = NULL;
  troupe_paging_stats stats;
  CHECK(troupe_make_region(cpu, "", &unknown, sizeof unknown, regions) == TROUPE_INVALID_ARGUMENT);
  for (int i = 0; i < 2; ++i) {
    CHECK(troupe_make_region(cpu, "model", NULL, 0, &regions[i]) == TROUPE_OK);
    CHECK(troupe_region_allocate(regions[i], bytes, &tables[i]) == TROUPE_OK);
    troupe_residency* held = hold(regions[i], TROUPE_ACCESS_WRITE);
    memset(tables[i], 1 + i, bytes);
    troupe_drop_residency(held);
  }
  CHECK(troupe_region_hold(*regions, (troupe_access_mode)-1, NULL, 0, &asked) ==
            TROUPE_INVALID_ARGUMENT &&
        error_says("-1 is not"));
  CHECK(troupe_get_paging_stats(cpu, &stats, sizeof stats) == TROUPE_OK);
  CHECK(stats.bytes == 2 * bytes && stats.spilled_bytes != 0 && stats.host_bytes == 0);
  for (int i = 0; i < 2; ++i) {
    troupe_residency* held = hold(regions[i], TROUPE_ACCESS_READ);
    CHECK(*(char*)tables[i] == 1 + i && memcmp(tables[i], (char*)tables[i] + 1, bytes - 1) == 0);
    troupe_drop_residency(held);
    troupe_drop_region(regions[i]);
    CHECK(troupe_free(cpu, tables[i]) == TROUPE_OK);
  }
}

static void commit_a_page(void) {
  const troupe_range last = {((size_t)1 << 36) - 1, 1};
  void* cache = NULL;
  troupe_sparse_stats stats;
  CHECK(troupe_allocate_sparse(cpu, last.offset + 1, NULL, NULL, &cache) == TROUPE_OK);
  CHECK(troupe_commit(cpu, cache, &last, 1, NULL, 0, NULL) == TROUPE_OK);
  ((char*)cache)[last.offset] = 1;
  CHECK(troupe_get_sparse_stats(cpu, cache, &stats, sizeof stats) == TROUPE_OK);
  CHECK(stats.page_bytes == 64 << 10 && stats.committed_bytes == stats.page_bytes);
  CHECK(troupe_decommit(cpu, cache, &last, 1) == TROUPE_OK);
  CHECK(troupe_free(cpu, cache) == TROUPE_OK);
}

/* Like any live allocation, it outlasts the shutdown. */
static void keep_a_region_held(void) {
  troupe_region* region = NULL;
  CHECK(troupe_make_region(cpu, "kept", NULL, 0, &region) == TROUPE_OK);
  CHECK(troupe_region_allocate(region, 1, &kept_in_region) == TROUPE_OK);
  kept_hold = hold(region, TROUPE_ACCESS_WRITE);
  troupe_drop_region(region);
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
  page_to_disk();
  commit_a_page();
  keep_a_region_held();
  CHECK(troupe_allocate(cpu, 1, NULL, &kept) == TROUPE_OK);
  return 0;
}
