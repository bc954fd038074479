#pragma once

#include "examples/decode/request.hpp"

namespace decode {

/// Starts all the requests at once, prints each answer as it ends, and then reports what paging
/// did. Returns whether none failed. Throws if the tenants leave too little room for the weights.
bool serve(const troupe::device& device, const model_map& models, const tenant_map& tenants,
           std::vector<request> requests);

} // namespace decode
