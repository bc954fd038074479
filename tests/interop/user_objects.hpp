#pragma once

// CUDA's user objects, which the stand-in lacks, for a test that has one graph at a time.

namespace troupe::testing {

/// Does what CUDA does once a graph and its executables have gone. Returns how many objects it had.
int release_graphs_user_objects();

} // namespace troupe::testing
