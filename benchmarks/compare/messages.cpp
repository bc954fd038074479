// Counts the messages to troupe's actors. Each goes through CAF's `scheduled_actor::enqueue`, and
// the loader prefers this program's definition of that to CAF's own. The name is that of CAF 0.17's
// shared library. With any other, nothing calls this, and the figures for messages are left out.

#include "benchmarks/compare/meter.hpp"

#include <dlfcn.h>

#define TROUPE_ENQUEUE                                                                             \
  "_ZN3caf15scheduled_actor7enqueueESt10unique_ptrINS_15mailbox_elementENS_6detail8disposerEEPNS_" \
  "14execution_unitE"

// The message is a `unique_ptr`, which is passed by its address.
void count_and_enqueue(void* actor, void* message, void* context) asm(TROUPE_ENQUEUE);

void count_and_enqueue(void* actor, void* message, void* context) {
  static const auto enqueue =
      reinterpret_cast<decltype(&count_and_enqueue)>(dlsym(RTLD_NEXT, TROUPE_ENQUEUE));
  contest::messages_sent.add();
  enqueue(actor, message, context);
}
