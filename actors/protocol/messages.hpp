#pragma once

// Everything that actors say to each other. The callback actor and the planner take plain jobs.

#include "actors/protocol/to_device.hpp"
#include "actors/protocol/to_directory.hpp"
#include "actors/protocol/to_reaper.hpp"
#include "actors/protocol/to_release.hpp"
#include "actors/protocol/to_stream.hpp"
