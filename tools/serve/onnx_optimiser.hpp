#pragma once

// The engine's optimiser takes a few times a model's size from the heap, runs the model's operators
// with no guard, and cannot always be interrupted. So it runs in a child process, which is this
// program again.

#include "tools/serve/temporary_file.hpp"
#include "troupe/place.hpp"

#include <span>
#include <stop_token>
#include <string_view>

namespace serve {

/// A model whose nodes have been fused and inlined.
struct optimised_model {
  temporary_file graph;
  temporary_file weights; ///< All but the smallest, which the graph refers to by their offsets.
};

/// The size of a model's file and of the external data that it refers to.
std::size_t stored_bytes(const std::filesystem::path& file);

/// Waits for the child. Throws with the engine's message if that fails, or once `stop` is set.
optimised_model optimise(const std::filesystem::path& file, troupe::place target,
                         const std::stop_token& stop);

/// The child's first argument.
inline constexpr std::string_view optimiser_flag = "--optimise-for-parent";

/// The child's `main`, given the arguments after that one.
int run_optimiser(std::span<const char* const> arguments);

} // namespace serve
